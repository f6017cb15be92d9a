//! The operands and sub-blocks of naga's expressions and statements.

use naga::{
    AtomicFunction, Block, Expression, GatherMode, Handle, ImageQuery, RayQueryFunction, SampleLevel, Statement,
};

pub(super) type Operands<'a> = Vec<&'a mut Handle<Expression>>;

pub(super) fn of_expression(expression: &mut Expression) -> Operands<'_> {
    use Expression as E;
    match expression {
        E::Literal(_)
        | E::Constant(_)
        | E::Override(_)
        | E::ZeroValue(_)
        | E::FunctionArgument(_)
        | E::GlobalVariable(_)
        | E::LocalVariable(_)
        | E::CallResult(_)
        | E::AtomicResult { .. }
        | E::WorkGroupUniformLoadResult { .. }
        | E::RayQueryProceedResult
        | E::SubgroupBallotResult
        | E::SubgroupOperationResult { .. } => Vec::new(),
        E::AccessIndex { base: only, .. }
        | E::Splat { value: only, .. }
        | E::Swizzle { vector: only, .. }
        | E::Load { pointer: only }
        | E::Unary { expr: only, .. }
        | E::Derivative { expr: only, .. }
        | E::Relational { argument: only, .. }
        | E::As { expr: only, .. }
        | E::Bitcast { expr: only, .. }
        | E::RayQueryVertexPositions { query: only, .. }
        | E::RayQueryGetIntersection { query: only, .. }
        | E::HitObjectQuery { hit_object: only, .. }
        | E::ArrayLength(only) => vec![only],
        E::Compose { components, .. } => components.iter_mut().collect(),
        E::Access { base, index } => vec![base, index],
        E::Binary { left, right, .. } => vec![left, right],
        E::Select { condition, accept, reject } => vec![condition, accept, reject],
        E::Math { arg, arg1, arg2, arg3, .. } => [arg].into_iter().chain(arg1).chain(arg2).chain(arg3).collect(),
        E::ImageLoad { image, coordinate, array_index, sample, level } => {
            [image, coordinate].into_iter().chain(array_index).chain(sample).chain(level).collect()
        }
        E::ImageQuery { image, query: ImageQuery::Size { level: Some(level) } } => vec![image, level],
        E::ImageQuery { image, .. } => vec![image],
        E::ImageSample { image, sampler, coordinate, array_index, offset, level, depth_ref, .. } => {
            let level = match level {
                SampleLevel::Auto | SampleLevel::Zero => Vec::new(),
                SampleLevel::Exact(only) | SampleLevel::Bias(only) => vec![only],
                SampleLevel::Gradient { x, y } => vec![x, y],
            };
            [image, sampler, coordinate]
                .into_iter()
                .chain(array_index)
                .chain(offset)
                .chain(depth_ref)
                .chain(level)
                .collect()
        }
        E::CooperativeLoad { data, .. } => vec![&mut data.pointer, &mut data.stride],
        E::CooperativeMultiplyAdd { a, b, c } => vec![a, b, c],
    }
}

pub(super) fn read_by_expression(expression: &Expression) -> Vec<Handle<Expression>> {
    of_expression(&mut expression.clone()).into_iter().map(|operand| *operand).collect()
}

/// The operands and the result of a statement itself, without those of its blocks.
pub(super) fn of_statement(statement: &mut Statement) -> (Operands<'_>, Option<&mut Handle<Expression>>) {
    use Statement as S;
    fn compared(function: &mut AtomicFunction) -> Option<&mut Handle<Expression>> {
        if let AtomicFunction::Exchange { compare } = function { compare.as_mut() } else { None }
    }
    match statement {
        S::Emit(_) | S::Block(_) | S::Break | S::Continue | S::Kill | S::ControlBarrier(_) | S::MemoryBarrier(_) => {
            (Vec::new(), None)
        }
        S::If { condition: only, .. } | S::Switch { selector: only, .. } => (vec![only], None),
        S::Loop { break_if: optional, .. } | S::Return { value: optional } => (optional.iter_mut().collect(), None),
        S::Store { pointer, value } => (vec![pointer, value], None),
        S::ImageStore { image, coordinate, array_index, value } => {
            ([image, coordinate, value].into_iter().chain(array_index).collect(), None)
        }
        S::Atomic { pointer, fun, value, result } => {
            ([pointer, value].into_iter().chain(compared(fun)).collect(), result.as_mut())
        }
        S::ImageAtomic { image, coordinate, array_index, fun, value } => {
            ([image, coordinate, value].into_iter().chain(array_index).chain(compared(fun)).collect(), None)
        }
        S::Call { arguments, result, .. } => (arguments.iter_mut().collect(), result.as_mut()),
        S::SubgroupBallot { result, predicate } => (predicate.iter_mut().collect(), Some(result)),
        S::WorkGroupUniformLoad { pointer: only, result }
        | S::SubgroupCollectiveOperation { argument: only, result, .. }
        | S::SubgroupBallotFindBit { argument: only, result, .. } => (vec![only], Some(result)),
        S::SubgroupGather { mode, argument, result } => match mode {
            GatherMode::BroadcastFirst | GatherMode::QuadSwap(_) => (vec![argument], Some(result)),
            GatherMode::Broadcast(lane)
            | GatherMode::Shuffle(lane)
            | GatherMode::ShuffleDown(lane)
            | GatherMode::ShuffleUp(lane)
            | GatherMode::ShuffleXor(lane)
            | GatherMode::QuadBroadcast(lane) => (vec![argument, lane], Some(result)),
        },
        S::CooperativeStore { target, data } => (vec![target, &mut data.pointer, &mut data.stride], None),
        S::DebugPrintf { arguments, .. } => (arguments.iter_mut().collect(), None),
        S::RayQuery { query, fun } => match fun {
            RayQueryFunction::Initialize { acceleration_structure, descriptor } => {
                (vec![query, acceleration_structure, descriptor], None)
            }
            RayQueryFunction::Proceed { result } => (vec![query], Some(result)),
            RayQueryFunction::GenerateIntersection { hit_t } => (vec![query, hit_t], None),
            RayQueryFunction::ConfirmIntersection | RayQueryFunction::Terminate | RayQueryFunction::Begin => {
                (vec![query], None)
            }
        },
        // Only ray tracing stages may have these.
        S::RayPipelineFunction(_) | S::HitObject { .. } => (Vec::new(), None),
    }
}

/// The values that a statement brings into scope.
pub(super) fn defined_by(statement: &Statement) -> Vec<Handle<Expression>> {
    match statement {
        Statement::Emit(range) => range.clone().collect(),
        _ if !blocks_of(statement).is_empty() => Vec::new(),
        _ => of_statement(&mut statement.clone()).1.map(|result| *result).into_iter().collect(),
    }
}

pub(super) fn blocks_of(statement: &Statement) -> Vec<&Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        _ => Vec::new(),
    }
}

pub(super) fn blocks_of_mut(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept, reject, .. } => vec![accept, reject],
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        Statement::Loop { body, continuing, .. } => vec![body, continuing],
        _ => Vec::new(),
    }
}

/// Whether `test` holds for the statement or any within it.
pub(super) fn contains(statement: &Statement, test: &impl Fn(&Statement) -> bool) -> bool {
    test(statement) || blocks_of(statement).into_iter().any(|block| block.iter().any(|inner| contains(inner, test)))
}

/// A literal or a constant, or a composite of such.
pub(super) fn is_constant(expressions: &naga::Arena<Expression>, value: Handle<Expression>) -> bool {
    match &expressions[value] {
        Expression::Literal(_) | Expression::Constant(_) | Expression::ZeroValue(_) => true,
        composite @ (Expression::Compose { .. } | Expression::Splat { .. }) => {
            read_by_expression(composite).into_iter().all(|operand| is_constant(expressions, operand))
        }
        _ => false,
    }
}

/// The expression that a chain of accesses starts from.
pub(super) fn root_of(expressions: &naga::Arena<Expression>, mut pointer: Handle<Expression>) -> &Expression {
    while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } = expressions[pointer] {
        pointer = base;
    }
    &expressions[pointer]
}

/// The helpers, and then the one entry point.
pub(super) fn functions_mut(module: &mut naga::Module) -> impl Iterator<Item = &mut naga::Function> {
    module.functions.iter_mut().map(|(_, function)| function).chain([&mut module.entry_points[0].function])
}
