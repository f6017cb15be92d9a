//! The loads, stores and indexings that a statement makes itself.

use naga::valid::FunctionInfo;
use naga::{Expression, Function, GlobalVariable, Handle, Module, Span, Statement, Type, TypeInner};

use super::cells::fixed_length;
use crate::wgsl::layout::{ATOMIC, WRITES};
use crate::wgsl::link::Linked;
use crate::wgsl::operands::root_of;
use crate::wgsl::rewrite::writer::Expr;

/// What an access does, where that can conflict with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Read,
    Write,
    /// A read-modify-write of an atomic.
    Update,
    /// An `atomicStore`.
    Store,
}

impl Use {
    pub(crate) fn is_atomic(self) -> bool {
        matches!(self, Self::Update | Self::Store)
    }

    /// Whether it replaces the value, whatever that was.
    pub(crate) fn overwrites(self) -> bool {
        matches!(self, Self::Write | Self::Store)
    }

    pub(super) fn bits(self) -> u32 {
        u32::from(self.overwrites()) * WRITES + u32::from(self.is_atomic()) * ATOMIC
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Effect {
    Conflicts(Use),
    /// It is in no race, but its indices must be in range.
    IndexesOnly,
    /// A cooperative matrix's load or store, whose cells are the driver's secret.
    Opaque,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    /// A pointer, or an element of a value.
    pub target: Expr,
    pub effect: Effect,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub(super) enum Index {
    Fixed(u32),
    Computed { value: Expr, is_signed: bool },
}

#[derive(Clone, Copy)]
pub(super) enum Length {
    Fixed(u32),
    /// That of the runtime-sized array that this points at.
    Of(Expr),
}

/// One `[index]` or `.member` on the way to an access's target.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub result: Expr,
    /// The type of what is indexed, unless that is a part of a matrix.
    pub whole: Option<Handle<Type>>,
    pub index: Index,
    /// What the index must be below, unless naga has seen to that.
    pub length: Option<Length>,
}

/// A helper, or without one the entry point.
pub(super) type FunctionId = Option<Handle<Function>>;

/// A function as it was before it was instrumented.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
}

impl<'a> Code<'a> {
    pub(super) fn of(linked: &'a Linked, id: FunctionId) -> Self {
        let Linked { module, info, .. } = linked;
        match id {
            Some(helper) => Self { module, function: &module.functions[helper], info: &info[helper] },
            None => Self { module, function: linked.entry(), info: info.get_entry_point(0) },
        }
    }

    fn type_of(self, value: Expr) -> &'a TypeInner {
        self.info[value].ty.inner_with(&self.module.types)
    }

    fn is_pointer(self, value: Expr) -> bool {
        self.type_of(value).pointer_space().is_some()
    }

    /// `None` for a pointer into a vector or a matrix.
    pub(super) fn pointee(self, pointer: Expr) -> Option<Handle<Type>> {
        if let TypeInner::Pointer { base, .. } = *self.type_of(pointer) { Some(base) } else { None }
    }

    pub(super) fn is_a_component(self, pointer: Expr) -> bool {
        matches!(self.type_of(pointer), TypeInner::ValuePointer { size: None, .. })
    }

    fn is_atomic(self, pointer: Expr) -> bool {
        self.type_of(pointer).is_atomic_pointer(&self.module.types)
    }

    pub(super) fn loads_an_atomic(self) -> bool {
        let mut expressions = self.function.expressions.iter();
        expressions
            .any(|(_, expression)| matches!(*expression, Expression::Load { pointer } if self.is_atomic(pointer)))
    }

    pub(super) fn variable(self, access: Access) -> Option<Handle<GlobalVariable>> {
        match *root_of(&self.function.expressions, access.target) {
            Expression::GlobalVariable(global) => Some(global),
            _ => None,
        }
    }

    pub(super) fn accesses(self, statement: &Statement, span: Span) -> Vec<Access> {
        let one = |target, effect| vec![self.access(target, effect, span)];
        match *statement {
            Statement::Emit(ref range) => range.clone().filter_map(|value| self.of_expression(value)).collect(),
            Statement::Store { pointer, .. } => {
                one(pointer, Effect::Conflicts(if self.is_atomic(pointer) { Use::Store } else { Use::Write }))
            }
            Statement::Atomic { pointer, .. } => one(pointer, Effect::Conflicts(Use::Update)),
            // It has a barrier on either side.
            Statement::WorkGroupUniformLoad { pointer, .. } => one(pointer, Effect::IndexesOnly),
            Statement::CooperativeStore { ref data, .. } => one(data.pointer, Effect::Opaque),
            // naga lets only a lane's own variables be passed by pointer.
            Statement::Call { ref arguments, .. } => arguments
                .iter()
                .filter(|&&argument| self.is_pointer(argument))
                .flat_map(|&pointer| one(pointer, Effect::IndexesOnly))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn of_expression(self, value: Expr) -> Option<Access> {
        let (target, effect) = match self.function.expressions[value] {
            Expression::Load { pointer } if self.is_atomic(pointer) => (pointer, Effect::IndexesOnly),
            Expression::Load { pointer } => (pointer, Effect::Conflicts(Use::Read)),
            Expression::CooperativeLoad { ref data, .. } => (data.pointer, Effect::Opaque),
            Expression::Access { .. } if !self.is_pointer(value) => (value, Effect::IndexesOnly),
            _ => return None,
        };
        Some(self.access(target, effect, self.function.expressions.get_span(value)))
    }

    /// It points at the target where that is written out, and not where a `let` has named it.
    fn access(self, target: Expr, effect: Effect, span: Span) -> Access {
        let narrow = self.function.expressions.get_span(target);
        let spans = span.to_range().zip(narrow.to_range());
        let is_inside = spans.is_none_or(|(outer, inner)| outer.start <= inner.start && inner.end <= outer.end);
        Access { target, effect, span: if is_inside && narrow.is_defined() { narrow } else { span } }
    }

    /// From the variable to the target. An element of a value is one step, as each is an access of its own.
    pub(super) fn steps(self, target: Expr) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut result = target;
        while result == target || self.is_pointer(result) {
            let (base, index) = match self.function.expressions[result] {
                Expression::AccessIndex { base, index } => (base, Index::Fixed(index)),
                Expression::Access { base, index } => {
                    let is_signed = self.type_of(index).scalar_kind() == Some(naga::ScalarKind::Sint);
                    (base, Index::Computed { value: index, is_signed })
                }
                _ => break,
            };
            let is_open = |length: &Length| !matches!((index, length), (Index::Fixed(_), Length::Fixed(_)));
            steps.push(Step { result, whole: self.pointee(base), index, length: self.length(base).filter(is_open) });
            result = base;
        }
        steps.reverse();
        steps
    }

    fn length(self, base: Expr) -> Option<Length> {
        match *self.pointee(base).map_or(self.type_of(base), |ty| &self.module.types[ty].inner) {
            TypeInner::Array { size, .. } => {
                Some(fixed_length(self.module, size).map_or(Length::Of(base), Length::Fixed))
            }
            TypeInner::Vector { size, .. }
            | TypeInner::ValuePointer { size: Some(size), .. }
            | TypeInner::Matrix { columns: size, .. } => Some(Length::Fixed(size as u32)),
            _ => None,
        }
    }
}
