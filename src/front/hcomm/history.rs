//! What was enqueued, kept for `check`.
//!
//! The host orders work too: what is enqueued after a synchronize follows all that it waited for. So the
//! history has one more thread, `host`, joined to the others by notifies that the user never sees.

use crate::ir::{Action, Declarations, Model, Operation, Profile, Program, Region, ThreadDecl, ThreadEngine};
use crate::limits;
use crate::report::{Error, Result};
use crate::source::Origin;

enum Entry {
    Enqueued(u32, Operation),
    /// The thread has run this many operations.
    Synchronized(u32, u64),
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

    pub(super) fn enqueued(&mut self, thread: u32, operation: &Operation) {
        self.push(Entry::Enqueued(thread, operation.clone()));
    }

    pub(super) fn synchronized(&mut self, thread: u32, operations: u64) {
        self.push(Entry::Synchronized(thread, operations));
    }

    pub(super) fn written(&mut self, region: Region, origin: Origin) {
        self.push(Entry::Written(region, origin));
    }

    /// A program for the checker alone: the device would not know its hidden notifies.
    pub(super) fn program(&self, declarations: &Declarations) -> Result<Program> {
        if self.overflowed {
            return Err(Error::invalid(format!(
                "the history has passed the limit of {} operations",
                limits::OPERATIONS
            )));
        }
        let host = declarations.threads.len() as u32;
        let mut model = Model::new(declarations.clone());
        // For now: a NeuronCore has no room for the host.
        model.declarations.profile = Profile::Generic;
        // For each thread: its operations, each after the notify that it first waits for from the host.
        let mut own: Vec<Vec<(Option<u32>, &Operation)>> = vec![Vec::new(); host as usize];
        // For each thread: after how many operations it records which notify of the host.
        let mut drains: Vec<Vec<(u64, u32)>> = vec![Vec::new(); host as usize];
        let mut on_host = Vec::new();
        let (mut host_news, mut news_heard) = (0, vec![0; host as usize]);
        for (index, entry) in (limits::NOTIFIES_PER_THREAD..).zip(&self.entries) {
            match *entry {
                Entry::Enqueued(thread, ref operation) => {
                    let is_behind = std::mem::replace(&mut news_heard[thread as usize], host_news) < host_news;
                    on_host.extend(is_behind.then(|| hidden(Action::Record { thread, index })));
                    own[thread as usize].push((is_behind.then_some(index), operation));
                }
                Entry::Synchronized(thread, count)
                    if drains[thread as usize].last().map_or(0, |last| last.0) < count =>
                {
                    drains[thread as usize].push((count, index));
                    on_host.push(hidden(Action::Wait { index, timeout_ms: 0 }));
                    host_news += 1;
                }
                Entry::Synchronized(..) => {}
                Entry::Written(dst, origin) => {
                    on_host.push(Operation { action: Action::Fill { dst, bits: 0 }, origin });
                    host_news += 1;
                }
            }
        }

        for (own, drains) in own.into_iter().zip(drains) {
            let mut drains = drains.into_iter().peekable();
            let mut operations = Vec::new();
            for (count, (awaited, operation)) in (1..).zip(own) {
                operations.extend(awaited.map(|index| hidden(Action::Wait { index, timeout_ms: 0 })));
                operations.push(operation.clone());
                operations.extend(
                    drains
                        .next_if(|drain| drain.0 == count)
                        .map(|(_, index)| hidden(Action::Record { thread: host, index })),
                );
            }
            model.operations.push(operations);
        }
        model
            .declarations
            .add_thread(ThreadDecl::new("host", 0, ThreadEngine::CpuTs, Origin::Unknown))
            .map_err(Error::invalid)?;
        model.operations.push(on_host);
        model.declarations.profile = declarations.profile;
        model.finish()
    }
}

fn hidden(action: Action) -> Operation {
    Operation { action, origin: Origin::Unknown }
}
