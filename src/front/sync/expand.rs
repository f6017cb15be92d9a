//! Walks the statements with their loops written out, their branches chosen and their expressions replaced.

use std::ops::Range;

use super::expression::{Scope, substitute};
use super::number::Number;
use super::outline::{Keyword, Keywords, Mistake, Outline, Statement};
use super::words::{Parsed, Words};
use crate::limits;
use crate::report::{Error, Result};
use crate::source::{LoopStart, Loops, Origin, Trip};
use crate::wording::{byte_size, unknown};

/// What a walk calls for each statement other than loops, conditions and constants.
pub(super) type Visit<'v> = dyn FnMut(Keyword, Words, Origin) -> Parsed<()> + 'v;

pub(super) struct Expander<'a> {
    outline: &'a Outline<'a>,
    overrides: &'a [(&'a str, Number)],
    scope: Scope,
    /// The names in `scope` in the order of their binding, and whether each is a loop's variable.
    bound: Vec<(String, bool)>,
    line: String,
    size: Size,
    /// The loops so far, in a walk that keeps them, and the trip that it is in.
    loops: Option<Loops>,
    trip: Trip,
}

/// How much there is once loops are written out.
#[derive(Clone, Copy, Default)]
struct Size {
    statements: u64,
    bytes: u64,
    operations: u64,
}

impl<'a> Expander<'a> {
    /// Refuses a file that would expand past a limit, without expanding it.
    pub(super) fn new(outline: &'a Outline<'a>, overrides: &'a [(&'a str, Number)]) -> Result<Self> {
        let mut expander = Self {
            outline,
            overrides,
            scope: Scope::default(),
            bound: Vec::new(),
            line: String::new(),
            size: Size::default(),
            loops: None,
            trip: Trip::OUTSIDE,
        };
        expander.measure(&outline.statements)?;
        let mut declared = Vec::new();
        constant_names(&outline.statements, &mut declared);
        if let Some((name, _)) = overrides.iter().find(|(name, _)| !declared.contains(name)) {
            let problem = unknown("constant", name, declared);
            return Err(Error::invalid(format!("cannot set a value in {}: {problem}", outline.source.name)));
        }
        Ok(expander)
    }

    /// Visits the statements whose keyword is `wanted`.
    pub(super) fn walk(&mut self, wanted: fn(Keyword) -> bool, visit: &mut Visit) -> Result<()> {
        self.unbind_to(0);
        self.walk_block(&self.outline.statements, Keywords::matching(wanted), visit)
    }

    /// As `walk`, with origins that name their trip of the loops that it returns.
    pub(super) fn walk_in_loops(&mut self, wanted: fn(Keyword) -> bool, visit: &mut Visit) -> Result<Loops> {
        self.loops = Some(Loops::default());
        self.walk(wanted, visit)?;
        Ok(self.loops.take().unwrap_or_default())
    }

    /// The constants outside all loops, after a walk.
    pub(super) fn constants(&self) -> Vec<(String, f64)> {
        self.bound.iter().map(|(name, _)| (name.clone(), self.scope[name].to_f64())).collect()
    }

    fn walk_block(&mut self, block: &[Statement], wanted: Keywords, visit: &mut Visit) -> Result<()> {
        for statement in block {
            if statement.keyword == Keyword::Const {
                self.define(statement)?;
            } else if statement.is_loop() && statement.holds.meets(wanted) {
                self.walk_loop(statement, wanted, visit)?;
            } else if statement.keyword == Keyword::If && statement.holds.meets(wanted.with(Keyword::Const)) {
                // The constants of a branch outlive it.
                let branch = self.branch(statement)?;
                self.walk_block(branch, wanted, visit)?;
            } else if wanted.has(statement.keyword) {
                let origin = Origin::text_in(statement.span.clone(), self.trip);
                self.read(statement, |words| visit(statement.keyword, words, origin))?;
            }
        }
        Ok(())
    }

    fn walk_loop(&mut self, statement: &Statement, wanted: Keywords, visit: &mut Visit) -> Result<()> {
        let (variable, trips) = self.header(statement)?;
        if trips.is_empty() {
            return Ok(());
        }
        // The limit on statements keeps the count of a loop that has a body within 32 bits.
        let (outer, count) = (self.trip, trips.end.abs_diff(trips.start) as u32);
        // A `repeat 1` has nothing to tell.
        let mut next = self.loops.as_mut().filter(|_| variable.is_some() || count > 1).map(|loops| {
            let (offset, makes_threads) = (statement.span.start, statement.holds.has(Keyword::Thread));
            loops.start(
                outer,
                LoopStart { offset, variable: variable.as_deref(), makes_threads, first: trips.start, count },
            )
        });
        self.each_trip(statement, variable, trips, |this| {
            this.trip = next.unwrap_or(outer);
            next = next.map(Trip::next);
            this.walk_block(&statement.body, wanted, visit)
        })?;
        self.trip = outer;
        Ok(())
    }

    fn branch<'s>(&mut self, statement: &'s Statement<'s>) -> Result<&'s [Statement<'s>]> {
        self.read(statement, |mut words| words.condition()).map(|condition| statement.branch(condition))
    }

    fn measure(&mut self, block: &[Statement]) -> Result<()> {
        for statement in block {
            let operations = super::statements::is_operation(statement.keyword).into();
            self.grow(statement, Size { statements: 1, bytes: statement.span.len() as u64, operations }, 1)?;
            if statement.keyword == Keyword::Const {
                self.define(statement)?;
            } else if statement.is_loop() {
                self.measure_loop(statement)?;
            } else if statement.keyword == Keyword::If {
                let branch = self.branch(statement)?;
                self.measure(branch)?;
            }
        }
        Ok(())
    }

    fn measure_loop(&mut self, statement: &Statement) -> Result<()> {
        let (variable, trips) = self.header(statement)?;
        if trips.is_empty() {
            return Ok(());
        }
        let count = trips.end.abs_diff(trips.start);
        let before = self.size;
        if variable.is_some() && statement.body.iter().any(Statement::is_block) {
            // The inner loops and branches may differ from trip to trip. Each trip has one statement at least.
            self.grow(statement, Size { statements: 1, ..Size::default() }, count)?;
            self.size = before;
            return self.each_trip(statement, variable, trips, |this| this.measure(&statement.body));
        }
        self.each_trip(statement, variable, trips.start..trips.start + 1, |this| this.measure(&statement.body))?;
        let trip = Size {
            statements: self.size.statements - before.statements,
            bytes: self.size.bytes - before.bytes,
            operations: self.size.operations - before.operations,
        };
        self.grow(statement, trip, count - 1)
    }

    fn grow(&mut self, statement: &Statement, by: Size, times: u64) -> Result<()> {
        let size = &mut self.size;
        size.statements = size.statements.saturating_add(by.statements.saturating_mul(times));
        size.bytes = size.bytes.saturating_add(by.bytes.saturating_mul(times));
        size.operations = size.operations.saturating_add(by.operations.saturating_mul(times));
        let limit = if size.operations > limits::OPERATIONS {
            format!("{} operations", limits::OPERATIONS)
        } else if size.statements > limits::STATEMENTS {
            format!("{} statements", limits::STATEMENTS)
        } else if size.bytes > limits::EXPANDED_BYTES {
            format!("{} of text", byte_size(limits::EXPANDED_BYTES))
        } else {
            return Ok(());
        };
        Err(self
            .refuse(statement, format!("with its loops written out, the program passes the limit of {limit}").into()))
    }

    fn read<T>(&mut self, statement: &Statement, parse: impl FnOnce(Words) -> Parsed<T>) -> Result<T> {
        let parsed = substitute(statement.rest, &self.scope, &mut self.line).map_err(Mistake::from);
        parsed.and_then(|()| parse(Words::new(&self.line))).map_err(|mistake| self.refuse(statement, mistake))
    }

    fn refuse(&self, statement: &Statement, mistake: Mistake) -> Error {
        let variables = self.bound.iter().filter(|(_, is_variable)| *is_variable);
        let bindings: Vec<_> = variables.map(|(name, _)| format!("{name} = {}", self.scope[name])).collect();
        self.outline.refuse(statement, mistake, &bindings.join(", "))
    }

    fn header(&mut self, statement: &Statement) -> Result<(Option<String>, Range<i64>)> {
        self.read(statement, |mut words| {
            if statement.keyword == Keyword::Repeat {
                let count: u64 = words.integer("the count")?;
                return words.finish().map(|()| (None, 0..count.try_into().unwrap_or(i64::MAX)));
            }
            let variable = words.identifier()?.to_owned();
            words.exactly("in")?;
            Ok((Some(variable), words.bounds()?))
        })
    }

    fn each_trip(
        &mut self,
        statement: &Statement,
        variable: Option<String>,
        trips: Range<i64>,
        mut body: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outside = self.bound.len();
        if let Some(name) = &variable {
            self.bind(statement, name.clone(), 0.into())?;
        }
        let inside = self.bound.len();
        for value in trips {
            if let Some(slot) = variable.as_ref().and_then(|name| self.scope.get_mut(name)) {
                *slot = value.into();
            }
            body(self)?;
            self.unbind_to(inside);
        }
        self.unbind_to(outside);
        Ok(())
    }

    fn define(&mut self, statement: &Statement) -> Result<()> {
        let (name, value) = self.read(statement, |mut words| {
            let name = words.identifier()?.to_owned();
            words.exactly("=")?;
            let value = words.number("the value")?;
            words.finish().map(|()| (name, value))
        })?;
        let set = self.overrides.iter().rfind(|(set, _)| *set == name);
        self.bind(statement, name, set.map_or(value, |(_, value)| value.clone()))
    }

    fn bind(&mut self, statement: &Statement, name: String, value: Number) -> Result<()> {
        if self.scope.contains_key(&name) {
            return Err(
                self.refuse(statement, format!("`{name}` is already a constant or a loop variable here").into())
            );
        }
        self.scope.insert(name.clone(), value);
        self.bound.push((name, statement.is_loop()));
        Ok(())
    }

    fn unbind_to(&mut self, len: usize) {
        for (name, _) in self.bound.drain(len..) {
            self.scope.remove(&name);
        }
    }
}

fn constant_names<'a>(block: &[Statement<'a>], names: &mut Vec<&'a str>) {
    for statement in block {
        if statement.keyword == Keyword::Const {
            names.extend(Words::new(statement.rest).next());
        }
        constant_names(&statement.body, names);
    }
}
