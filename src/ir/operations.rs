//! The verbs of the builder.

use super::{
    Action, Barrier, Counter, CounterOp, Declarations, Element, ElementType, NotifyId, OpId, Operator, ProgramBuilder,
    Slice, ThreadId, Verb,
};

/// Appends operations to one thread; see [`ProgramBuilder::on`].
pub struct Operations<'a> {
    pub(super) builder: &'a mut ProgramBuilder,
    pub(super) thread: ThreadId,
}

impl Operations<'_> {
    #[track_caller]
    fn push(&mut self, action: impl FnOnce(&mut Declarations) -> Result<Action, String>) -> Option<OpId> {
        let thread = self.thread;
        self.builder.attempt(|model, origin| {
            let thread = model.declarations.resolve_thread(thread)?;
            let action = action(&mut model.declarations)?;
            model.push(thread, action, origin)
        })
    }

    /// Sets every element of `dst` to `value`.
    #[track_caller]
    pub fn fill<T: Element>(&mut self, dst: impl Into<Slice<T>>, value: T) -> &mut Self {
        self.push(|declarations| {
            Ok(Action::Fill { dst: declarations.resolve(dst)?, bits: ElementType::bits_of(value) })
        });
        self
    }

    /// Copies `src` to `dst`. The ranges are equally long, and disjoint or identical.
    #[track_caller]
    pub fn copy<T: Element>(&mut self, dst: impl Into<Slice<T>>, src: impl Into<Slice<T>>) -> &mut Self {
        self.push(|declarations| Ok(Action::Copy { dst: declarations.resolve(dst)?, src: declarations.resolve(src)? }));
        self
    }

    /// Starts a [`copy`](Self::copy) and goes on. It lands at some later time, in no order with other copies, and then
    /// adds 1 to `counter`.
    ///
    /// ```
    /// let mut builder = coresync::Program::builder();
    /// let (tile, out) = (builder.buffer_with("tile", &[1u32; 4]), builder.buffer::<u32>("out", 4));
    /// let (landed, writer) = (builder.counter("landed", 0), builder.thread("writer", 0));
    /// builder.on(writer).copy_async(out, tile, landed).fill(tile, 2).take(landed, 1, 0); // too late
    /// assert!(coresync::check(&builder.build()?).report.has(coresync::FindingKind::Race));
    /// # Ok::<(), coresync::Error>(())
    /// ```
    #[track_caller]
    pub fn copy_async<T: Element>(
        &mut self,
        dst: impl Into<Slice<T>>,
        src: impl Into<Slice<T>>,
        counter: Counter,
    ) -> &mut Self {
        let thread = self.thread;
        self.builder.attempt(|model, origin| {
            let declarations = &model.declarations;
            let (thread, counter) = (declarations.resolve_thread(thread)?, declarations.resolve_counter(counter)?);
            model.push_async(thread, [declarations.resolve(dst)?, declarations.resolve(src)?], counter, origin)
        });
        self
    }

    /// Sets `dst` to `operator(dst, src)`, element by element.
    #[track_caller]
    pub fn reduce<T: Element>(
        &mut self,
        operator: Operator,
        dst: impl Into<Slice<T>>,
        src: impl Into<Slice<T>>,
    ) -> &mut Self {
        self.push(|declarations| {
            Ok(Action::Reduce { operator, dst: declarations.resolve(dst)?, src: declarations.resolve(src)? })
        });
        self
    }

    /// Sets notify `index` of `dst`, and never blocks. All that this thread wrote before is visible
    /// after the wait that takes it. A record onto a notify that is still set is lost.
    #[track_caller]
    pub fn record(&mut self, dst: ThreadId, index: u32) -> &mut Self {
        self.push(|declarations| Ok(Action::Record(NotifyId { owner: declarations.resolve_thread(dst)?, index })));
        self
    }

    /// Blocks until this thread's notify `index` is set, then clears it. A timeout of 0 waits forever.
    #[track_caller]
    pub fn wait(&mut self, index: u32, timeout_ms: u32) -> &mut Self {
        let notify = NotifyId { owner: self.thread.index, index };
        self.push(|_| Ok(Action::Wait { notify, timeout_ms }));
        self
    }

    /// Blocks until every member has arrived. All that members wrote before is visible after it.
    #[track_caller]
    pub fn barrier(&mut self, barrier: impl Into<Barrier>) -> &mut Self {
        let barrier = barrier.into();
        if barrier.members.is_some() {
            self.push(|declarations| declarations.resolve_barrier(&barrier));
        } else if let Some(at) = self.push(|_| Ok(Action::Delay { ms: 0 })) {
            // The delay only holds the place until `build`.
            self.builder.open_barriers.push((at, barrier));
        }
        self
    }

    #[track_caller]
    fn count(&mut self, verb: Verb, counter: Counter, amount: u32, timeout_ms: u32) -> &mut Self {
        self.push(|declarations| {
            Ok(Action::Count(CounterOp {
                timeout_ms,
                ..CounterOp::new(verb, declarations.resolve_counter(counter)?, amount)
            }))
        });
        self
    }

    /// Adds to a counter, and never blocks. All that this thread wrote before is visible to one that passes because
    /// of it.
    #[track_caller]
    pub fn add(&mut self, counter: Counter, amount: u32) -> &mut Self {
        self.count(Verb::Add, counter, amount, 0)
    }

    /// Gives a counter a value, and never blocks.
    #[track_caller]
    pub fn set(&mut self, counter: Counter, value: u32) -> &mut Self {
        self.count(Verb::Set, counter, value, 0)
    }

    /// Blocks until a counter is at least `value`, and leaves it as it is. A timeout of 0 waits forever.
    #[track_caller]
    pub fn await_at_least(&mut self, counter: Counter, value: u32, timeout_ms: u32) -> &mut Self {
        self.count(Verb::AwaitAtLeast, counter, value, timeout_ms)
    }

    /// Blocks until a counter is exactly `value`. It may miss a value that does not stay.
    #[track_caller]
    pub fn await_exactly(&mut self, counter: Counter, value: u32, timeout_ms: u32) -> &mut Self {
        self.count(Verb::AwaitExactly, counter, value, timeout_ms)
    }

    /// Blocks until a counter is at least `amount`, and then takes that away, in one step.
    #[track_caller]
    pub fn take(&mut self, counter: Counter, amount: u32, timeout_ms: u32) -> &mut Self {
        self.count(Verb::Take, counter, amount, timeout_ms)
    }

    /// Sleeps on the device clock, to model a late peer. It orders nothing.
    #[track_caller]
    pub fn delay(&mut self, ms: u32) -> &mut Self {
        self.push(|_| Ok(Action::Delay { ms }));
        self
    }
}
