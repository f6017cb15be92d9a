//! The functions that have the vendor's names. A pointer-typed handle arrives as `usize`.

#![allow(non_snake_case)]

use std::sync::Arc;

use super::boundary::{call, not_null};
use super::enums::thread_engine;
use super::handles::{COMMUNICATORS, STREAMS, THREADS};
use crate::report::Error;
use crate::source::Origin;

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
        let bound = stream.threads().clone();
        THREADS.remove_all(|thread| bound.iter().any(|own| own.id == thread.id));
        result
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn HcclThreadAcquire(comm: usize, engine: i32, count: u32, notifies: u32, threads: *mut u64) -> i32 {
    call("HcclThreadAcquire", || {
        let (communicator, out) = (COMMUNICATORS.get(comm as u64)?, not_null(threads, "threads")?);
        if count == 0 {
            return Err(Error::invalid("`threadNum` is 0; at least one thread must be acquired"));
        }
        let acquired =
            communicator.acquire_several(thread_engine(engine)?, count as usize, notifies, Origin::Unknown)?;
        for (index, thread) in acquired.into_iter().enumerate() {
            // SAFETY: the header asks for room for `count` handles.
            unsafe { out.add(index).write(THREADS.insert(thread)) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn HcclThreadAcquireWithStream(
    comm: usize,
    engine: i32,
    stream: usize,
    notifies: u32,
    thread: *mut u64,
) -> i32 {
    call("HcclThreadAcquireWithStream", || {
        let (communicator, stream, out) =
            (COMMUNICATORS.get(comm as u64)?, STREAMS.get(stream as u64)?, not_null(thread, "thread")?);
        let thread = communicator.bind(thread_engine(engine)?, &stream, notifies, Origin::Unknown)?;
        let id = thread.id;
        // SAFETY: the header asks for room for one handle.
        unsafe { out.write(THREADS.find_or_insert(thread, |known| known.id == id)) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommThreadNotifyRecordOnThread(thread: u64, dst: u64, index: u32) -> i32 {
    call("HcommThreadNotifyRecordOnThread", || {
        THREADS.get(thread)?.record_from(Origin::Unknown, &THREADS.get(dst)?, index)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommThreadNotifyWaitOnThread(thread: u64, index: u32, timeout_ms: u32) -> i32 {
    call("HcommThreadNotifyWaitOnThread", || THREADS.get(thread)?.wait_from(Origin::Unknown, index, timeout_ms))
}
