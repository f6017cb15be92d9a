//! Moves one variable to or from the state binding, a word at a time.

use naga::{
    ArraySize, BinaryOperator, Expression, GlobalVariable, Handle, Scalar, ScalarKind, Statement, Type, TypeInner,
    UniqueArena,
};

use super::writer::{Expr, Writer, add_type, declare};

/// A lane's array of more words is walked in a loop.
const UNROLLED_WORDS: u64 = 32;

/// The scalar types that a bitcast may have to name.
pub(super) struct WordTypes(Vec<(Scalar, Handle<Type>)>);

impl WordTypes {
    pub(super) fn new(types: &mut UniqueArena<Type>) -> Self {
        // Those that turn out unused are compacted away before wgpu sees them.
        let scalars = [Scalar::U32, Scalar::I32, Scalar::F32, Scalar::U64, Scalar::I64, Scalar::F64];
        Self(scalars.map(|scalar| (scalar, add_type(types, TypeInner::Scalar(scalar)))).into())
    }

    pub(super) fn of(&self, scalar: Scalar) -> Handle<Type> {
        self.0.iter().find(|(known, _)| *known == scalar).unwrap_or(&self.0[0]).1
    }
}

/// The members of a composite: how many, and the type of each.
fn members(types: &UniqueArena<Type>, inner: &TypeInner) -> Vec<(u32, TypeInner)> {
    match *inner {
        TypeInner::Vector { size, scalar } => vec![(size.into(), TypeInner::Scalar(scalar))],
        TypeInner::Matrix { columns, rows, scalar } => vec![(columns.into(), TypeInner::Vector { size: rows, scalar })],
        TypeInner::Array { base, size: ArraySize::Constant(len), .. } => vec![(len.get(), types[base].inner.clone())],
        TypeInner::Struct { ref members, .. } => {
            members.iter().map(|member| (1, types[member.ty].inner.clone())).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) fn words(types: &UniqueArena<Type>, inner: &TypeInner) -> u64 {
    match inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => scalar.width.div_ceil(4).into(),
        _ => members(types, inner).iter().map(|(count, member)| u64::from(*count) * words(types, member)).sum(),
    }
}

/// Who saves a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SavedBy {
    /// Each lane its own. The lanes' words are interleaved, so that the accesses coalesce.
    EachLane,
    /// A value that is the same in all lanes is saved once, and each lane restores it.
    OneLane,
    /// The lanes share out the elements of arrays, and lane 0 does the rest.
    Workgroup,
    /// The lane that has come to this part of a variable that is saved once.
    ThisLane,
}

pub(super) struct Spill<'a> {
    pub types: &'a UniqueArena<Type>,
    pub word_types: &'a WordTypes,
    pub state: Handle<GlobalVariable>,
    pub lane: Expr,
    pub lanes: u32,
    /// When saving: whether this lane saves the values that are the same in all.
    pub saves: Option<Expr>,
}

impl Spill<'_> {
    /// Moves what `pointer` points at to or from the words at `address`.
    pub(super) fn transfer(
        &self,
        writer: &mut Writer,
        pointer: Expr,
        inner: &TypeInner,
        address: Expr,
        saved_by: SavedBy,
    ) {
        let stride = if saved_by == SavedBy::EachLane { self.lanes } else { 1 };
        if let Some(speaks) = self.saves.filter(|_| saved_by == SavedBy::OneLane) {
            return writer.when(speaks, |writer| self.transfer(writer, pointer, inner, address, SavedBy::ThisLane));
        }
        match *inner {
            TypeInner::Array { base, size: ArraySize::Constant(len), .. }
                if saved_by == SavedBy::Workgroup || words(self.types, inner) > UNROLLED_WORDS =>
            {
                let (element, shared) = (&self.types[base].inner, saved_by == SavedBy::Workgroup);
                let counter = declare(writer.function, "element", self.word_types.of(Scalar::U32));
                let first = if shared { self.lane } else { writer.number(0) };
                writer.set(counter, first);
                writer.repeat(|writer| {
                    let index = writer.get(counter);
                    let is_done = writer.with_number(BinaryOperator::GreaterEqual, index, len.get());
                    writer.break_when(is_done);
                    let offset = writer.with_number(
                        BinaryOperator::Multiply,
                        index,
                        (words(self.types, element) as u32).wrapping_mul(stride),
                    );
                    let address = writer.binary(BinaryOperator::Add, address, offset);
                    let pointer = writer.emit(Expression::Access { base: pointer, index });
                    self.transfer(writer, pointer, element, address, if shared { SavedBy::ThisLane } else { saved_by });
                    let next = writer.with_number(BinaryOperator::Add, index, if shared { self.lanes } else { 1 });
                    writer.set(counter, next);
                });
            }
            TypeInner::Scalar(_) | TypeInner::Atomic(_) | TypeInner::Vector { .. } | TypeInner::Matrix { .. }
                if saved_by == SavedBy::Workgroup =>
            {
                self.in_first_lane(writer, pointer, inner, address)
            }
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => {
                self.scalar(writer, pointer, scalar, address, stride)
            }
            _ => {
                let (mut index, mut offset) = (0, 0u32);
                for (count, member) in members(self.types, inner) {
                    for _ in 0..count {
                        let address = writer.with_number(BinaryOperator::Add, address, offset.wrapping_mul(stride));
                        let pointer = writer.emit(Expression::AccessIndex { base: pointer, index });
                        self.transfer(writer, pointer, &member, address, saved_by);
                        (index, offset) = (index + 1, offset.wrapping_add(words(self.types, &member) as u32));
                    }
                }
            }
        }
    }

    /// The words that `transfer` would save, in its order.
    pub(super) fn words_at(&self, writer: &mut Writer, pointer: Expr, inner: &TypeInner) -> Vec<Expr> {
        if let &TypeInner::Scalar(scalar) = inner {
            let value = writer.emit(Expression::Load { pointer });
            return self.encode(writer, value, scalar);
        }
        let members = members(self.types, inner);
        let each = members.iter().flat_map(|(count, member)| std::iter::repeat_n(member, *count as usize));
        let words_of = |(index, member)| {
            let pointer = writer.emit(Expression::AccessIndex { base: pointer, index });
            self.words_at(writer, pointer, member)
        };
        (0..).zip(each).flat_map(words_of).collect()
    }

    fn in_first_lane(&self, writer: &mut Writer, pointer: Expr, inner: &TypeInner, address: Expr) {
        let is_first = writer.with_number(BinaryOperator::Equal, self.lane, 0);
        writer.when(is_first, |writer| self.transfer(writer, pointer, inner, address, SavedBy::ThisLane));
    }

    fn scalar(&self, writer: &mut Writer, pointer: Expr, scalar: Scalar, address: Expr, stride: u32) {
        let slot = |word: u32| {
            let (base, index) = (
                writer.emit(Expression::GlobalVariable(self.state)),
                writer.with_number(BinaryOperator::Add, address, word * stride),
            );
            writer.emit(Expression::Access { base, index })
        };
        let slots: Vec<_> = (0..scalar.width.div_ceil(4).into()).map(slot).collect();
        if self.saves.is_some() {
            let value = writer.emit(Expression::Load { pointer });
            for (pointer, value) in slots.into_iter().zip(self.encode(writer, value, scalar)) {
                writer.push(Statement::Store { pointer, value });
            }
        } else {
            let words = slots.into_iter().map(|pointer| writer.emit(Expression::Load { pointer })).collect();
            let value = self.decode(writer, words, scalar);
            writer.push(Statement::Store { pointer, value });
        }
    }

    fn bitcast(&self, writer: &mut Writer, expr: Expr, from: Scalar, to: Scalar) -> Expr {
        if from == to { expr } else { writer.emit(Expression::Bitcast { expr, ty: self.word_types.of(to) }) }
    }

    fn encode(&self, writer: &mut Writer, value: Expr, scalar: Scalar) -> Vec<Expr> {
        let (wide, unsigned) = widened(scalar);
        let value = convert(writer, value, scalar, wide);
        let bits = self.bitcast(writer, value, wide, unsigned);
        let high = (unsigned == Scalar::U64).then(|| writer.with_number(BinaryOperator::ShiftRight, bits, 32));
        [bits].into_iter().chain(high).map(|word| convert(writer, word, unsigned, Scalar::U32)).collect()
    }

    fn decode(&self, writer: &mut Writer, words: Vec<Expr>, scalar: Scalar) -> Expr {
        let (wide, unsigned) = widened(scalar);
        let mut bits = convert(writer, words[0], Scalar::U32, unsigned);
        if let Some(&high) = words.get(1) {
            let high = convert(writer, high, Scalar::U32, unsigned);
            let high = writer.with_number(BinaryOperator::ShiftLeft, high, 32);
            bits = writer.binary(BinaryOperator::InclusiveOr, bits, high);
        }
        let value = self.bitcast(writer, bits, unsigned, wide);
        convert(writer, value, wide, scalar)
    }
}

/// The type of one or two words that holds every value of `scalar`, and the unsigned one of its width.
fn widened(scalar: Scalar) -> (Scalar, Scalar) {
    let unsigned = Scalar { kind: ScalarKind::Uint, width: scalar.width.max(4) };
    (if scalar.kind == ScalarKind::Bool { unsigned } else { Scalar { kind: scalar.kind, ..unsigned } }, unsigned)
}

fn convert(writer: &mut Writer, expr: Expr, from: Scalar, target: Scalar) -> Expr {
    if from == target { expr } else { writer.emit(Expression::As { expr, target }) }
}
