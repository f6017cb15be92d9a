//! The functions that have the vendor's names. A pointer-typed handle arrives as `usize`.

#![allow(non_snake_case)]

use std::sync::Arc;

use super::boundary::{call, not_null};
use super::enums::thread_engine;
use super::handles::{COMMUNICATORS, STREAMS, THREADS};
use super::lines::with_line;
use crate::front::hcomm::Thread;
use crate::ir::ThreadId;
use crate::report::Error;

fn handle_of(thread: Thread) -> u64 {
    THREADS.insert_member((thread.id.owner, thread.id.index.into()), thread)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aclrtCreateStream(stream: *mut usize) -> i32 {
    call("aclrtCreateStream", || {
        let out = not_null(stream, "stream")?;
        // SAFETY: the header asks for room for one handle.
        unsafe { out.write(STREAMS.insert(Arc::default()) as usize) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSynchronizeStream(stream: usize) -> i32 {
    call("aclrtSynchronizeStream", || STREAMS.get(stream as u64)?.synchronize())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyStream(stream: usize) -> i32 {
    call("aclrtDestroyStream", || {
        let stream = STREAMS.remove(stream as u64)?;
        let result = stream.close();
        for ThreadId { owner, index } in stream.threads().iter().map(Thread::id) {
            THREADS.remove_members(owner, index.into()..=index.into());
        }
        result
    })
}

with_line! {
    fn HcclThreadAcquire / coresync_acquire_at(
        origin, comm: usize, engine: i32, count: u32, notifies: u32, threads: *mut u64,
    ) {
        let (communicator, out) = (COMMUNICATORS.get(comm as u64)?, not_null(threads, "threads")?);
        if count == 0 {
            return Err(Error::invalid("`threadNum` is 0; at least one thread must be acquired"));
        }
        let acquired =
            communicator.acquire_several(thread_engine(engine)?, count as usize, notifies, origin)?;
        for (index, thread) in acquired.into_iter().enumerate() {
            // SAFETY: the header asks for room for `count` handles.
            unsafe { out.add(index).write(handle_of(thread)) };
        }
        Ok(())
    }

    fn HcclThreadAcquireWithStream / coresync_acquire_with_stream_at(
        origin, comm: usize, engine: i32, stream: usize, notifies: u32, thread: *mut u64,
    ) {
        let (communicator, stream, out) =
            (COMMUNICATORS.get(comm as u64)?, STREAMS.get(stream as u64)?, not_null(thread, "thread")?);
        let thread = communicator.bind(thread_engine(engine)?, &stream, notifies, origin)?;
        // SAFETY: the header asks for room for one handle.
        unsafe { out.write(handle_of(thread)) };
        Ok(())
    }

    fn HcommThreadNotifyRecordOnThread / coresync_record_at(origin, thread: u64, dst: u64, index: u32) {
        THREADS.get(thread)?.record_from(origin, &THREADS.get(dst)?, index)
    }

    fn HcommThreadNotifyWaitOnThread / coresync_wait_at(origin, thread: u64, index: u32, timeout_ms: u32) {
        THREADS.get(thread)?.wait_from(origin, index, timeout_ms)
    }
}
