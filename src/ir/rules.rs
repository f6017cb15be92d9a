//! The rules that an action must meet. `Declarations::admit` is the only way to make an operation.

use std::ops::Range;

use super::declarations::allow_count;
use super::{Action, BufferIdx, Declarations, Meeting, NotifyId, Region, TensorAccess, TensorOp, ThreadIdx};
use crate::source::Origin;
use crate::wording::counted;

/// An action that has passed the rules, and where it came from.
#[derive(Clone, Debug)]
pub(crate) struct Operation {
    action: Action,
    pub origin: Origin,
}

impl Operation {
    pub(crate) fn action(&self) -> &Action {
        &self.action
    }

    /// The same operation in an excerpt of its program, where its action has other numbers.
    pub(crate) fn renumbered(&self, action: Action) -> Self {
        Self { action, origin: self.origin }
    }
}

impl Declarations {
    /// Applies the model's and the profile's rules to something that `thread` is to do.
    pub(crate) fn admit(&self, thread: ThreadIdx, mut action: Action, origin: Origin) -> Result<Operation, String> {
        match &mut action {
            Action::Fill { dst: region, .. } | Action::Read { src: region } => self.allow_touch(thread, *region)?,
            Action::Copy { dst, src } | Action::Reduce { dst, src, .. } => self.allow_transfer(thread, *dst, *src)?,
            Action::Tensor(op) => self.allow_tensor_op(thread, op)?,
            Action::Record(notify) => {
                self.profile.allow_notifies()?;
                self.allow_notify(*notify)?;
            }
            Action::Wait { notify, timeout_ms } => {
                assert_eq!(notify.owner, thread, "a thread waits only for its own notifies");
                *timeout_ms = self.profile.allow_wait(self.threads[thread].engine, *timeout_ms)?;
                self.allow_notify(*notify)?;
            }
            Action::Barrier(meeting) => self.allow_meeting(thread, meeting)?,
            Action::Count(op) => allow_count(op.amount)?,
            Action::Start { .. } | Action::Delay { .. } | Action::Release(_) | Action::Acquire(_) => {}
        }
        Ok(Operation { action, origin })
    }

    pub(crate) fn region(&self, buffer: BufferIdx, Range { start, end }: Range<u64>) -> Result<Region, String> {
        let declared = &self.buffers[buffer];
        let name = &declared.name;
        if start >= end {
            return Err(format!("the range `{name}[{start}..{end}]` is empty"));
        }
        if end > declared.len.into() {
            let range = if end - start == 1 { start.to_string() } else { format!("{start}..{end}") };
            let len = counted(declared.len, "element");
            return Err(format!("`{name}[{range}]` is out of range: `{name}` has {len}"));
        }
        Ok(Region { buffer, start: start as u32, len: (end - start) as u32 })
    }

    fn allow_touch(&self, thread: ThreadIdx, Region { buffer, start, len }: Region) -> Result<(), String> {
        self.region(buffer, start.into()..u64::from(start) + u64::from(len))?;
        self.allow_use(thread, buffer)
    }

    fn allow_use(&self, thread: ThreadIdx, buffer: BufferIdx) -> Result<(), String> {
        let buffer = &self.buffers[buffer];
        match buffer.private_to {
            Some(owner) if owner != thread => Err(format!(
                "buffer `{}` is private to `{}`, so `{}` may not touch it",
                buffer.name, self.threads[owner].name, self.threads[thread].name
            )),
            _ => Ok(()),
        }
    }

    fn allow_transfer(&self, thread: ThreadIdx, dst: Region, src: Region) -> Result<(), String> {
        self.allow_touch(thread, dst)?;
        self.allow_touch(thread, src)?;
        let (to, from) = (&self.buffers[dst.buffer], &self.buffers[src.buffer]);
        if to.element_type != from.element_type {
            return Err(format!(
                "the types differ: `{}` holds {} and `{}` holds {}",
                to.name, to.element_type, from.name, from.element_type
            ));
        }
        let names = || (to.describe_range(dst.range()), from.describe_range(src.range()));
        if dst.len != src.len {
            let ((to, from), len) = (names(), counted(dst.len, "element"));
            return Err(format!("the lengths differ: {to} has {len} and {from} has {}", src.len));
        }
        if dst != src && dst.overlap(src).is_some() {
            let (to, from) = names();
            return Err(format!("{to} and {from} overlap; the ranges must be disjoint or identical"));
        }
        Ok(())
    }

    fn allow_tensor_op(&self, thread: ThreadIdx, op: &TensorOp) -> Result<(), String> {
        assert!(self.profile.neuron_cores().is_some(), "only a NeuronCore has tensors");
        if let TensorOp::Copy { dst, src } | TensorOp::Reduce { dst, src, .. } = op {
            assert_eq!(dst.len(), src.len(), "a front end matches the shapes");
            // A copy onto itself makes no access.
            self.allow_use(thread, dst.footprint.buffer)?;
        }
        op.accesses().into_iter().try_for_each(|TensorAccess { footprint, .. }| {
            let (hull, bytes) = (footprint.hull(), self.buffers[footprint.buffer].bytes());
            assert!(hull.start >= 0 && hull.end as u64 <= bytes, "a front end keeps its views within bounds");
            self.allow_use(thread, footprint.buffer)
        })
    }

    fn allow_notify(&self, NotifyId { owner, index }: NotifyId) -> Result<(), String> {
        let owner = &self.threads[owner];
        let valid = match owner.notifies {
            count if index < count => return Ok(()),
            0 => "was created with no notifies".to_owned(),
            count => format!("has {}, numbered 0 to {}", counted(count, "notify"), count - 1),
        };
        Err(format!("notify {index} is out of range: `{}` {valid}", owner.name))
    }

    fn allow_meeting(&self, thread: ThreadIdx, meeting: &Meeting) -> Result<(), String> {
        let members = &self.groups[meeting.group];
        self.profile.allow_barrier(members.len())?;
        if members.binary_search(&thread).is_err() {
            let name = &self.threads[thread].name;
            return Err(format!("a barrier's group must include the thread that reaches it, `{name}`"));
        }
        let buffer = &self.buffers[meeting.data];
        match buffer.private_to {
            Some(owner) => Err(format!(
                "a barrier's data must be shared, but `{}` is private to `{}`",
                buffer.name, self.threads[owner].name
            )),
            None => Ok(()),
        }
    }
}
