//! Folds what a function computes from `let`s of constants, before naga's pass over overrides can.
//!
//! That pass takes such a `let` for a constant. It then refuses what is valid at run time, such as a shift that
//! overflows, and emits a matrix's column once for each use. wgpu skips it for a shader with no overrides, but the
//! runtime has some.

use naga::proc::{ConstantEvaluator, Emitter, ExpressionKindTracker, Layouter, TypeResolution};
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Block, Expression, Function, Handle, LocalVariable, Module, Span, Type};

use super::emits;
use crate::wgsl::operands::{blocks_of_mut, of_expression, of_statement};

type Expr = Handle<Expression>;

pub(super) fn fold(module: &mut Module, info: &ModuleInfo) {
    let helpers: Vec<_> = module.functions.iter().map(|(handle, _)| handle).collect();
    for helper in helpers {
        let function = std::mem::take(&mut module.functions[helper]);
        module.functions[helper] = folded(module, function, &info[helper]);
    }
    for index in 0..module.entry_points.len() {
        let function = std::mem::take(&mut module.entry_points[index].function);
        module.entry_points[index].function = folded(module, function, info.get_entry_point(index));
    }
    emits::mend(module);
}

struct Folder<'a> {
    module: &'a mut Module,
    function: Function,
    kinds: ExpressionKindTracker,
    layouter: Layouter,
}

impl Folder<'_> {
    /// `None` if it is made of constants, but is an error as a constant.
    fn append(&mut self, expression: Expression, span: Span) -> Option<Expr> {
        let Self { module, function, kinds, layouter } = self;
        let (emitter, block) = (&mut Emitter::default(), &mut Block::new());
        ConstantEvaluator::for_wgsl_function(module, &mut function.expressions, kinds, layouter, emitter, block, false)
            .try_eval_and_append(expression, span)
            .ok()
    }

    /// Loads a constant from a variable, so that nothing folds it.
    fn hide(&mut self, constant: Expr, ty: &TypeResolution) -> Option<Expr> {
        let ty = match ty {
            TypeResolution::Handle(ty) => *ty,
            TypeResolution::Value(inner) => {
                self.module.types.insert(Type { name: None, inner: inner.clone() }, Span::UNDEFINED)
            }
        };
        let variable = LocalVariable { name: None, ty, init: Some(constant) };
        let variable = self.function.local_variables.append(variable, Span::UNDEFINED);
        let pointer = self.append(Expression::LocalVariable(variable), Span::UNDEFINED)?;
        self.append(Expression::Load { pointer }, Span::UNDEFINED)
    }
}

fn folded(module: &mut Module, mut function: Function, info: &FunctionInfo) -> Function {
    let (mut originals, declared) = (function.expressions.take(), function.local_variables.len());
    let mut folder = Folder { module, function, kinds: ExpressionKindTracker::new(), layouter: Layouter::default() };
    // For each original expression: a load that it needs, and what stands for it.
    let mut new: Vec<(Option<Expr>, Expr)> = Vec::new();
    for (_, mut expression, span) in originals.drain() {
        let first = of_expression(&mut expression).first().map(|operand| **operand);
        of_expression(&mut expression).into_iter().for_each(|operand| *operand = new[operand.index()].1);
        let stand_in = folder.append(expression.clone(), span).map(|value| (None, value)).or_else(|| {
            let load = folder.hide(new[first?.index()].1, &info[first?].ty)?;
            *of_expression(&mut expression)[0] = load;
            Some((Some(load), folder.append(expression, span)?))
        });
        new.push(stand_in.expect("naga appends an expression unless all its operands are constants"));
    }

    let mut function = folder.function;
    let renumber = |value: &mut Expr| *value = new[value.index()].1;
    function.local_variables.iter_mut().take(declared).filter_map(|(_, local)| local.init.as_mut()).for_each(renumber);
    let names = std::mem::take(&mut function.named_expressions);
    function.named_expressions = names.into_iter().map(|(value, name)| (new[value.index()].1, name)).collect();
    let mut open = vec![&mut function.body];
    while let Some(block) = open.pop() {
        for statement in block.iter_mut() {
            let (operands, result) = of_statement(statement);
            operands.into_iter().chain(result).for_each(renumber);
            open.extend(blocks_of_mut(statement));
        }
    }
    emits::replace(&mut function.body, &mut |block, original, span| {
        let (load, value) = new[original.index()];
        load.into_iter().chain([value]).for_each(|value| emits::alone(block, value, span));
    });
    function
}
