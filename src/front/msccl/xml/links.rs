//! What joins thread blocks: FIFOs between ranks and dependencies within one, as notifies.
//!
//! Each slot of a FIFO has a notify at either end, and each dependency has one of its own, so no
//! record can be lost.

use foldhash::HashMap;

use super::terms::Meaning;
use super::{Algorithm, Block, Step};
use crate::ir::{NotifyId, PerThread, ThreadIdx};
use crate::report::{FindingKind, Result};
use crate::wording::counted;

/// A thread block with its rank. Its index among all of them is its thread.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub rank: u32,
    pub block: &'a Block,
}

/// One end of a FIFO.
#[derive(Default)]
pub(super) struct End<'a> {
    pub thread: Option<ThreadIdx>,
    /// The chunks of each message, and its step.
    pub messages: Vec<(u32, &'a Step)>,
    /// The notify of slot 0: at the sender it says free, at the receiver full.
    first_notify: u32,
}

impl End<'_> {
    /// A slot's notify at this end, unless no thread block has the end.
    pub(super) fn notify(&self, slot: u32) -> Option<NotifyId> {
        self.thread.map(|owner| NotifyId { owner, index: self.first_notify + slot })
    }
}

pub(super) struct Fifo<'a> {
    pub from: u32,
    pub to: u32,
    pub channel: u32,
    pub sender: End<'a>,
    pub receiver: End<'a>,
}

#[derive(Default)]
pub(super) struct ThreadLinks {
    pub outgoing: Option<usize>,
    pub incoming: Option<usize>,
    pub notify_meanings: Vec<Meaning>,
    /// For each step, the notify that it first waits for.
    pub awaited: Vec<Option<u32>>,
    /// For each step, the notifies that it records when it is done.
    pub released: Vec<Vec<NotifyId>>,
}

pub(super) struct Links<'a> {
    pub members: PerThread<Member<'a>>,
    pub fifos: Vec<Fifo<'a>>,
    pub threads: PerThread<ThreadLinks>,
}

/// The offset and the length, in chunks, of each message of a step.
pub(super) fn messages(step: &Step, most: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..step.count).step_by(most as usize).map(move |offset| (offset, most.min(step.count - offset)))
}

impl<'a> Links<'a> {
    pub(super) fn new(schedule: &'a Algorithm, chunks_in_a_message: u32) -> Result<Self> {
        let ranks = (0..).zip(&schedule.ranks);
        let members: PerThread<_> =
            ranks.flat_map(|(rank, own)| own.blocks.iter().map(move |block| Member { rank, block })).collect();
        let unlinked = |member: &Member| ThreadLinks {
            released: vec![Vec::new(); member.block.steps.len()],
            ..ThreadLinks::default()
        };
        let mut links = Self { threads: members.iter().map(unlinked).collect(), members, fifos: Vec::new() };
        links.connect(schedule, chunks_in_a_message)?;
        links.match_messages(schedule)?;
        links.add_slot_notifies(schedule.protocol.slots() as usize);
        links.add_dependencies();
        Ok(links)
    }

    fn connect(&mut self, schedule: &Algorithm, chunks_in_a_message: u32) -> Result<()> {
        let mut known = HashMap::default();
        for (thread, &Member { rank, block }) in self.members.iter_enumerated() {
            for (sends, peer) in [(true, block.send), (false, block.receive)] {
                let steps = block.steps.iter().filter(|step| if sends { step.sends } else { step.receives });
                let own: Vec<_> = steps
                    .flat_map(|step| messages(step, chunks_in_a_message).map(move |(_, len)| (len, step)))
                    .collect();
                let Some(peer) = peer.filter(|_| !own.is_empty()) else { continue };
                let (from, to, channel) = if sends { (rank, peer, block.channel) } else { (peer, rank, block.channel) };
                let index = *known.entry((from, to, channel)).or_insert(self.fifos.len());
                if index == self.fifos.len() {
                    self.fifos.push(Fifo { from, to, channel, sender: End::default(), receiver: End::default() });
                }
                let (fifo, links) = (&mut self.fifos[index], &mut self.threads[thread]);
                let (end, link, action) = match sends {
                    true => (&mut fifo.sender, &mut links.outgoing, "send to"),
                    false => (&mut fifo.receiver, &mut links.incoming, "receive from"),
                };
                if let Some(other) = end.thread.map(|other| self.members[other].block) {
                    let message = format!(
                        "tb {} and tb {} of rank {rank} both {action} rank {peer} on channel {channel}",
                        other.id, block.id
                    );
                    let finding = schedule.finding(FindingKind::Invalid, message, block.origin, "this one");
                    let finding = finding.at(other.origin.place(Some(&schedule.source)), "and this one");
                    return Err(finding.with_help("each end of a FIFO belongs to one tb; use another channel").into());
                }
                *link = Some(index);
                (end.thread, end.messages) = (Some(thread), own);
            }
        }
        Ok(())
    }

    fn add_slot_notifies(&mut self, depth: usize) {
        for Fifo { from, to, channel, sender, receiver } in &mut self.fifos {
            // With no receiver the sender holds the messages itself, so that they are found at the end.
            receiver.thread = receiver.thread.or(sender.thread);
            let slots = sender.messages.len().max(receiver.messages.len()).min(depth);
            let ends = [
                (sender, Meaning::Room { to: *to, channel: *channel }),
                (receiver, Meaning::Message { from: *from, channel: *channel }),
            ];
            for (end, meaning) in ends {
                if let Some(thread) = end.thread {
                    let meanings = &mut self.threads[thread].notify_meanings;
                    end.first_notify = meanings.len() as u32;
                    meanings.extend(std::iter::repeat_n(meaning, slots));
                }
            }
        }
    }

    fn match_messages(&self, schedule: &Algorithm) -> Result<()> {
        for Fifo { from, to, channel, sender, receiver } in &self.fifos {
            let mut pairs = sender.messages.iter().zip(&receiver.messages);
            if let Some((&(sent, send), &(received, receive))) = pairs.find(|(sent, received)| sent.0 != received.0) {
                let sent = counted(sent, "chunk");
                let message = format!(
                    "rank {from} sends a message of {sent} on channel {channel}, but rank {to} expects {received}"
                );
                let finding = schedule.finding(FindingKind::Invalid, message, send.origin, "sent here");
                let finding = finding.at(receive.origin.place(Some(&schedule.source)), "received here");
                return Err(finding
                    .with_help("the k-th message sent is the k-th received: give both steps the same `cnt`")
                    .into());
            }
        }
        Ok(())
    }

    fn add_dependencies(&mut self) {
        // For each thread block: its thread, and the numbers of its `hasdep` steps.
        let mut providers = HashMap::default();
        for (thread, Member { rank, block }) in self.members.iter_enumerated() {
            let marked: Vec<_> =
                (0..block.steps.len()).filter(|&position| block.steps[position].has_dependants).collect();
            providers.insert((*rank, block.id), (thread, marked));
        }
        for (thread, Member { rank, block }) in self.members.iter_enumerated() {
            for step in &block.steps {
                let notify = self.threads[thread].notify_meanings.len() as u32;
                self.threads[thread].awaited.push(step.dependency.map(|_| notify));
                let Some((id, from)) = step.dependency else { continue };
                let provider = providers.get(&(*rank, id)).and_then(|(provider, marked)| {
                    Some((*provider, *marked.get(marked.partition_point(|&position| position < from as usize))?))
                });
                let meaning = match provider {
                    Some((provider, position)) => {
                        self.threads[provider].released[position].push(NotifyId { owner: thread, index: notify });
                        Meaning::Step { block: id, position: self.members[provider].block.steps[position].position }
                    }
                    None => Meaning::NoStep { block: id, number: from },
                };
                self.threads[thread].notify_meanings.push(meaning);
            }
        }
    }
}
