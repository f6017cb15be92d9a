//! The distinct sets of threads that meet at barriers.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use super::{GroupIdx, PerGroup, ThreadIdx};
use crate::limits;

#[derive(Clone, Default)]
pub(crate) struct Groups {
    members: PerGroup<Arc<[ThreadIdx]>>,
    by_members: HashMap<Arc<[ThreadIdx]>, GroupIdx>,
    /// The last group that was asked for as "all threads", so that asking again costs nothing.
    everyone: Option<GroupIdx>,
    /// Each pipe of `sendrecv` is a group of its own, so that it meets no barrier and no other pipe.
    by_pipe: HashMap<(u32, Option<ThreadIdx>), GroupIdx>,
    pipes: HashMap<GroupIdx, u32>,
    member_count: u64,
}

impl Groups {
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn of_all(&mut self, threads: usize) -> Result<GroupIdx, String> {
        let group = match self.everyone.filter(|&group| self[group].len() == threads) {
            Some(group) => group,
            None => self.of((0..threads).map(ThreadIdx::from).collect())?,
        };
        Ok(*self.everyone.insert(group))
    }

    pub(super) fn of(&mut self, mut members: Vec<ThreadIdx>) -> Result<GroupIdx, String> {
        members.sort_unstable();
        members.dedup();
        if let Some(&group) = self.by_members.get(&members[..]) {
            return Ok(group);
        }
        let group = self.add(members.into())?;
        self.by_members.insert(self.members[group].clone(), group);
        Ok(group)
    }

    /// Both cores, on a pipe. With `only_for`, it is a group at which the other core never arrives.
    pub(crate) fn of_pipe(&mut self, pipe: u32, only_for: Option<ThreadIdx>) -> Result<GroupIdx, String> {
        if let Some(&group) = self.by_pipe.get(&(pipe, only_for)) {
            return Ok(group);
        }
        let group = self.add([0, 1].map(ThreadIdx::from).into())?;
        self.by_pipe.insert((pipe, only_for), group);
        self.pipes.insert(group, pipe);
        Ok(group)
    }

    /// The pipe that a group stands for, if it is not a barrier's.
    pub(crate) fn pipe(&self, group: GroupIdx) -> Option<u32> {
        self.pipes.get(&group).copied()
    }

    fn add(&mut self, members: Arc<[ThreadIdx]>) -> Result<GroupIdx, String> {
        if self.member_count + members.len() as u64 > limits::GROUP_MEMBERS {
            return Err(format!("barrier groups pass the limit of {} members in all", limits::GROUP_MEMBERS));
        }
        self.member_count += members.len() as u64;
        Ok(self.members.push_and_get_key(members))
    }
}

impl Index<GroupIdx> for Groups {
    /// Sorted.
    type Output = [ThreadIdx];

    fn index(&self, group: GroupIdx) -> &[ThreadIdx] {
        &self.members[group]
    }
}
