//! Makes the user's expressions available in whichever block needs them.
//!
//! In its own block a value is itself. In another it is computed again if that is cheap and exact, as a
//! pointer always is; otherwise it travels in a variable.

use naga::proc::TypeResolution;
use naga::{AddressSpace, Block, Expression, ScalarKind, Span, StorageAccess, Type, TypeInner};

use super::flatten::Flattener;
use super::writer::{Expr, Local, Writer, declare};
use crate::report::{Error, Result};
use crate::wgsl::operands::{of_expression, read_by_expression};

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

    pub(super) fn unsupported(&self, span: Span) -> Error {
        let message =
            "ray queries, cooperative matrices and debug printing work only in functions that do not synchronise";
        self.linked.refuse(span, message, "").with_help("move this into a helper function").into()
    }

    fn imports(&mut self) -> Writer<'_> {
        Writer { function: self.function, block: &mut self.blocks[self.current].imports }
    }

    fn with_new_operands(&mut self, value: Value) -> Result<Expression> {
        let mut copy = self.original(value).clone();
        for operand in of_expression(&mut copy).ok_or_else(|| self.unsupported(self.span_of(value)))? {
            *operand = self.value((value.0, *operand))?;
        }
        Ok(copy)
    }

    /// Evaluates an expression where the user's code does.
    pub(super) fn define(&mut self, out: &mut Block, value: Value) -> Result<()> {
        let copy = self.with_new_operands(value)?;
        let handle = Writer { function: self.function, block: out }.emit(copy);
        self.definitions.insert(value, (self.current, handle));
        Ok(())
    }

    /// The expression for a statement's result.
    pub(super) fn define_result(&mut self, value: Value) -> Expr {
        let handle = self.function.expressions.append(self.original(value).clone(), self.span_of(value));
        self.definitions.insert(value, (self.current, handle));
        handle
    }

    /// The value as the current block may use it.
    pub(super) fn value(&mut self, value: Value) -> Result<Expr> {
        let definition = self.definitions.get(&value).copied();
        if let Some((_, handle)) = definition.filter(|&(block, _)| block == self.current) {
            return Ok(handle);
        }
        if let Some(&handle) = self.imported.get(&value) {
            return Ok(handle);
        }
        let instance = &self.instances[value.0];
        let handle = match (self.original(value), definition) {
            (&Expression::FunctionArgument(index), _) if value.0 == 0 => self.entry_arguments[index as usize],
            (&Expression::FunctionArgument(index), _) => self.argument(instance.arguments[index as usize])?,
            (Expression::CallResult(function), None) => self.constants[function],
            (Expression::LocalVariable(local), _) => {
                let local = instance.locals[local.index()];
                self.imports().emit(Expression::LocalVariable(local))
            }
            (_, Some((block, handle))) if !self.is_reference(value) && !self.is_cheap(value, &mut { CHEAP }) => {
                self.carry(value, block, handle)
            }
            _ => {
                let copy = self.with_new_operands(value)?;
                self.imports().emit(copy)
            }
        };
        self.imported.insert(value, handle);
        Ok(handle)
    }

    /// A constant argument goes through a variable that is never written. Otherwise a compiler would refuse,
    /// say, a division by it that the callee has guarded.
    fn argument(&mut self, value: Value) -> Result<Expr> {
        if !self.is_constant(value) {
            return self.value(value);
        }
        let (variable, init) = (self.variable_for(value), self.constant(value)?);
        self.function.local_variables[variable].init = Some(init);
        Ok(self.imports().get(variable))
    }

    fn variable_for(&mut self, (instance, expression): Value) -> Local {
        let instance = &self.instances[instance];
        let ty = match &instance.info[expression].ty {
            TypeResolution::Handle(ty) => *ty,
            TypeResolution::Value(inner) => {
                self.types.insert(Type { name: None, inner: inner.clone() }, Span::UNDEFINED)
            }
        };
        declare(self.function, instance.function.named_expressions.get(&expression).map_or("value", String::as_str), ty)
    }

    fn is_constant(&self, value: Value) -> bool {
        match self.original(value) {
            Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => true,
            composite @ (Expression::Compose { .. } | Expression::Splat { .. }) => {
                read_by_expression(composite).into_iter().all(|operand| self.is_constant((value.0, operand)))
            }
            _ => false,
        }
    }

    fn constant(&mut self, value: Value) -> Result<Expr> {
        let mut copy = self.original(value).clone();
        for operand in of_expression(&mut copy).into_iter().flatten() {
            *operand = self.constant((value.0, *operand))?;
        }
        Ok(self.imports().emit(copy))
    }

    /// No variable can hold it.
    fn is_reference(&self, value: Value) -> bool {
        use TypeInner::{BindingArray, Image, Pointer, Sampler, ValuePointer};
        matches!(
            self.type_of(value),
            Pointer { .. } | ValuePointer { .. } | Image { .. } | Sampler { .. } | BindingArray { .. }
        )
    }

    /// Whether it can be computed again from things that never change, in `budget` expressions.
    fn is_cheap(&self, value: Value, budget: &mut usize) -> bool {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        let expression = self.original(value);
        let is_stable = match *expression {
            Expression::FunctionArgument(index) => {
                return value.0 == 0 || self.is_cheap(self.instances[value.0].arguments[index as usize], budget);
            }
            Expression::CallResult(function) => return self.constants.contains_key(&function),
            Expression::Load { pointer } => match self.type_of((value.0, pointer)).pointer_space() {
                Some(AddressSpace::Storage { access }) => access == StorageAccess::LOAD,
                space => space == Some(AddressSpace::Uniform),
            },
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
            _ => expression.needs_pre_emit(),
        };
        is_stable && read_by_expression(expression).into_iter().all(|operand| self.is_cheap((value.0, operand), budget))
    }

    /// Has `block` put `handle` in a variable, and reads that.
    fn carry(&mut self, value: Value, block: usize, handle: Expr) -> Expr {
        let carrier = self.carriers.get(&value).copied().unwrap_or_else(|| {
            let carrier = self.variable_for(value);
            Writer { function: self.function, block: &mut self.blocks[block].exports }.set(carrier, handle);
            self.carriers.insert(value, carrier);
            carrier
        });
        self.imports().get(carrier)
    }
}
