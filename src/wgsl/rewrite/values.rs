//! Makes the user's expressions available in whichever block needs them.
//!
//! In its own block a value is itself. In another it is computed again if that is cheap and exact, as a
//! pointer always is; otherwise it travels in a variable.

use naga::{AddressSpace, Block, Expression, ScalarKind, Span, StorageAccess, TypeInner};

use super::flatten::Flattener;
use super::writer::{Expr, Local, Writer, declare, is_reference, type_handle};
use crate::wgsl::link::place;
use crate::wgsl::operands::{is_constant, of_expression, read_by_expression};

/// An instance of a function, and one of its expressions.
pub(super) type Value = (usize, Expr);

/// The most expressions that are computed again to avoid saving one.
const CHEAP: usize = 24;

impl<'a> Flattener<'a> {
    fn original(&self, (instance, expression): Value) -> &'a Expression {
        &self.instances[instance].function.expressions[expression]
    }

    fn type_of(&self, (instance, expression): Value) -> &'a TypeInner {
        self.instances[instance].info[expression].ty.inner_with(&self.linked.module.types)
    }

    fn span_of(&self, (instance, expression): Value) -> Span {
        self.instances[instance].function.expressions.get_span(expression)
    }

    fn imports(&mut self) -> Writer<'_> {
        Writer { function: self.function, block: &mut self.blocks[self.current].imports }
    }

    fn with_new_operands(&mut self, value: Value) -> Expression {
        let mut copy = self.original(value).clone();
        for operand in of_expression(&mut copy) {
            *operand = self.value((value.0, *operand));
        }
        copy
    }

    /// Evaluates an expression where the user's code does.
    pub(super) fn define(&mut self, out: &mut Block, value: Value) {
        let definition = self.member_at_its_source(value).unwrap_or_else(|| {
            let copy = self.with_new_operands(value);
            (self.current, Writer { function: self.function, block: out }.emit(copy))
        });
        self.definitions.insert(value, definition);
    }

    /// Takes a member of a struct or an array in the block that has the whole, so that only the member travels.
    fn member_at_its_source(&mut self, value: Value) -> Option<(usize, Expr)> {
        let &Expression::AccessIndex { base, index } = self.original(value) else { return None };
        let whole = self.as_passed((value.0, base));
        let &(block, base) = self.definitions.get(&whole)?;
        let has_members = matches!(self.type_of(whole), TypeInner::Struct { .. } | TypeInner::Array { .. });
        if block == self.current || !has_members || self.is_computed_again(whole) {
            return None;
        }
        let mut exports = Writer { function: self.function, block: &mut self.blocks[block].exports };
        let member = self.members.entry((base, index));
        Some((block, *member.or_insert_with(|| exports.emit(Expression::AccessIndex { base, index }))))
    }

    /// For an argument of an inlined function, what the caller passed.
    fn as_passed(&self, value: Value) -> Value {
        match *self.original(value) {
            Expression::FunctionArgument(index) if value.0 != 0 => {
                self.as_passed(self.instances[value.0].arguments[index as usize])
            }
            _ => value,
        }
    }

    /// The expression for a statement's result.
    pub(super) fn define_result(&mut self, value: Value) -> Expr {
        let handle = self.function.expressions.append(self.original(value).clone(), self.span_of(value));
        self.definitions.insert(value, (self.current, handle));
        handle
    }

    /// The value as the current block may use it.
    pub(super) fn value(&mut self, value: Value) -> Expr {
        let definition = self.definitions.get(&value).copied();
        if let Some((_, handle)) = definition.filter(|&(block, _)| block == self.current) {
            return handle;
        }
        if let Some(&handle) = self.imported.get(&value) {
            return handle;
        }
        let instance = &self.instances[value.0];
        let handle = match (self.original(value), definition) {
            (&Expression::FunctionArgument(index), _) if value.0 == 0 => self.entry_arguments[index as usize],
            (&Expression::FunctionArgument(index), _) => self.argument(instance.arguments[index as usize]),
            (Expression::CallResult(function), None) => self.constants[function],
            (Expression::LocalVariable(local), _) => {
                let local = instance.locals[local.index()];
                self.imports().emit(Expression::LocalVariable(local))
            }
            (_, Some((block, handle))) if !self.is_computed_again(value) => self.carry(value, block, handle),
            _ => {
                let copy = self.with_new_operands(value);
                self.imports().emit(copy)
            }
        };
        self.imported.insert(value, handle);
        handle
    }

    /// A constant argument goes through a variable that is never written. Otherwise a compiler would refuse,
    /// say, a division by it that the callee has guarded.
    fn argument(&mut self, value: Value) -> Expr {
        if !is_constant(&self.instances[value.0].function.expressions, value.1) {
            return self.value(value);
        }
        let (variable, init) = (self.variable_for(value), self.constant(value));
        self.function.local_variables[variable].init = Some(init);
        self.imports().get(variable)
    }

    fn variable_for(&mut self, (instance, expression): Value) -> Local {
        let span = self.span_of((instance, expression));
        let instance = &self.instances[instance];
        let ty = type_handle(self.types, &instance.info[expression].ty);
        // An error about what is saved shows this name.
        let unnamed =
            || place(&self.linked.source, span).map_or("value".to_owned(), |at| format!("value_in_line_{}", at.line()));
        declare(
            self.function,
            &instance.function.named_expressions.get(&expression).cloned().unwrap_or_else(unnamed),
            ty,
        )
    }

    fn constant(&mut self, value: Value) -> Expr {
        let mut copy = self.original(value).clone();
        for operand in of_expression(&mut copy) {
            *operand = self.constant((value.0, *operand));
        }
        self.imports().emit(copy)
    }

    fn is_computed_again(&self, value: Value) -> bool {
        is_reference(self.type_of(value)) || self.is_repeatable_throughout(value, &mut { CHEAP })
    }

    /// Whether the value is repeatable, and so is all that it is computed from, which are at most `budget`.
    fn is_repeatable_throughout(&self, value: Value, budget: &mut usize) -> bool {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        let value = self.as_passed(value);
        let mut operands = read_by_expression(self.original(value)).into_iter();
        self.is_repeatable(value) && operands.all(|operand| self.is_repeatable_throughout((value.0, operand), budget))
    }

    /// Whether the same operands give the same result in a later dispatch. Even a load from a uniform may not:
    /// an application can write its buffers between two submits.
    fn is_repeatable(&self, value: Value) -> bool {
        match self.original(value) {
            &Expression::Load { pointer } => self.linked.inputs_are_fixed && self.is_read_only((value.0, pointer)),
            Expression::CallResult(function) => self.constants.contains_key(function),
            // A compiler may fuse float arithmetic differently in two places.
            Expression::Unary { .. } | Expression::Binary { .. } | Expression::Math { .. } | Expression::As { .. } => {
                matches!(
                    self.type_of(value).scalar_kind(),
                    Some(ScalarKind::Sint | ScalarKind::Uint | ScalarKind::Bool)
                )
            }
            Expression::Compose { .. }
            | Expression::Access { .. }
            | Expression::AccessIndex { .. }
            | Expression::Splat { .. }
            | Expression::Swizzle { .. }
            | Expression::Select { .. }
            | Expression::Relational { .. }
            | Expression::Bitcast { .. }
            | Expression::ArrayLength(_) => true,
            other => other.needs_pre_emit(),
        }
    }

    fn is_read_only(&self, pointer: Value) -> bool {
        match self.type_of(pointer).pointer_space() {
            Some(AddressSpace::Storage { access }) => access == StorageAccess::LOAD,
            space => space == Some(AddressSpace::Uniform),
        }
    }

    /// Has `block` put `handle` in a variable, and reads that.
    fn carry(&mut self, value: Value, block: usize, handle: Expr) -> Expr {
        let carrier = self.carriers.get(&handle).copied().unwrap_or_else(|| {
            let carrier = self.variable_for(value);
            Writer { function: self.function, block: &mut self.blocks[block].exports }.set(carrier, handle);
            self.carriers.insert(handle, carrier);
            if !self.varying.has_value(self.instances[value.0].function, value.1) {
                self.uniform_locals.insert(carrier);
            }
            carrier
        });
        self.imports().get(carrier)
    }
}
