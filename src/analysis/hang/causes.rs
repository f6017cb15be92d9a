//! Follows the wait-for graph from every need to its nearest root cause.

use std::collections::VecDeque;

use super::{Snapshot, Standing};
use crate::ir::ThreadIdx;

pub(super) enum Root {
    Unmet(usize),
    Asleep {
        need: usize,
        sleeper: ThreadIdx,
        until_ms: u64,
    },
    /// Each need with the provider, an index into its list, that is blocked on the next.
    Cycle(Vec<(usize, usize)>),
}

const NONE: usize = usize::MAX;

pub(super) struct Causes {
    pub roots: Vec<Root>,
    /// For each root, the threads that are only stuck behind it.
    pub stuck: Vec<usize>,
    /// For each need, its root, and whether it is part of that.
    pub root_of: Vec<usize>,
    pub is_direct: Vec<bool>,
}

impl Causes {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let needs = &snapshot.needs;
        let mut causes = Self {
            roots: Vec::new(),
            stuck: Vec::new(),
            root_of: vec![NONE; needs.len()],
            is_direct: vec![false; needs.len()],
        };
        let mut dependants = vec![Vec::new(); needs.len()];
        let mut explained = VecDeque::new();
        for (index, need) in needs.iter().enumerate() {
            let mut root = None;
            for &(provider, _) in &need.providers {
                match snapshot.threads[provider].standing {
                    Standing::Blocked { need } => dependants[need].push(index),
                    Standing::Asleep { until_ms } => {
                        root.get_or_insert(Root::Asleep { need: index, sleeper: provider, until_ms });
                    }
                    Standing::Finished => root = Some(Root::Unmet(index)),
                }
            }
            if need.providers.is_empty() || !need.defaulters.is_empty() {
                root = Some(Root::Unmet(index));
            }
            if let Some(root) = root {
                causes.add(root, &[index]);
                explained.push_back(index);
            }
        }
        causes.spread(snapshot, &dependants, explained);

        let mut visited_at = vec![NONE; needs.len()];
        for start in 0..needs.len() {
            if causes.root_of[start] == NONE {
                let cycle = cycle_from(snapshot, start, &mut visited_at);
                let members: Vec<_> = cycle.iter().map(|&(need, _)| need).collect();
                causes.add(Root::Cycle(cycle), &members);
                causes.spread(snapshot, &dependants, members.into());
            }
        }
        causes
    }

    fn add(&mut self, root: Root, needs: &[usize]) {
        for &need in needs {
            (self.root_of[need], self.is_direct[need]) = (self.roots.len(), true);
        }
        self.roots.push(root);
        self.stuck.push(0);
    }

    /// Gives the roots of the `explained` needs to all that depend on them, breadth first.
    fn spread(&mut self, snapshot: &Snapshot, dependants: &[Vec<usize>], mut explained: VecDeque<usize>) {
        while let Some(need) = explained.pop_front() {
            let root = self.root_of[need];
            for &dependant in &dependants[need] {
                if self.root_of[dependant] == NONE {
                    self.root_of[dependant] = root;
                    self.stuck[root] += snapshot.needs[dependant].waiters.len();
                    explained.push_back(dependant);
                }
            }
        }
    }
}

/// Every provider of an unexplained need is blocked on another such need, so a walk from one must close.
fn cycle_from(snapshot: &Snapshot, start: usize, visited_at: &mut [usize]) -> Vec<(usize, usize)> {
    let mut path = Vec::new();
    let mut need = start;
    while visited_at[need] == NONE {
        visited_at[need] = path.len();
        let providers = &snapshot.needs[need].providers;
        let provider = providers.iter().position(|&(thread, _)| snapshot.need_of(thread) != need).unwrap_or(0);
        path.push((need, provider));
        need = snapshot.need_of(providers[provider].0);
    }
    path.split_off(visited_at[need])
}
