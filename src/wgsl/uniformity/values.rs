//! How a dependence on the lane passes through expressions, loads and stores.

use naga::valid::FunctionInfo;
use naga::{AddressSpace, Expression, Function, Handle, MathFunction, Module, StorageAccess, TypeInner};

use super::flow::Lanes;
use super::leaves::{Leaves, Part};
use super::taint::{Cause, Taint};
use super::variables::Variable;
use super::walk::Loads;
use crate::wgsl::operands::read_by_expression;

type Expr = Handle<Expression>;

#[derive(Clone, Default)]
pub(super) struct Value {
    /// For a pointer: whether its address differs.
    pub taint: Taint,
    /// What a pointer points at, unless the lanes share it.
    target: Option<(Variable, Part)>,
}

impl From<Taint> for Value {
    fn from(taint: Taint) -> Self {
        Self { taint, target: None }
    }
}

/// The values of the expressions in one call of a function.
pub(super) struct Values<'a> {
    module: &'a Module,
    leaves: &'a Leaves<'a>,
    function: &'a Function,
    info: &'a FunctionInfo,
    values: Vec<Value>,
    loads: Loads,
}

impl<'a> Values<'a> {
    pub(super) fn new(
        module: &'a Module,
        leaves: &'a Leaves<'a>,
        (function, info): (&'a Function, &'a FunctionInfo),
        first_local: Variable,
        arguments: &[Value],
        loads: Loads,
    ) -> Self {
        let pointer = |variable, ty| {
            let all = Part { leaves: 0..leaves.of_type(ty), is_exact: true };
            Value { taint: Taint::default(), target: Some((variable, all)) }
        };
        let initial = |(_, expression): (_, &Expression)| match *expression {
            Expression::FunctionArgument(index) => arguments[index as usize].clone(),
            Expression::LocalVariable(local) => {
                pointer(first_local + local.index(), function.local_variables[local].ty)
            }
            Expression::GlobalVariable(global) if module.global_variables[global].space == AddressSpace::Private => {
                pointer(global.index(), module.global_variables[global].ty)
            }
            _ => Value::default(),
        };
        Self { module, leaves, function, info, values: function.expressions.iter().map(initial).collect(), loads }
    }

    pub(super) fn get(&self, expression: Expr) -> &Value {
        &self.values[expression.index()]
    }

    pub(super) fn set(&mut self, expression: Expr, taint: Taint) {
        self.values[expression.index()] = taint.into();
    }

    pub(super) fn cause(&self, expression: Expr) -> Option<Cause> {
        self.get(expression).taint.cause()
    }

    /// The taint of a value of which `cause` affects every leaf.
    pub(super) fn throughout(&self, expression: Expr, cause: Option<Cause>) -> Taint {
        Taint::all(self.count(expression), cause)
    }

    fn count(&self, expression: Expr) -> u32 {
        self.leaves.count(&self.info[expression].ty)
    }

    fn type_of(&self, expression: Expr) -> &TypeInner {
        self.info[expression].ty.inner_with(&self.module.types)
    }

    pub(super) fn evaluate(&mut self, handle: Expr, lanes: &Lanes) {
        self.values[handle.index()] = match self.function.expressions[handle] {
            ref load if self.loads == Loads::MayRace && self.may_race(load) => {
                let span = self.function.expressions.get_span(handle);
                self.throughout(handle, Some(Cause { what: "a write may race with this load", span })).into()
            }
            Expression::AccessIndex { base, index } => self.access(handle, base, Some(index), None),
            Expression::Access { base, index } => self.access(handle, base, None, self.cause(index)),
            Expression::Load { pointer } => self.load(handle, pointer, lanes).into(),
            Expression::Compose { ref components, .. } => self.compose(handle, components).into(),
            Expression::Swizzle { size, vector, pattern } => {
                let mut taint = Taint::default();
                for (to, from) in (0..size as u32).zip(pattern.map(|from| from as u32)) {
                    taint.add(to, &self.get(vector).taint.part(&(from..from + 1)));
                }
                taint.into()
            }
            Expression::RayQueryGetIntersection { .. } | Expression::RayQueryVertexPositions { .. } => {
                let span = self.function.expressions.get_span(handle);
                self.throughout(handle, Some(Cause { what: "each lane has its own ray query", span })).into()
            }
            ref operation => self.operate(handle, operation).into(),
        };
    }

    fn may_race(&self, expression: &Expression) -> bool {
        match *expression {
            Expression::Load { pointer } => match self.type_of(pointer).pointer_space() {
                Some(AddressSpace::Storage { access }) => access != StorageAccess::LOAD,
                space => space == Some(AddressSpace::WorkGroup),
            },
            Expression::ImageLoad { .. } => true,
            _ => false,
        }
    }

    fn access(&self, handle: Expr, base: Expr, index: Option<u32>, index_cause: Option<Cause>) -> Value {
        let part = self.leaves.part(&self.info[base].ty, index);
        if self.type_of(base).pointer_space().is_none() {
            return self.read(handle, &self.get(base).taint, &part, index_cause).into();
        }
        let narrow = |(variable, whole): &(Variable, Part)| {
            let leaves = whole.leaves.start + part.leaves.start..whole.leaves.start + part.leaves.end;
            (*variable, Part { leaves, is_exact: whole.is_exact && part.is_exact })
        };
        let taint = Taint::all(1, self.cause(base).or(index_cause));
        Value { taint, target: self.get(base).target.as_ref().map(narrow) }
    }

    /// The taint of `handle`, which is a part of `whole`. `choice` is why lanes may take different parts.
    fn read(&self, handle: Expr, whole: &Taint, part: &Part, choice: Option<Cause>) -> Taint {
        let taint = whole.part(&part.leaves);
        // A component with a computed index is any of its vector's leaves.
        if choice.is_some() || part.leaves.len() != self.count(handle) as usize {
            return self.throughout(handle, taint.cause().or(choice));
        }
        taint
    }

    fn load(&self, handle: Expr, pointer: Expr, lanes: &Lanes) -> Taint {
        match &self.get(pointer).target {
            Some((variable, part)) => self.read(handle, &lanes.variables.get(*variable), part, self.cause(pointer)),
            // Shared memory at one address holds one value for all lanes.
            None => self.throughout(handle, self.cause(pointer)),
        }
    }

    /// `control` is why only some lanes may make the store.
    pub(super) fn store(&self, pointer: Expr, value: Expr, control: Option<Cause>, lanes: &mut Lanes) {
        let Some((variable, part)) = &self.get(pointer).target else { return };
        let (count, choice) = (part.leaves.len() as u32, self.cause(pointer).or(control));
        let mut taint = lanes.variables.get(*variable);
        if part.is_exact {
            taint.clear(&part.leaves);
        }
        if choice.is_some() || count != self.count(value) {
            taint.add(part.leaves.start, &Taint::all(count, self.cause(value).or(choice)));
        } else {
            taint.add(part.leaves.start, &self.get(value).taint);
        }
        lanes.variables.set(*variable, taint);
    }

    fn compose(&self, handle: Expr, components: &[Expr]) -> Taint {
        let in_a_row = matches!(self.type_of(handle), TypeInner::Struct { .. } | TypeInner::Vector { .. });
        let (mut taint, mut first) = (Taint::default(), 0);
        for &component in components {
            taint.add(first, &self.get(component).taint);
            first += if in_a_row { self.count(component) } else { 0 };
        }
        taint
    }

    fn operate(&self, handle: Expr, operation: &Expression) -> Taint {
        let operands = read_by_expression(operation);
        let is_vector = |expression| matches!(self.type_of(expression), TypeInner::Vector { .. });
        let has_matrix = operands.iter().any(|&operand| matches!(self.type_of(operand), TypeInner::Matrix { .. }));
        let keeps_components = is_vector(handle) && is_componentwise(operation) && !has_matrix;
        let mut taint = Taint::default();
        for operand in operands {
            if keeps_components && is_vector(operand) && self.count(operand) == self.count(handle) {
                taint.add(0, &self.get(operand).taint);
            } else {
                taint.add(0, &self.throughout(handle, self.cause(operand)));
            }
        }
        taint
    }
}

/// Whether each component of the result depends only on the same component of the vectors among the operands.
fn is_componentwise(operation: &Expression) -> bool {
    use MathFunction as M;
    match operation {
        Expression::Unary { .. }
        | Expression::Binary { .. }
        | Expression::Select { .. }
        | Expression::As { .. }
        | Expression::Bitcast { .. } => true,
        // Those that indices and sizes are computed with.
        Expression::Math { fun, .. } => matches!(
            fun,
            M::Abs | M::Min | M::Max | M::Clamp | M::Sign | M::Ceil | M::Floor | M::Round | M::Trunc | M::Fma
        ),
        _ => false,
    }
}
