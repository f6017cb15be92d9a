//! Some threads of a communicator, numbered from 0 as a program of their own.

use foldhash::HashMap;

use crate::ir::{Action, Declarations, GroupIdx, PerThread, ThreadDecl, ThreadIdx};

pub(super) struct Excerpt {
    /// It has no buffers: actions keep the communicator's numbers for them.
    pub declarations: Declarations,
    /// The communicator's number for each thread.
    pub originals: PerThread<ThreadIdx>,
    threads: HashMap<ThreadIdx, ThreadIdx>,
    groups: HashMap<GroupIdx, GroupIdx>,
}

impl Excerpt {
    pub(super) fn new(whole: &Declarations, threads: impl IntoIterator<Item = (ThreadIdx, ThreadDecl)>) -> Self {
        let mut declarations = Declarations::new(whole.profile, None);
        let originals: PerThread<_>;
        (originals, declarations.threads) = threads.into_iter().unzip();
        let threads = originals.iter_enumerated().map(|(own, &original)| (original, own)).collect();
        Self { declarations, originals, threads, groups: HashMap::default() }
    }

    pub(super) fn has(&self, original: ThreadIdx) -> bool {
        self.threads.contains_key(&original)
    }

    pub(super) fn thread(&self, original: ThreadIdx) -> ThreadIdx {
        self.threads[&original]
    }

    /// Every thread that it names must be in the excerpt.
    pub(super) fn action(&mut self, whole: &Declarations, original: &Action) -> Action {
        let mut action = original.clone();
        match &mut action {
            Action::Record(notify) | Action::Wait { notify, .. } => notify.owner = self.thread(notify.owner),
            Action::Barrier(meeting) => {
                meeting.group = *self.groups.entry(meeting.group).or_insert_with(|| {
                    let members = whole.groups[meeting.group].iter().map(|member| self.threads[member]).collect();
                    self.declarations.group(Some(members)).expect("all the groups together are within the limit")
                });
            }
            Action::Fill { .. }
            | Action::Read { .. }
            | Action::Copy { .. }
            | Action::Reduce { .. }
            | Action::Tensor(_)
            | Action::Count(_)
            | Action::Start { .. }
            | Action::Delay { .. }
            | Action::Release(_)
            | Action::Acquire(_) => {}
        }
        action
    }
}
