//! Makes the user's expressions available in whichever block needs them.
//!
//! In its own block a value is itself. In another it is computed again if that is cheap and exact, as a
//! pointer always is; otherwise it travels in a variable.

use naga::proc::TypeResolution;
use naga::{AddressSpace, Block, Expression, Literal, ScalarKind, Span, StorageAccess, Type, TypeInner};

use super::flatten::Flattener;
use super::writer::{Expr, Writer, declare};
use crate::kernel::operands::{of_expression, read_by_expression};
use crate::{Error, Result};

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

    /// A constant argument is hidden in a `select`. Otherwise naga would refuse, say, a division by it
    /// that the callee has guarded.
    fn argument(&mut self, value: Value) -> Result<Expr> {
        let handle = self.value(value)?;
        let is_number = matches!(self.type_of(value), TypeInner::Scalar(_) | TypeInner::Vector { .. });
        if !is_number || !self.is_constant(value) {
            return Ok(handle);
        }
        // A constant's operands are imports, so it can be one too.
        let copy = self.constant(value)?;
        let condition = self.imports().emit(Expression::Literal(Literal::Bool(true)));
        Ok(self.imports().emit(Expression::Select { condition, accept: copy, reject: copy }))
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
            let instance = &self.instances[value.0];
            let ty = match &instance.info[value.1].ty {
                TypeResolution::Handle(ty) => *ty,
                TypeResolution::Value(inner) => {
                    self.types.insert(Type { name: None, inner: inner.clone() }, Span::UNDEFINED)
                }
            };
            let name = instance.function.named_expressions.get(&value.1).map_or("carried", String::as_str);
            let carrier = declare(self.function, name, ty);
            Writer { function: self.function, block: &mut self.blocks[block].exports }.set(carrier, handle);
            self.carriers.insert(value, carrier);
            carrier
        });
        self.imports().get(carrier)
    }
}
