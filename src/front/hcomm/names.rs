//! What findings call a thread. The order in which host threads acquire varies, so no name depends on it.

use std::collections::HashMap;
use std::path::Path;

use super::host::Host;
use crate::ir::{Action, BufferIdx, Declarations, PerThread, ThreadDecl, ThreadIdx};
use crate::source::Origin;

type Line = (&'static str, u32);

/// How an unnamed thread came to be.
struct Acquisition {
    line: Line,
    host: Host,
    /// How many calls this host thread had made on that line before.
    call: u32,
    /// The first that it used, which usually tells its rank.
    buffer: Option<BufferIdx>,
}

#[derive(Default)]
pub(super) struct Names {
    acquisitions: PerThread<Option<Acquisition>>,
    calls: HashMap<Line, HashMap<Host, u32>>,
}

impl Names {
    /// Notes a call that acquires `count` threads, and returns their names.
    pub(super) fn acquire(&mut self, origin: Origin, count: usize) -> Vec<String> {
        let first = self.acquisitions.len();
        let Origin::Call { file, line, .. } = origin else {
            self.acquisitions.resize_with(first + count, || None);
            return (first..first + count).map(|index| format!("thread{index}")).collect();
        };
        let host = Host::current();
        let calls = self.calls.entry((file, line)).or_default().entry(host).or_default();
        let acquisition = || Some(Acquisition { line: (file, line), host, call: *calls, buffer: None });
        self.acquisitions.resize_with(first + count, acquisition);
        *calls += 1;
        let file = Path::new(file).file_name().map_or(file.into(), |name| name.to_string_lossy());
        let name = |place| if count == 1 { format!("{file}:{line}") } else { format!("{file}:{line}[{place}]") };
        (0..count).map(name).collect()
    }

    /// The user has named the thread.
    pub(super) fn forget(&mut self, thread: ThreadIdx) {
        self.acquisitions[thread] = None;
    }

    pub(super) fn observe(&mut self, thread: ThreadIdx, action: &Action) {
        if let Some(Acquisition { buffer: first @ None, .. }) = &mut self.acquisitions[thread] {
            *first = action.accesses().next().map(|access| access.region.buffer);
        }
    }

    /// The thread, under a name that tells it from others of its line.
    pub(super) fn declared(&self, declarations: &Declarations, thread: ThreadIdx) -> ThreadDecl {
        let mut declared = declarations.threads[thread].clone();
        if let Some(Acquisition { line, host, call, buffer }) = &self.acquisitions[thread] {
            let hosts = &self.calls[line];
            if hosts[host] > 1 {
                declared.name += &format!("#{call}");
            }
            if let Some(buffer) = buffer.filter(|_| hosts.len() > 1) {
                declared.name += &format!(" ({})", declarations.buffers[buffer].name);
            }
        }
        declared
    }

    /// The same for several, in an order that does not depend on which was acquired first.
    pub(super) fn sorted(
        &self,
        declarations: &Declarations,
        threads: impl IntoIterator<Item = ThreadIdx>,
    ) -> Vec<(ThreadIdx, ThreadDecl)> {
        let mut all: Vec<_> = threads.into_iter().map(|thread| (thread, self.declared(declarations, thread))).collect();
        // By length first, so that `rank9` comes before `rank10`.
        all.sort_by(|(a, first), (b, second)| {
            (first.name.len(), &first.name, a).cmp(&(second.name.len(), &second.name, b))
        });
        all
    }
}
