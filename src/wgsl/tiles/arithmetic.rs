//! WGSL's operations on integers and booleans. A result that drivers may differ on is unknown.

use naga::{BinaryOperator, Literal, MathFunction, RelationalFunction, Scalar, UnaryOperator};

use super::value::Value;

/// `number` as a value of type `scalar`, if that is a type whose values are followed.
pub(super) fn wrap(scalar: Scalar, number: i64) -> Option<i64> {
    match scalar {
        Scalar::U32 => Some((number as u32).into()),
        Scalar::I32 => Some((number as i32).into()),
        Scalar::BOOL => Some((number != 0).into()),
        _ => None,
    }
}

pub(super) fn literal(literal: Literal) -> Value {
    match literal {
        Literal::U32(number) => Value::Same(number.into()),
        Literal::I32(number) => Value::Same(number.into()),
        Literal::Bool(truth) => Value::Same(truth.into()),
        _ => Value::Unknown,
    }
}

pub(super) fn unary(operator: UnaryOperator, operand: i64) -> i64 {
    match operator {
        UnaryOperator::Negate => -operand,
        UnaryOperator::LogicalNot => (operand == 0).into(),
        UnaryOperator::BitwiseNot => !operand,
    }
}

pub(super) fn binary(operator: BinaryOperator, result: Scalar, operands: [Option<i64>; 2]) -> Option<i64> {
    use BinaryOperator as B;
    let [left, right] = match operator {
        B::And | B::LogicalAnd if operands.contains(&Some(0)) => return Some(0),
        B::InclusiveOr | B::LogicalOr if result == Scalar::BOOL && operands.contains(&Some(1)) => return Some(1),
        _ => [operands[0]?, operands[1]?],
    };
    let number = match operator {
        B::Add => left + right,
        B::Subtract => left - right,
        B::Multiply => left.wrapping_mul(right),
        B::Divide => (right > 0).then(|| left / right)?,
        B::Modulo => (left >= 0 && right > 0).then(|| left % right)?,
        B::Equal => (left == right).into(),
        B::NotEqual => (left != right).into(),
        B::Less => (left < right).into(),
        B::LessEqual => (left <= right).into(),
        B::Greater => (left > right).into(),
        B::GreaterEqual => (left >= right).into(),
        B::And | B::LogicalAnd => left & right,
        B::InclusiveOr | B::LogicalOr => left | right,
        B::ExclusiveOr => left ^ right,
        B::ShiftLeft => (0..32).contains(&right).then(|| left << right)?,
        B::ShiftRight => (0..32).contains(&right).then(|| left >> right)?,
    };
    wrap(result, number)
}

/// In `global_id.x % 64u` or `global_id.x & 63u`, the local id will do for `left` if 64 divides the workgroup's side.
pub(super) fn localise(operator: BinaryOperator, [left, right]: [&Value; 2]) -> Value {
    let (Value::GlobalId { local, side }, &Value::Same(right)) = (left, right) else { return left.clone() };
    let period = match operator {
        BinaryOperator::Modulo => right,
        BinaryOperator::And if (right + 1).count_ones() == 1 => right + 1,
        _ => 0,
    };
    if period > 0 && side % period == 0 { Value::clone(local) } else { Value::Unknown }
}

pub(super) fn math(function: MathFunction, [first, second, third]: [Option<i64>; 3]) -> Option<i64> {
    let (first, bits) = (first?, first? as u32);
    match function {
        MathFunction::Abs => Some(first.abs()),
        MathFunction::Min => Some(first.min(second?)),
        MathFunction::Max => Some(first.max(second?)),
        MathFunction::Clamp if second? <= third? => Some(first.clamp(second?, third?)),
        MathFunction::CountOneBits => Some(bits.count_ones().into()),
        MathFunction::CountLeadingZeros if first > 0 => Some(bits.leading_zeros().into()),
        MathFunction::CountTrailingZeros | MathFunction::FirstTrailingBit if first > 0 => {
            Some(bits.trailing_zeros().into())
        }
        MathFunction::FirstLeadingBit if first > 0 => Some(bits.ilog2().into()),
        MathFunction::ReverseBits => Some(bits.reverse_bits().into()),
        _ => None,
    }
}

pub(super) fn select([condition, accept, reject]: [Option<i64>; 3]) -> Option<i64> {
    match condition {
        Some(0) => reject,
        Some(_) => accept,
        None => accept.filter(|_| accept == reject),
    }
}

pub(super) fn relational(function: RelationalFunction, vector: &Value) -> Value {
    let operator = match function {
        RelationalFunction::All => BinaryOperator::And,
        RelationalFunction::Any => BinaryOperator::InclusiveOr,
        RelationalFunction::IsNan | RelationalFunction::IsInf => return Value::Unknown,
    };
    let combine = |all: Value, next: Value| Value::map([&all, &next], |pair| binary(operator, Scalar::BOOL, pair));
    vector.parts().iter().cloned().reduce(combine).unwrap_or(Value::Unknown)
}
