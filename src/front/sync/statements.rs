//! Gives each statement its meaning. Names may be used before they are declared, hence several walks.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::expand::Expander;
use super::number::Number;
use super::outline::{Keyword, Mistake, Outline};
use super::values::{Given, element, tolerance, values};
use super::words::{Parsed, Words};
use crate::ir::{
    Action, BufferDecl, CoreEngine, CounterDecl, CounterIdx, CounterOp, Declarations, ElementType, Expectation, Grid,
    KernelDecl, Meeting, Model, NotifyId, Operator, Profile, Program, Region, ThreadDecl, ThreadEngine, ThreadIdx,
    Verb,
};
use crate::report::{Error, Result};
use crate::source::{Origin, Source};
use crate::wording::{counted, unknown};

pub(super) fn is_operation(keyword: Keyword) -> bool {
    use Keyword::{Add, Await, Barrier, Copy, Delay, Fill, Record, Reduce, Set, Take, Wait};
    matches!(keyword, Fill | Copy | Reduce | Record | Wait | Barrier | Add | Await | Take | Set | Delay)
}

pub(super) fn build(outline: &Outline, folder: &Path, constants: &[(&str, Number)]) -> Result<Program> {
    let mut expander = Expander::new(outline, constants)?;
    let mut profile = None;
    expander.walk(|keyword| keyword == Keyword::Profile, &mut |_, words, _| {
        let earlier = profile.replace(Profile::from_words(&words.collect::<Vec<_>>())?);
        earlier.map_or(Ok(()), |_| Err("the file already has a profile".to_owned().into()))
    })?;

    let declarations = Declarations::new(profile.unwrap_or_default(), Some(outline.source.clone()));
    let mut reader = Reader { model: Model::new(declarations), threads_passed: 0 };
    expander.walk(|keyword| matches!(keyword, Keyword::Thread | Keyword::Kernel), &mut |keyword, words, origin| {
        match keyword {
            Keyword::Thread => reader.thread(words, origin),
            _ => reader.kernel(words, folder),
        }
    })?;
    expander.walk(|keyword| matches!(keyword, Keyword::Buffer | Keyword::Counter), &mut |keyword, words, _| {
        if keyword == Keyword::Buffer { reader.buffer(words) } else { reader.counter(words) }
    })?;
    let in_order = |keyword| is_operation(keyword) || matches!(keyword, Keyword::Thread | Keyword::Expect);
    let loops = expander.walk_in_loops(in_order, &mut |keyword, words, origin| match keyword {
        Keyword::Thread => {
            reader.threads_passed += 1;
            Ok(())
        }
        Keyword::Expect => reader.expect(words, origin),
        keyword => reader.operation(keyword, words, origin),
    })?;
    reader.model.declarations.loops = Arc::new(loops);

    if let Some(kernel) = &mut reader.model.kernel {
        kernel.constants = expander.constants();
    }
    reader.model.finish()
}

struct Reader {
    model: Model,
    /// Operations belong to the last of these.
    threads_passed: usize,
}

const THREADS_OR_KERNEL: &str = "a file has either threads or one kernel";

impl Reader {
    fn thread(&mut self, mut words: Words, origin: Origin) -> Parsed<()> {
        if self.model.kernel.is_some() {
            return Err(THREADS_OR_KERNEL.to_owned().into());
        }
        let mut thread = ThreadDecl::new(words.name("the thread's name")?, 0, ThreadEngine::default(), origin);
        while let Some(option) = words.option(&["notifies", "engine"])? {
            match option {
                "notifies" => thread.notifies = words.integer("the number of notifies")?,
                _ => thread.engine = ThreadEngine::from_name(words.word("the engine")?)?,
            }
        }
        self.model.add_thread(thread)?;
        Ok(())
    }

    fn kernel(&mut self, mut words: Words, folder: &Path) -> Parsed<()> {
        if self.model.kernel.is_some() || !self.model.operations.is_empty() {
            return Err(THREADS_OR_KERNEL.to_owned().into());
        }
        let path = folder.join(words.word("the kernel's path")?.trim_matches('"').replace('\\', "/"));
        let (mut cores, mut notifies, mut entry_point) = (None, 0, None);
        while let Some(option) = words.option(&["cores", "notifies", "entry"])? {
            match option {
                "cores" => cores = Some(grid(&mut words)?),
                "notifies" => notifies = words.integer("the number of notifies")?,
                _ => entry_point = Some(words.word("the entry point's name")?.to_owned()),
            }
        }
        let grid = cores.ok_or_else(|| Mistake::of_form("`cores X` is missing".to_owned()))?;
        self.model.declarations.allow_cores(grid.cores(), notifies)?;
        let source = Source::read(&path).map_err(|unreadable| Error::from(unreadable).to_string())?;
        self.model.kernel = Some(KernelDecl { path, source, grid, notifies, entry_point, constants: Vec::new() });
        Ok(())
    }

    fn buffer(&mut self, mut words: Words) -> Parsed<()> {
        let name = words.name("the buffer's name")?;
        let element_type = ElementType::from_name(words.word("the element type")?)?;
        let mut buffer = BufferDecl::new(name, element_type, words.integer("the number of elements")?)?;
        while let Some(option) = words.option(&["private", "="])? {
            match option {
                "private" => buffer.private_to = Some(self.thread_named(words.word("the owning thread")?)?),
                _ => {
                    buffer.initialise(values(&mut words, element_type, buffer.len)?.values);
                    words.finish()?;
                }
            }
        }
        self.model.declarations.add_buffer(buffer)?;
        Ok(())
    }

    fn counter(&mut self, mut words: Words) -> Parsed<()> {
        if self.model.kernel.is_some() {
            return Err("counters are for threads; a kernel has notifies and `core_barrier()`".to_owned().into());
        }
        let name = words.name("the counter's name")?;
        let initial = words.option(&["="])?.map(|_| words.amount("the initial value")).transpose()?;
        self.model.declarations.add_counter(CounterDecl::new(name, initial.unwrap_or(0)))?;
        words.finish()
    }

    fn expect(&mut self, mut words: Words, origin: Origin) -> Parsed<()> {
        let region = self.region(&mut words, "the range")?;
        words.exactly("=")?;
        let Given { values, written_as } = values(&mut words, self.element_type(region), region.len)?;
        let tolerance = words.option(&["within"])?.map(|_| tolerance(&mut words)).transpose()?;
        if region.len > 0 {
            self.model.expectations.push(Expectation { region, values, origin, tolerance, written_as });
        }
        words.finish()
    }

    fn operation(&mut self, keyword: Keyword, mut words: Words, origin: Origin) -> Parsed<()> {
        let last =
            self.threads_passed.checked_sub(1).ok_or("an operation needs a `thread` line above it".to_owned())?;
        let thread = ThreadIdx::from(last);
        let action = match keyword {
            Keyword::Fill => {
                let dst = self.region(&mut words, "the range")?;
                let (bits, _) = element(words.word("the number")?, self.element_type(dst))?;
                Action::Fill { dst, bits }
            }
            Keyword::Copy => {
                let (dst, src) = (self.region(&mut words, "the destination")?, self.region(&mut words, "the source")?);
                if words.next_if(|word| word.eq_ignore_ascii_case("async")).is_some() {
                    let counter = self.counter_named(&mut words)?;
                    self.async_copy(thread, dst, src, counter, origin)?;
                    return words.finish();
                }
                Action::Copy { dst, src }
            }
            Keyword::Reduce => Action::Reduce {
                operator: Operator::from_name(words.word("the operator")?)?,
                dst: self.region(&mut words, "the destination")?,
                src: self.region(&mut words, "the source")?,
            },
            Keyword::Record => Action::Record(NotifyId {
                owner: self.thread_named(words.word("the thread")?)?,
                index: words.integer("the notify's index")?,
            }),
            Keyword::Wait => {
                let mut operands = words.clone();
                let index =
                    words.integer("the notify's index").map_err(|mistake| match self.counter_named(&mut operands) {
                        Ok(_) => "`wait` is for a notify; for a counter it is `await` or `take`".to_owned().into(),
                        Err(_) => mistake,
                    })?;
                let notify = NotifyId { owner: thread, index };
                let timeout = words.option(&["timeout"])?.map(|_| words.integer("the timeout in milliseconds"));
                Action::Wait { notify, timeout_ms: timeout.transpose()?.unwrap_or(0) }
            }
            Keyword::Barrier => self.barrier(&mut words)?,
            Keyword::Add => self.count(Verb::Add, &[], &mut words)?,
            Keyword::Set => self.count(Verb::Set, &[], &mut words)?,
            Keyword::Await => self.count(Verb::AwaitAtLeast, &["exactly", "timeout"], &mut words)?,
            Keyword::Take => self.count(Verb::Take, &["timeout"], &mut words)?,
            Keyword::Delay => Action::Delay { ms: words.integer("the delay in milliseconds")? },
            _ => unreachable!("the caller passes only operations"),
        };
        match self.stand_in_if_empty(&action)? {
            Some(stand_in) => drop(self.model.declarations.admit(thread, stand_in, origin)?),
            None => drop(self.model.push(thread, action, origin)?),
        }
        words.finish()
    }

    fn count(&self, verb: Verb, options: &[&'static str], words: &mut Words) -> Parsed<Action> {
        let counter = self.counter_named(words)?;
        let mut operands = words.clone();
        let amount = words.amount("the number").map_err(|mistake| {
            let option = operands.next_if(|word| options.iter().any(|option| option.eq_ignore_ascii_case(word)));
            option.map_or(mistake, |option| Mistake::of_form(format!("the number comes before `{option}`")))
        })?;
        let mut op = CounterOp::new(verb, counter, amount);
        while let Some(option) = if options.is_empty() { None } else { words.option(options)? } {
            match option {
                "exactly" => op.verb = Verb::AwaitExactly,
                _ => op.timeout_ms = words.integer("the timeout in milliseconds")?,
            }
        }
        Ok(Action::Count(op))
    }

    /// An empty copy still adds to its counter, so that a loop's last trip needs no count of its own.
    fn async_copy(
        &mut self,
        thread: ThreadIdx,
        dst: Region,
        src: Region,
        counter: CounterIdx,
        origin: Origin,
    ) -> Result<(), String> {
        let Some(stand_in) = self.stand_in_if_empty(&Action::Copy { dst, src })? else {
            return self.model.push_async(thread, [dst, src], counter, origin);
        };
        self.model.declarations.admit(thread, stand_in, origin)?;
        self.model.push_async(thread, [Region { len: 1, ..dst }; 2], counter, origin)
    }

    fn counter_named(&self, words: &mut Words) -> Parsed<CounterIdx> {
        Ok(self.model.declarations.counter_named(words.word("the counter")?)?)
    }

    /// An action on empty ranges is left out, but its types and owners must still be right. The same action on
    /// the first element of each buffer shows that.
    fn stand_in_if_empty(&self, action: &Action) -> Result<Option<Action>, String> {
        let first = |region: Region| Region { start: 0, len: 1, ..region };
        match *action {
            Action::Fill { dst, bits } if dst.len == 0 => Ok(Some(Action::Fill { dst: first(dst), bits })),
            Action::Copy { dst, src } | Action::Reduce { dst, src, .. } if dst.len == 0 || src.len == 0 => {
                if dst.len != src.len {
                    let len = counted(dst.len, "element");
                    return Err(format!(
                        "the lengths differ: the destination has {len} and the source has {}",
                        src.len
                    ));
                }
                Ok(Some(Action::Copy { dst: first(dst), src: first(src) }))
            }
            _ => Ok(None),
        }
    }

    fn barrier(&mut self, words: &mut Words) -> Parsed<Action> {
        let (name, elements) = words.range("the buffer")?;
        if elements.is_some() {
            return Err(Mistake::of_form(format!("a barrier hands over a whole buffer; write `{name}`")));
        }
        let data = self.model.declarations.buffer_named(name)?;
        let (mut members, mut engine, mut name) = (None, CoreEngine::default(), None);
        while let Some(option) = words.option(&["cores", "engine", "name"])? {
            match option {
                "cores" => members = Some(self.members(words)?),
                "engine" => engine = CoreEngine::from_name(words.word("the engine")?)?,
                _ => name = Some(Arc::new(words.name("the barrier's name")?.to_owned())),
            }
        }
        Ok(Action::Barrier(Meeting { group: self.model.declarations.group(members)?, data, engine, name }))
    }

    /// The list ends at the next option, unless a thread that is not yet in it has that name.
    fn members(&self, words: &mut Words) -> Parsed<Vec<ThreadIdx>> {
        let mut members = vec![self.thread_named(words.word("the list of cores")?)?];
        while let Some(word) = words.peek() {
            let is_option = ["engine", "name", "cores"].iter().any(|option| option.eq_ignore_ascii_case(word));
            if is_option && self.model.declarations.find_thread(word).is_none_or(|thread| members.contains(&thread)) {
                break;
            }
            members.push(self.thread_named(word)?);
            words.next();
        }
        Ok(members)
    }

    fn thread_named(&self, name: &str) -> Result<ThreadIdx, String> {
        let declarations = &self.model.declarations;
        declarations
            .find_thread(name)
            .ok_or_else(|| unknown("thread", name, declarations.threads.iter().map(|thread| &*thread.name)))
    }

    fn element_type(&self, region: Region) -> ElementType {
        self.model.declarations.buffers[region.buffer].element_type
    }

    /// The region may be empty, and then must not reach the model.
    fn region(&self, words: &mut Words, what: &str) -> Parsed<Region> {
        let (name, elements) = words.range(what)?;
        let (declarations, buffer) = (&self.model.declarations, self.model.declarations.buffer_named(name)?);
        match elements.unwrap_or(0..declarations.buffers[buffer].len.into()) {
            Range { start, end } if start == end => Ok(Region { buffer, start: 0, len: 0 }),
            Range { start, end } if start > end => {
                Err(format!("the range `{name}[{start}..{end}]` ends before it starts").into())
            }
            elements => Ok(declarations.region(buffer, elements)?),
        }
    }
}

/// Reads `X [Y [Z]]`.
fn grid(words: &mut Words) -> Parsed<Grid> {
    let starts_a_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    let mut sides = [1; 3];
    for (side, axis) in sides.iter_mut().zip(["x", "y", "z"]) {
        *side = words.integer(&format!("the number of cores along {axis}"))?;
        if *side == 0 {
            return Err(format!("a kernel has at least 1 core, but its grid has 0 along {axis}").into());
        }
        if !words.peek().is_some_and(starts_a_number) {
            return Ok(Grid::new(sides)?);
        }
    }
    Err(Mistake::of_form("a grid has at most three sides".to_owned()))
}
