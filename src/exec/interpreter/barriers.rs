//! Where a barrier's words and lists lie in the state. `run_barrier` in `orchestrate.wgsl` explains them.

use super::encode::Encoding;
use crate::exec::semaphore::Semaphore;
use crate::ir::ThreadIdx;
use crate::report::{Error, Result};
use crate::wgsl::layout::*;

/// The members of a barrier in one workgroup.
struct Team {
    word: u32,
    size: u32,
    leader: ThreadIdx,
}

pub(super) struct Barrier {
    pub semaphore: u32,
    pub members: u32,
    crosses: bool,
    /// In the order of their leaders. None where each member has a workgroup of its own, and polls.
    teams: Vec<Team>,
}

impl Barrier {
    pub(super) fn place(encoding: &mut Encoding, members: &[ThreadIdx]) -> Self {
        let mut members = members.to_vec();
        // Threads are given to workgroups in their order.
        members.sort_unstable();
        let threads = &encoding.threads;
        let mut teams: Vec<_> = members.chunk_by(|&a, &b| threads[a].workgroup == threads[b].workgroup).collect();
        let crosses = teams.len() > 1;
        if encoding.variant.polling {
            teams.clear();
        }
        let leaders: Vec<_> = teams.iter().map(|team| team[0]).collect();
        let semaphore = word_and_list(encoding, &leaders, true);
        let place = |team: &&[ThreadIdx]| Team {
            word: word_and_list(encoding, &team[1..], crosses && team.len() > 1),
            size: team.len() as u32,
            leader: team[0],
        };
        Self { semaphore, members: members.len() as u32, crosses, teams: teams.iter().map(place).collect() }
    }

    pub(super) fn instruction(&self, thread: ThreadIdx) -> Instruction {
        let head = OPCODE_BARRIER | if self.crosses { CROSSES } else { 0 };
        let Some(team) = self.teams[..self.teams.partition_point(|team| team.leader <= thread)].last() else {
            return Instruction { head, a: self.semaphore, b: 0, c: self.members };
        };
        let head = head | (self.teams.len() as u32) << TEAMS_SHIFT | if team.leader == thread { LEADS } else { 0 };
        Instruction { head, a: self.semaphore, b: team.word, c: team.size }
    }

    /// Refuses to blame the program for so many members that wait, if the device has lost count of them or has all.
    pub(super) fn verify(&self, waiting: usize, state: &[u32]) -> Result<()> {
        let semaphore = state[self.semaphore as usize];
        if !self.crosses || self.teams.is_empty() {
            return Semaphore(semaphore).verify(waiting, self.members as usize);
        }
        let word = |team: &Team| state[team.word as usize];
        let is_complete = |team: &&Team| !Semaphore(word(team)).holds(semaphore);
        let (complete, counted) = (self.teams.iter().filter(is_complete).count(), semaphore & BARRIER_COUNT);
        if complete != counted as usize {
            return Err(Error::CutShort(format!(
                "the device went quiet although a barrier's members have all arrived in {complete} of its workgroups, and it counts {counted}"
            )));
        }
        let arrived =
            self.teams.iter().map(|team| if is_complete(&team) { team.size } else { word(team) & BARRIER_COUNT });
        Semaphore(arrived.sum()).verify(waiting, self.members as usize)
    }
}

/// Places a zeroed word with a list of threads after it, and returns its address.
fn word_and_list(encoding: &mut Encoding, threads: &[ThreadIdx], is_busy: bool) -> u32 {
    let words = 2 + threads.len() * 2;
    let at = if is_busy { encoding.reserve_lines(words) } else { encoding.reserve(words) };
    let entries =
        threads.iter().flat_map(|&thread| [encoding.threads[thread].record, encoding.threads[thread].workgroup]);
    let list = entries.chain([NO_THREAD]);
    encoding.image[at as usize + 1..].iter_mut().zip(list).for_each(|(slot, word)| *slot = word);
    at
}
