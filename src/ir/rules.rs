//! The rules that an operation must meet. Every front end builds its actions here.

use std::ops::Range;
use std::sync::Arc;

use super::{Action, Barrier, CoreEngine, Declarations, Element, Operator, Region, Slice, ThreadId};
use crate::wording::counted;

impl Declarations {
    pub(crate) fn owns(&self, owner: u64, what: &str) -> Result<(), String> {
        if owner == self.id { Ok(()) } else { Err(format!("the {what} belongs to another program or communicator")) }
    }

    pub(crate) fn resolve_thread(&self, thread: ThreadId) -> Result<u32, String> {
        self.owns(thread.owner, "thread").map(|()| thread.index)
    }

    pub(crate) fn resolve<T: Element>(&self, slice: impl Into<Slice<T>>) -> Result<Region, String> {
        let slice = slice.into();
        self.owns(slice.buffer.owner, "buffer")?;
        self.region(slice.buffer.index, slice.start as u64..slice.end as u64)
    }

    pub(crate) fn region(&self, buffer: u32, Range { start, end }: Range<u64>) -> Result<Region, String> {
        let declared = &self.buffers[buffer as usize];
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

    fn may_touch(&self, thread: u32, region: Region) -> Result<(), String> {
        let buffer = &self.buffers[region.buffer as usize];
        match buffer.private_to {
            Some(owner) if owner != thread => Err(format!(
                "buffer `{}` is private to `{}`, so `{}` may not touch it",
                buffer.name, self.threads[owner as usize].name, self.threads[thread as usize].name
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn fill(&self, thread: u32, dst: Region, bits: u32) -> Result<Action, String> {
        self.may_touch(thread, dst)?;
        Ok(Action::Fill { dst, bits })
    }

    /// A reduce, or without an operator a copy.
    pub(crate) fn transfer(
        &self,
        thread: u32,
        operator: Option<Operator>,
        dst: Region,
        src: Region,
    ) -> Result<Action, String> {
        self.may_touch(thread, dst)?;
        self.may_touch(thread, src)?;
        let (to, from) = (&self.buffers[dst.buffer as usize], &self.buffers[src.buffer as usize]);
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
        if dst != src && dst.overlaps(src) {
            let (to, from) = names();
            return Err(format!("{to} and {from} overlap; the ranges must be disjoint or identical"));
        }
        Ok(match operator {
            Some(operator) => Action::Reduce { operator, dst, src },
            None => Action::Copy { dst, src },
        })
    }

    fn has_notify(&self, thread: u32, index: u32) -> Result<(), String> {
        let thread = &self.threads[thread as usize];
        let valid = match thread.notifies {
            count if index < count => return Ok(()),
            0 => "was created with no notifies".to_owned(),
            count => format!("has {}, numbered 0 to {}", counted(count, "notify"), count - 1),
        };
        Err(format!("notify {index} is out of range: `{}` {valid}", thread.name))
    }

    pub(crate) fn record(&self, thread: u32, index: u32) -> Result<Action, String> {
        self.profile.allow_notifies()?;
        self.has_notify(thread, index)?;
        Ok(Action::Record { thread, index })
    }

    pub(crate) fn wait(&self, thread: u32, index: u32, timeout_ms: u32) -> Result<Action, String> {
        let timeout_ms = self.profile.allow_wait(self.threads[thread as usize].engine, timeout_ms)?;
        self.has_notify(thread, index)?;
        Ok(Action::Wait { index, timeout_ms })
    }

    pub(crate) fn barrier(
        &mut self,
        thread: u32,
        data: u32,
        members: Option<Vec<u32>>,
        engine: CoreEngine,
        name: Option<Arc<str>>,
    ) -> Result<Action, String> {
        let group = self.group(members)?;
        let members = &self.groups[group as usize];
        self.profile.allow_barrier(members.len())?;
        if members.binary_search(&thread).is_err() {
            let name = &self.threads[thread as usize].name;
            return Err(format!("a barrier's group must include the thread that reaches it, `{name}`"));
        }
        let buffer = &self.buffers[data as usize];
        if let Some(owner) = buffer.private_to {
            return Err(format!(
                "a barrier's data must be shared, but `{}` is private to `{}`",
                buffer.name, self.threads[owner as usize].name
            ));
        }
        Ok(Action::Barrier { group, data, engine, name })
    }

    pub(crate) fn resolve_barrier(&mut self, thread: u32, barrier: &Barrier) -> Result<Action, String> {
        self.owns(barrier.owner, "buffer")?;
        let resolve = |members: &Vec<_>| members.iter().map(|&member| self.resolve_thread(member)).collect();
        let members = barrier.members.as_ref().map(resolve).transpose()?;
        self.barrier(thread, barrier.data, members, barrier.engine, barrier.name.as_deref().map(Arc::from))
    }
}
