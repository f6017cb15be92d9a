//! The objects that C holds handles to.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::api::Device;
use crate::front::hcomm::{Communicator, Stream, Thread};
use crate::ir::{BufferIdx, ElementType};
use crate::report::{Error, Result};

#[derive(Clone)]
pub(super) struct BufferRef {
    pub communicator: Arc<Communicator>,
    pub owner: u64,
    pub index: BufferIdx,
    pub element_type: ElementType,
}

pub(super) struct Table<T> {
    what: &'static str,
    entries: Mutex<Entries<T>>,
}

/// A communicator's id, and a number within it.
type Member = (u64, usize);

struct Entries<T> {
    objects: BTreeMap<u64, T>,
    /// The handles of those that go with a communicator.
    members: BTreeMap<Member, u64>,
}

pub(super) static COMMUNICATORS: Table<Arc<Communicator>> = Table::new("communicator");
pub(super) static STREAMS: Table<Arc<Stream>> = Table::new("stream");
pub(super) static THREADS: Table<Thread> = Table::new("thread");
pub(super) static BUFFERS: Table<BufferRef> = Table::new("buffer");

/// The serial number scattered over the width of a pointer, so that no handle is used twice, and a
/// small or nearby number is none.
fn fresh_handle() -> u64 {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static SERIAL: AtomicUsize = AtomicUsize::new(1);
    SERIAL.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize) as u64
}

impl<T: Clone> Table<T> {
    const fn new(what: &'static str) -> Self {
        Self { what, entries: Mutex::new(Entries { objects: BTreeMap::new(), members: BTreeMap::new() }) }
    }

    fn lock(&self) -> MutexGuard<'_, Entries<T>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn insert(&self, object: T) -> u64 {
        let handle = fresh_handle();
        self.lock().objects.insert(handle, object);
        handle
    }

    /// The handle that an object has already, or a new one.
    pub(super) fn insert_member(&self, member: Member, object: T) -> u64 {
        let mut entries = self.lock();
        let handle = *entries.members.entry(member).or_insert_with(fresh_handle);
        entries.objects.insert(handle, object);
        handle
    }

    pub(super) fn get(&self, handle: u64) -> Result<T> {
        self.lock().objects.get(&handle).cloned().ok_or_else(|| self.unknown(handle))
    }

    pub(super) fn remove(&self, handle: u64) -> Result<T> {
        self.lock().objects.remove(&handle).ok_or_else(|| self.unknown(handle))
    }

    pub(super) fn remove_members(&self, owner: u64, numbers: RangeInclusive<usize>) {
        let Entries { objects, members } = &mut *self.lock();
        let range = members.range((owner, *numbers.start())..=(owner, *numbers.end()));
        for (member, handle) in range.map(|(&member, &handle)| (member, handle)).collect::<Vec<_>>() {
            members.remove(&member);
            objects.remove(&handle);
        }
    }

    pub(super) fn all_unless_locked(&self) -> Vec<T> {
        self.entries.try_lock().map_or(Vec::new(), |entries| entries.objects.values().cloned().collect())
    }

    fn unknown(&self, handle: u64) -> Error {
        Error::invalid(match handle {
            0 => format!("the {} handle is null", self.what),
            _ => format!("{handle:#x} is no {} handle: it was destroyed, or never made", self.what),
        })
    }
}

/// The process's one device, opened on first use.
pub(super) fn device() -> Result<Device> {
    static DEVICE: Mutex<Option<Device>> = Mutex::new(None);
    let mut device = DEVICE.lock().unwrap_or_else(PoisonError::into_inner);
    match device.as_ref().filter(|device| device.0.check_alive().is_ok()) {
        Some(device) => Ok(device.clone()),
        None => Ok(device.insert(Device::open()?).clone()),
    }
}
