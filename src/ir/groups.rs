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
        if self.member_count + members.len() as u64 > limits::GROUP_MEMBERS {
            return Err(format!("barrier groups pass the limit of {} members in all", limits::GROUP_MEMBERS));
        }
        self.member_count += members.len() as u64;
        let members = Arc::<[ThreadIdx]>::from(members);
        let group = self.members.push_and_get_key(members.clone());
        self.by_members.insert(members, group);
        Ok(group)
    }
}

impl Index<GroupIdx> for Groups {
    /// Sorted.
    type Output = [ThreadIdx];

    fn index(&self, group: GroupIdx) -> &[ThreadIdx] {
        &self.members[group]
    }
}
