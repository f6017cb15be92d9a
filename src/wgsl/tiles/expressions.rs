//! The values of expressions, constants and built-ins.

use std::rc::Rc;

use naga::{Binding, BuiltIn, Expression, Handle, Type, TypeInner};

use super::arithmetic::{self, wrap};
use super::budget::Result;
use super::state::State;
use super::value::{Root, Value};
use super::walk::{Frame, Walk};

type Expr = Handle<Expression>;

/// A value of more elements is unknown. Tables of offsets have fewer.
const FOLLOWED_ELEMENTS: u32 = 64;

impl Walk<'_> {
    /// An expression that is in scope.
    pub(super) fn value(&self, frame: &Frame, handle: Expr) -> Result<Value> {
        let value = match &frame.values[handle.index()] {
            Some(emitted) => emitted.clone(),
            None => match frame.function.expressions[handle] {
                Expression::FunctionArgument(index) => frame.arguments[index as usize].clone(),
                Expression::LocalVariable(local) => {
                    Value::Pointer(Root::Variable(frame.result + 1 + local.index()), Rc::default())
                }
                Expression::GlobalVariable(global) => {
                    self.roots.get(&global).map_or(Value::Unknown, |&root| Value::Pointer(root, Rc::default()))
                }
                ref other => self.construct(other, &|operand| self.value(frame, operand))?,
            },
        };
        // This pays for whatever is computed from it.
        self.kernel.budget.spend(value.size())?;
        Ok(value)
    }

    pub(super) fn evaluate(&mut self, frame: &Frame, state: &State, handle: Expr) -> Result<Value> {
        let value = |operand: Expr| self.value(frame, operand);
        let scalar = frame.info[handle].ty.inner_with(&self.kernel.linked.module.types).scalar();
        let followed = scalar.filter(|&scalar| wrap(scalar, 0).is_some());
        Ok(match (&frame.function.expressions[handle], followed) {
            (&Expression::Load { pointer }, _) => self.load(state, &value(pointer)?)?,
            (Expression::CooperativeLoad { data, .. }, _) => {
                self.refute(&value(data.pointer)?)?;
                Value::Unknown
            }
            (&Expression::Access { base, index }, _) => access(&value(base)?, value(index)?),
            (&Expression::AccessIndex { base, index }, _) => access(&value(base)?, Value::Same(index.into())),
            (&Expression::Swizzle { size, vector, pattern }, _) => {
                let vector = value(vector)?;
                Value::Composite(pattern[..size as usize].iter().map(|&at| vector.part(at as usize).clone()).collect())
            }
            (&Expression::Unary { op, expr }, Some(scalar)) => {
                Value::map([&value(expr)?], |[operand]| wrap(scalar, arithmetic::unary(op, operand?)))
            }
            (&Expression::Binary { op, left, right }, Some(scalar)) => {
                let right = value(right)?;
                let left = Value::zip([&value(left)?, &right], &|pair| arithmetic::localise(op, pair));
                self.shaped(frame, handle, [left, right], |pair| arithmetic::binary(op, scalar, pair))
            }
            (&Expression::Select { condition, accept, reject }, Some(_)) => {
                self.shaped(frame, handle, [value(condition)?, value(accept)?, value(reject)?], arithmetic::select)
            }
            (&Expression::Math { fun, arg, arg1, arg2, .. }, Some(scalar)) => {
                let [second, third] = [arg1, arg2].map(|operand| operand.map_or(Ok(Value::Unknown), value));
                let operands = [value(arg)?, second?, third?];
                self.shaped(frame, handle, operands, |numbers| wrap(scalar, arithmetic::math(fun, numbers)?))
            }
            (&Expression::As { expr, .. } | &Expression::Bitcast { expr, .. }, Some(scalar)) => {
                self.shaped(frame, handle, [value(expr)?], |[operand]| wrap(scalar, operand?))
            }
            (&Expression::Relational { fun, argument }, _) => arithmetic::relational(fun, &value(argument)?),
            (other, _) => self.construct(other, &value)?,
        })
    }

    /// [`Value::map`], with the shape of the expression's type. An unknown operand does not show whether it is a
    /// vector, and `dot` and the like make a scalar of vectors.
    fn shaped<const N: usize>(
        &self,
        frame: &Frame,
        handle: Expr,
        operands: [Value; N],
        operation: impl Fn([Option<i64>; N]) -> Option<i64>,
    ) -> Value {
        let length = match *frame.info[handle].ty.inner_with(&self.kernel.linked.module.types) {
            TypeInner::Vector { size, .. } => size as usize,
            _ => 0,
        };
        let result = Value::map(operands.each_ref(), operation);
        if result.parts().len() == length { result } else { Value::Unknown }
    }

    /// The kinds of expression that constants are made of. Any other is unknown.
    fn construct(&self, expression: &Expression, value: &dyn Fn(Expr) -> Result<Value>) -> Result<Value> {
        let module = &self.kernel.linked.module;
        Ok(match *expression {
            Expression::Literal(literal) => arithmetic::literal(literal),
            Expression::Constant(constant) => self.constant(module.constants[constant].init)?,
            Expression::ZeroValue(ty) => self.zero(ty),
            Expression::Splat { size, value: scalar } => Value::Composite(vec![value(scalar)?; size as usize].into()),
            Expression::Compose { ty, ref components } if self.kernel.layout.elements(ty) <= FOLLOWED_ELEMENTS => {
                let parts = components.iter().map(|&part| value(part)).collect::<Result<Vec<_>>>()?;
                match module.types[ty].inner {
                    TypeInner::Vector { size, .. } => vector(&parts, size as usize),
                    _ => Value::Composite(parts.into()),
                }
            }
            _ => Value::Unknown,
        })
    }

    pub(super) fn constant(&self, handle: Expr) -> Result<Value> {
        self.kernel.budget.spend(1)?;
        self.construct(&self.kernel.linked.module.global_expressions[handle], &|operand| self.constant(operand))
    }

    pub(super) fn zero(&self, ty: Handle<Type>) -> Value {
        let zero = |scalar| wrap(scalar, 0).map_or(Value::Unknown, Value::Same);
        let inner = &self.kernel.linked.module.types[ty].inner;
        let length = self.kernel.layout.row(inner).map_or(0, |(length, _)| length as usize);
        match *inner {
            _ if self.kernel.layout.elements(ty) > FOLLOWED_ELEMENTS => Value::Unknown,
            TypeInner::Scalar(scalar) => zero(scalar),
            TypeInner::Vector { scalar, .. } => Value::Composite(vec![zero(scalar); length].into()),
            TypeInner::Array { base, .. } => Value::Composite(vec![self.zero(base); length].into()),
            TypeInner::Struct { ref members, .. } => {
                Value::Composite(members.iter().map(|member| self.zero(member.ty)).collect())
            }
            _ => Value::Unknown,
        }
    }

    /// An argument of the entry point.
    pub(super) fn input(&self, ty: Handle<Type>, binding: &Option<Binding>) -> Value {
        let (module, lanes) = (&self.kernel.linked.module, self.kernel.lanes);
        let [width, height, depth] = module.entry_points[0].workgroup_size.map(i64::from);
        let digit = |stride: i64, side: i64| Value::per_lane(lanes, |lane| Some(lane as i64 / stride % side));
        let axes = [(1, width), (width, height), (width * height, depth)];
        match (binding, &module.types[ty].inner) {
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)), _) => digit(1, lanes as i64),
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)), _) => {
                Value::Composite(axes.map(|(stride, side)| digit(stride, side)).into())
            }
            (Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)), _) => Value::Composite(
                axes.map(|(stride, side)| Value::GlobalId { local: digit(stride, side).into(), side }).into(),
            ),
            (None, TypeInner::Struct { members, .. }) => {
                Value::Composite(members.iter().map(|member| self.input(member.ty, &member.binding)).collect())
            }
            _ => Value::Unknown,
        }
    }
}

fn access(base: &Value, index: Value) -> Value {
    match base {
        Value::Pointer(root, path) => Value::Pointer(*root, path.iter().cloned().chain([index]).collect()),
        _ => base.at(&[index]).clone(),
    }
}

/// Joins scalars and shorter vectors. An unknown vector among them leaves too few components to place the rest.
fn vector(parts: &[Value], size: usize) -> Value {
    let components = parts.iter().flat_map(|part| match part {
        Value::Composite(components) => components,
        scalar => std::slice::from_ref(scalar),
    });
    let components: Rc<[Value]> = components.cloned().collect();
    if components.len() == size { Value::Composite(components) } else { Value::Unknown }
}
