//! The functions that have the project's prefix.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::time::Duration;

use super::boundary::{call, not_null, optional_text, text};
use super::handles::{BUFFERS, BufferRef, COMMUNICATORS, THREADS, device};
use super::lines::with_line;
use super::{enums, process};
use crate::exec::Options;
use crate::front::hcomm::Communicator;
use crate::io::{write_displayed, write_whole};
use crate::ir::{Action, Barrier, Declarations, Operator, Region};
use crate::report::{Error, Result};
use crate::source::Origin;

impl BufferRef {
    fn region(&self, declarations: &Declarations, offset: u64, count: u64) -> Result<Region, String> {
        declarations.owns(self.owner, "buffer")?;
        let end = offset.checked_add(count).ok_or_else(|| format!("the offset {offset} is out of range"))?;
        declarations.region(self.index, offset..end)
    }

    fn own_region(&self, origin: Origin, offset: u64, count: u64) -> Result<Region> {
        self.communicator.resolve(origin, |declarations| self.region(declarations, offset, count))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coresync_comm_create(profile: *const c_char, comm: *mut usize) -> i32 {
    // SAFETY: the header asks the same of both.
    unsafe { create("coresync_comm_create", profile, Options::new(), comm) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coresync_comm_create_with(profile: *const c_char, workgroups: u32, comm: *mut usize) -> i32 {
    let options = if workgroups == 0 { Options::new() } else { Options::new().workgroups(workgroups) };
    // SAFETY: the header asks the same of both.
    unsafe { create("coresync_comm_create_with", profile, options, comm) }
}

unsafe fn create(function: &'static str, profile: *const c_char, options: Options, comm: *mut usize) -> i32 {
    call(function, || {
        // SAFETY: the header asks for a C string.
        let (profile, out) = (unsafe { text(profile, "profile") }?.parse()?, not_null(comm, "comm")?);
        process::claim();
        let communicator = Arc::new(match device() {
            Err(Error::NoAdapter(reason)) => Communicator::without_adapter(profile, reason)?,
            device => Communicator::with_options(&device?, profile, options)?,
        });
        // SAFETY: the header asks for room for one handle.
        unsafe { out.write(COMMUNICATORS.insert(communicator) as usize) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn coresync_comm_destroy(comm: usize) -> i32 {
    call("coresync_comm_destroy", || {
        let communicator = COMMUNICATORS.remove(comm as u64)?;
        let result = communicator.coordinator.close();
        THREADS.remove_members(communicator.id(), 0..=usize::MAX);
        BUFFERS.remove_members(communicator.id(), 0..=usize::MAX);
        result
    })
}

#[unsafe(no_mangle)]
extern "C" fn coresync_comm_keep_history(comm: usize) -> i32 {
    call("coresync_comm_keep_history", || COMMUNICATORS.get(comm as u64)?.keep_history())
}

#[unsafe(no_mangle)]
extern "C" fn coresync_comm_strict(comm: usize, patience_ms: u32) -> i32 {
    call("coresync_comm_strict", || {
        COMMUNICATORS.get(comm as u64)?.make_strict(Duration::from_millis(patience_ms.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn coresync_host_sync(comm: usize) -> i32 {
    call("coresync_host_sync", || COMMUNICATORS.get(comm as u64).map(|communicator| communicator.host_sync()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coresync_thread_name(thread: u64, name: *const c_char) -> i32 {
    // SAFETY: the header asks for a C string.
    call("coresync_thread_name", || THREADS.get(thread)?.set_name(unsafe { text(name, "name") }?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coresync_comm_check(comm: usize, timeline_path: *const c_char) -> i32 {
    call("coresync_comm_check", || {
        let checked = COMMUNICATORS.get(comm as u64)?.check()?;
        // SAFETY: the header asks for a C string or null.
        if let Some(path) = unsafe { optional_text(timeline_path, "timeline_path") }? {
            write_whole(path, checked.timeline()?.as_bytes())?;
        }
        if !checked.is_ok() {
            return Err(Error::Stream(checked.report));
        }
        if !checked.report.was_printed && !checked.report.findings().is_empty() {
            log::warn!("{}", checked.report);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn coresync_comm_trace(comm: usize, path: *const c_char) -> i32 {
    call("coresync_comm_trace", || {
        // SAFETY: the header asks for a C string.
        let (communicator, path) = (COMMUNICATORS.get(comm as u64)?, unsafe { text(path, "path") }?);
        write_displayed(path, communicator.check()?.trace()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn coresync_thread_synchronize(thread: u64) -> i32 {
    call("coresync_thread_synchronize", || THREADS.get(thread)?.synchronize())
}

#[unsafe(no_mangle)]
extern "C" fn coresync_thread_synchronize_within(thread: u64, limit_ms: u32) -> i32 {
    call("coresync_thread_synchronize_within", || {
        THREADS.get(thread)?.synchronize_within(Duration::from_millis(limit_ms.into()))
    })
}

fn transfer(
    origin: Origin,
    thread: u64,
    operator: Option<Operator>,
    dst: (u64, u64),
    src: (u64, u64),
    count: u64,
) -> Result<()> {
    let (to, from) = (BUFFERS.get(dst.0)?, BUFFERS.get(src.0)?);
    THREADS.get(thread)?.enqueue(origin, |declarations| {
        let (dst, src) = (to.region(declarations, dst.1, count)?, from.region(declarations, src.1, count)?);
        Ok(operator.map_or(Action::Copy { dst, src }, |operator| Action::Reduce { operator, dst, src }))
    })
}

with_line! {
    fn coresync_buffer_create / coresync_buffer_create_at(
        origin, comm: usize, name: *const c_char, element_type: i32, count: u64, buffer: *mut u64,
    ) {
        let (communicator, out) = (COMMUNICATORS.get(comm as u64)?, not_null(buffer, "buffer")?);
        let element_type = enums::element_type(element_type)?;
        // SAFETY: the header asks for a C string.
        let (owner, index) =
            communicator.allocate(unsafe { text(name, "name") }?, element_type, count, origin)?;
        let made = BufferRef { communicator, owner, index, element_type };
        // SAFETY: the header asks for room for one handle.
        unsafe { out.write(BUFFERS.insert_member((owner, index.into()), made)) };
        Ok(())
    }

    fn coresync_buffer_write / coresync_buffer_write_at(
        origin, buffer: u64, offset: u64, count: u64, values: *const c_void,
    ) {
        let (buffer, values) = (BUFFERS.get(buffer)?, not_null(values, "values")?);
        let region = buffer.own_region(origin, offset, count)?;
        // SAFETY: the header asks for `count` elements.
        let bytes = unsafe {
            std::slice::from_raw_parts(values.cast().as_ptr(), region.len as usize * buffer.element_type.size())
        };
        buffer.communicator.write_packed(region, bytes, origin)
    }

    fn coresync_buffer_read / coresync_buffer_read_at(
        origin, buffer: u64, offset: u64, count: u64, values: *mut c_void,
    ) {
        let (buffer, out) = (BUFFERS.get(buffer)?, not_null(values, "values")?);
        // SAFETY: the header asks for room for `count` elements.
        let copy_out =
            |bytes: &[u8]| unsafe { out.cast::<u8>().as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        buffer.communicator.read_packed(buffer.own_region(origin, offset, count)?, origin, copy_out)
    }

    fn coresync_fill / coresync_fill_at(origin, thread: u64, dst: u64, offset: u64, count: u64, value: f64) {
        let dst = BUFFERS.get(dst)?;
        // An infinity is what a maximum or a minimum starts from.
        let bits = match dst.element_type {
            float if float.is_float() && float.value(float.round(value)).is_finite() == value.is_finite() => {
                float.round(value)
            }
            element_type => element_type.parse(&format!("{value:?}")).map_err(Error::invalid)?,
        };
        THREADS.get(thread)?.enqueue(origin, |declarations| {
            Ok(Action::Fill { dst: dst.region(declarations, offset, count)?, bits })
        })
    }

    fn coresync_copy / coresync_copy_at(
        origin, thread: u64, dst: u64, dst_offset: u64, src: u64, src_offset: u64, count: u64,
    ) {
        transfer(origin, thread, None, (dst, dst_offset), (src, src_offset), count)
    }

    fn coresync_reduce / coresync_reduce_at(
        origin, thread: u64, operator: i32, dst: u64, dst_offset: u64, src: u64, src_offset: u64, count: u64,
    ) {
        let operator = enums::operator(operator)?;
        transfer(origin, thread, Some(operator), (dst, dst_offset), (src, src_offset), count)
    }

    fn coresync_barrier / coresync_barrier_at(
        origin, thread: u64, data: u64, members: *const u64, count: u32, engine: i32, name: *const c_char,
    ) {
        let (data, engine) = (BUFFERS.get(data)?, enums::core_engine(engine)?);
        let listed = || {
            // SAFETY: the header asks for `count` handles.
            let handles = unsafe { std::slice::from_raw_parts(not_null(members, "members")?.as_ptr(), count as usize) };
            handles.iter().map(|&handle| Ok(THREADS.get(handle)?.id)).collect::<Result<_>>()
        };
        let members = (count > 0).then(listed).transpose()?;
        // SAFETY: the header asks for a C string or null.
        let name = unsafe { optional_text(name, "name") }?.map(str::to_owned);
        THREADS
            .get(thread)?
            .barrier_from(origin, Barrier { owner: data.owner, data: data.index, members, engine, name })
    }

    fn coresync_delay / coresync_delay_at(origin, thread: u64, ms: u32) {
        THREADS.get(thread)?.enqueue(origin, |_| Ok(Action::Delay { ms }))
    }
}
