//! Runs transfers on symbols instead of numbers, to tell which inputs an element is made of.
//!
//! A transfer treats all elements of its range alike, so a buffer is kept as pieces. Each element of a piece
//! is the same expression as its first, with every index moved along by as much.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;

use crate::ir::{Action, BufferIdx, Model, OpId, PerBuffer, Region};

/// An expression at an index. Two are equal exactly if they combine the same inputs in the same association.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value {
    expression: usize,
    index: i64,
}

impl Value {
    /// The value that lies so many elements further along the piece.
    pub(crate) fn moved(self, by: i64) -> Self {
        Self { index: self.index + by, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Expression {
    Initial(BufferIdx),
    Filled,
    /// `left` at the index, and `right` at the index plus `shift`.
    Sum {
        left: usize,
        right: usize,
        shift: i64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    /// What an element held at the start.
    Initial {
        buffer: BufferIdx,
        index: u32,
    },
    Filled,
}

#[derive(Clone)]
pub(crate) struct Piece {
    pub elements: Range<u32>,
    /// Of its first element.
    pub value: Value,
    pub writer: Option<OpId>,
    /// The last `reduce` in its history.
    pub adder: Option<OpId>,
}

impl Piece {
    fn within(&self, range: &Range<u32>) -> Self {
        let elements = self.elements.start.max(range.start)..self.elements.end.min(range.end);
        Self { value: self.value.moved((elements.start - self.elements.start).into()), elements, ..*self }
    }
}

/// More pieces were to be followed than the caller allowed.
pub(crate) struct Exhausted;

pub(crate) struct Provenance<'a> {
    model: &'a Model,
    /// By their start. They cover the buffer.
    pieces: PerBuffer<BTreeMap<u32, Piece>>,
    /// Each comes after its operands.
    expressions: Vec<Expression>,
    known: HashMap<Expression, usize>,
    /// How many more pieces may be followed, beyond one for each transfer.
    allowance: &'a mut u64,
}

impl<'a> Provenance<'a> {
    pub(crate) fn new(model: &'a Model, allowance: &'a mut u64) -> Self {
        let mut provenance =
            Self { model, pieces: PerBuffer::new(), expressions: Vec::new(), known: HashMap::default(), allowance };
        for (index, buffer) in model.declarations.buffers.iter_enumerated() {
            let whole = Piece {
                elements: 0..buffer.len,
                value: provenance.value(Expression::Initial(index), 0),
                writer: None,
                adder: None,
            };
            // No piece has both elements with an initial value and elements without.
            let Range { start, end } = buffer.initialised();
            let parts = [0..start, start..end, end..buffer.len].into_iter().filter(|part| !part.is_empty());
            provenance.pieces.push(parts.map(|part| (part.start, whole.within(&part))).collect());
        }
        provenance
    }

    fn value(&mut self, expression: Expression, index: i64) -> Value {
        let expression = *self.known.entry(expression).or_insert_with(|| {
            self.expressions.push(expression);
            self.expressions.len() - 1
        });
        Value { expression, index }
    }

    /// Floats commute, though they do not associate.
    fn sum(&mut self, a: Value, b: Value) -> Value {
        let (left, right) = (a.min(b), a.max(b));
        self.value(
            Expression::Sum { left: left.expression, right: right.expression, shift: right.index - left.index },
            left.index,
        )
    }

    fn spend(&mut self, pieces: usize) -> Result<(), Exhausted> {
        *self.allowance = self.allowance.checked_sub(pieces as u64).ok_or(Exhausted)?;
        Ok(())
    }

    /// What a region holds now, in order.
    pub(crate) fn pieces(&self, region: Region) -> impl Iterator<Item = Piece> {
        let pieces = &self.pieces[region.buffer];
        let first = pieces.range(..=region.start).next_back().map_or(0, |(&start, _)| start);
        pieces.range(first..region.range().end).map(move |(_, piece)| piece.within(&region.range()))
    }

    /// The stretches in which neither of two equally long regions changes its piece: the offsets of each, and
    /// the values there.
    pub(crate) fn pairs(&self, a: Region, b: Region) -> impl Iterator<Item = (Range<u32>, Value, Value)> {
        self.pieces(a).flat_map(move |outer| {
            let (offset, len) = (outer.elements.start - a.start, outer.elements.len() as u32);
            self.pieces(Region { start: b.start + offset, len, ..b }).map(move |inner| {
                let offsets = inner.elements.start - b.start..inner.elements.end - b.start;
                (offsets.clone(), outer.value.moved((offsets.start - offset).into()), inner.value)
            })
        })
    }

    pub(crate) fn run(&mut self, at: OpId) -> Result<(), Exhausted> {
        let action = self.model[at].action();
        let Some(dst) = action.written() else { return Ok(()) };
        if let Some((value, adder)) = self.run_on_one_piece(at, action) {
            overwrite(&mut self.pieces[dst.buffer], Piece { elements: dst.range(), value, writer: Some(at), adder });
            return Ok(());
        }
        let values: Vec<_> = match *action {
            Action::Fill { .. } => vec![(0..dst.len, self.value(Expression::Filled, 0), None)],
            Action::Copy { src, .. } => {
                let offsets = |piece: &Piece| piece.elements.start - src.start..piece.elements.end - src.start;
                self.pieces(src).map(|piece| (offsets(&piece), piece.value, piece.adder)).collect()
            }
            Action::Reduce { src, .. } => {
                let pairs: Vec<_> = self.pairs(dst, src).collect();
                pairs.into_iter().map(|(offsets, a, b)| (offsets, self.sum(a, b), Some(at))).collect()
            }
            Action::Read { .. }
            | Action::Tensor(_)
            | Action::Record(_)
            | Action::Wait { .. }
            | Action::Barrier(_)
            | Action::Count(_)
            | Action::Start { .. }
            | Action::Delay { .. }
            | Action::Release(_)
            | Action::Acquire(_) => return Ok(()),
        };
        self.spend(values.len() - 1)?;
        for (offsets, value, adder) in values {
            let elements = dst.start + offsets.start..dst.start + offsets.end;
            overwrite(&mut self.pieces[dst.buffer], Piece { elements, value, writer: Some(at), adder });
        }
        Ok(())
    }

    /// Fast path: the result and its adder, if each operand is the start of one piece.
    fn run_on_one_piece(&mut self, at: OpId, action: &Action) -> Option<(Value, Option<OpId>)> {
        let piece = |region: Region| {
            self.pieces[region.buffer].get(&region.start).filter(|piece| piece.elements.end >= region.range().end)
        };
        if let Action::Copy { src, .. } = *action {
            return piece(src).map(|piece| (piece.value, piece.adder));
        }
        let Action::Reduce { dst, src, .. } = *action else { return None };
        let (a, b) = (piece(dst)?.value, piece(src)?.value);
        Some((self.sum(a, b), Some(at)))
    }

    /// How often each term occurs in a value.
    pub(crate) fn terms(&mut self, value: Value) -> Result<BTreeMap<Term, u64>, Exhausted> {
        // A sum comes after its operands, so each is opened once, with its full count.
        let mut open = BTreeMap::from([(value, 1u64)]);
        let mut terms = BTreeMap::new();
        while let Some((Value { expression, index }, count)) = open.pop_last() {
            self.spend(1)?;
            let add = |total: &mut u64| *total = total.saturating_add(count);
            match self.expressions[expression] {
                Expression::Initial(buffer) => {
                    add(terms.entry(Term::Initial { buffer, index: index as u32 }).or_default())
                }
                Expression::Filled => add(terms.entry(Term::Filled).or_default()),
                Expression::Sum { left, right, shift } => {
                    add(open.entry(Value { expression: left, index }).or_default());
                    add(open.entry(Value { expression: right, index: index + shift }).or_default());
                }
            }
        }
        Ok(terms)
    }
}

fn overwrite(pieces: &mut BTreeMap<u32, Piece>, new: Piece) {
    let Range { start, end } = new.elements;
    if let Some(same) = pieces.get_mut(&start).filter(|old| old.elements == new.elements) {
        return *same = new;
    }
    while let Some(old) =
        pieces.range(..end).next_back().map(|(_, old)| old.clone()).filter(|old| old.elements.end > start)
    {
        pieces.remove(&old.elements.start);
        let rests = [old.elements.start..start, end..old.elements.end].into_iter().filter(|rest| !rest.is_empty());
        pieces.extend(rests.map(|rest| (rest.start, old.within(&rest))));
    }
    pieces.insert(start, new);
}
