//! What was enqueued, kept for `check`.
//!
//! The host orders work too: what is enqueued after a synchronize follows all that it waited for. So the
//! history has one more thread, `host`, joined to the others by links.

use std::collections::HashMap;

use crate::ir::{Action, Declarations, LinkIdx, Model, Operation, PerThread, Program, Region, ThreadIdx};
use crate::limits;
use crate::report::{Error, Result};
use crate::source::Origin;

enum Entry {
    Enqueued(ThreadIdx, Operation),
    /// The thread has run this many operations.
    Synchronized(ThreadIdx, u64),
    Written(Region, Origin),
}

#[derive(Default)]
pub(super) struct History {
    entries: Vec<Entry>,
    overflowed: bool,
}

impl History {
    fn push(&mut self, entry: Entry) {
        self.overflowed |= self.entries.len() as u64 == limits::OPERATIONS;
        if !self.overflowed {
            self.entries.push(entry);
        }
    }

    pub(super) fn enqueued(&mut self, thread: ThreadIdx, operation: &Operation) {
        self.push(Entry::Enqueued(thread, operation.clone()));
    }

    pub(super) fn synchronized(&mut self, thread: ThreadIdx, operations: u64) {
        self.push(Entry::Synchronized(thread, operations));
    }

    pub(super) fn written(&mut self, region: Region, origin: Origin) {
        self.push(Entry::Written(region, origin));
    }

    /// A program for the checker alone: the device has no links.
    pub(super) fn program(&self, declarations: &Declarations) -> Result<Program> {
        if self.overflowed {
            return Err(Error::invalid(format!(
                "the history has passed the limit of {} operations",
                limits::OPERATIONS
            )));
        }
        let mut model = Model::new(declarations.clone());
        self.replay(&mut model).map_err(Error::invalid)?;
        model.finish()
    }

    /// An entry's link has the entry's number.
    fn links(&self) -> impl Iterator<Item = (LinkIdx, &Entry)> {
        self.entries.iter().enumerate().map(|(index, entry)| (index.into(), entry))
    }

    fn replay(&self, model: &mut Model) -> Result<(), String> {
        let host = model.add_host("host")?;
        // The link of the first synchronize that waited for so many operations of a thread.
        let mut drains = HashMap::new();
        for (link, entry) in self.links() {
            if let Entry::Synchronized(thread, count @ 1..) = *entry {
                drains.entry((thread, count)).or_insert(link);
            }
        }

        // For each thread, its operations so far, and how much of the host's work it has been ordered after.
        let mut threads: PerThread<(u64, u64)> = vec![(0, 0); host.into()].into();
        let mut host_work = 0;
        for (link, entry) in self.links() {
            match *entry {
                Entry::Enqueued(thread, ref operation) => {
                    let (count, follows) = &mut threads[thread];
                    if std::mem::replace(follows, host_work) < host_work {
                        model.push(host, Action::Release(link), Origin::Unknown)?;
                        model.push(thread, Action::Acquire(link), Origin::Unknown)?;
                    }
                    model.push(thread, operation.action().clone(), operation.origin)?;
                    *count += 1;
                    if let Some(&drain) = drains.get(&(thread, *count)) {
                        model.push(thread, Action::Release(drain), Origin::Unknown)?;
                    }
                }
                Entry::Synchronized(thread, count) if drains.get(&(thread, count)) == Some(&link) => {
                    model.push(host, Action::Acquire(link), Origin::Unknown)?;
                    host_work += 1;
                }
                Entry::Synchronized(..) => {}
                Entry::Written(dst, origin) => {
                    model.push(host, Action::Fill { dst, bits: 0 }, origin)?;
                    host_work += 1;
                }
            }
        }
        Ok(())
    }
}
