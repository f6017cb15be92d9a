//! Passes values from a loop's body to its `continuing` block and `break if` in variables.
//!
//! naga's GLSL and HLSL have `continuing` above the body, where the body's values are not yet declared. Those
//! writers then evaluate an expression again, from memory that may have changed, and cannot name a statement's
//! result at all.

use std::collections::{HashMap, HashSet};

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Block, Function, Module, Range, Statement, Type, UniqueArena};

use super::writer::{Expr, Local, Writer, declare, is_reference, type_handle};
use crate::wgsl::operands::{blocks_of_mut, defined_by, is_constant, of_expression, of_statement};

pub(super) fn carry_values(module: &mut Module, info: &ModuleInfo) {
    let helpers = module.functions.iter_mut().map(|(handle, function)| (function, &info[handle]));
    let entry = (&mut module.entry_points[0].function, info.get_entry_point(0));
    for (function, info) in helpers.chain([entry]) {
        let mut body = std::mem::take(&mut function.body);
        rewrite_loops(function, info, &mut module.types, &mut body);
        function.body = body;
    }
}

fn rewrite_loops(function: &mut Function, info: &FunctionInfo, types: &mut UniqueArena<Type>, block: &mut Block) {
    for statement in block.iter_mut() {
        // Inner loops first, so that a body's own values are still those that `info` has types for.
        blocks_of_mut(statement).into_iter().for_each(|inner| rewrite_loops(function, info, types, inner));
        if let Statement::Loop { body, continuing, break_if } = statement {
            let carrying = Carrying {
                function,
                info,
                types,
                of_the_body: body.iter().flat_map(defined_by).collect(),
                carriers: HashMap::new(),
                imports: Block::new(),
                replacements: HashMap::new(),
            };
            carrying.rewrite(body, continuing, break_if);
        }
    }
}

/// The rewrite of one loop.
struct Carrying<'a> {
    function: &'a mut Function,
    info: &'a FunctionInfo,
    types: &'a mut UniqueArena<Type>,
    of_the_body: HashSet<Expr>,
    carriers: HashMap<Expr, Local>,
    /// The new start of `continuing`, which reads the carriers.
    imports: Block,
    /// What `continuing` uses for a value of the body, or for one of its own that depends on such a value.
    replacements: HashMap<Expr, Expr>,
}

impl Carrying<'_> {
    fn rewrite(mut self, body: &mut Block, continuing: &mut Block, break_if: &mut Option<Expr>) {
        self.replace_in_block(continuing);
        break_if.iter_mut().for_each(|condition| self.replace(condition));
        self.imports.append(continuing);
        *continuing = self.imports;

        // Each store follows its value at once, since a `continue` may skip the rest of the body.
        for (statement, span) in std::mem::take(body).span_into_iter() {
            let values = defined_by(&statement);
            body.push(statement, span);
            for value in values {
                if let Some(&carrier) = self.carriers.get(&value) {
                    Writer { function: self.function, block: body }.set(carrier, value);
                }
            }
        }
    }

    fn replace_in_block(&mut self, block: &mut Block) {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            if let Statement::Emit(range) = statement {
                range.for_each(|value| self.emit_again(block, value));
                continue;
            }
            // First the blocks, which may define a loop's condition.
            blocks_of_mut(&mut statement).into_iter().for_each(|inner| self.replace_in_block(inner));
            of_statement(&mut statement).0.into_iter().for_each(|operand| self.replace(operand));
            block.push(statement, span);
        }
    }

    /// An expression must come after its operands in the arena, so one with new operands is a new expression.
    fn emit_again(&mut self, block: &mut Block, value: Expr) {
        let mut copy = self.function.expressions[value].clone();
        of_expression(&mut copy).into_iter().for_each(|operand| self.replace(operand));
        let mut writer = Writer { function: self.function, block };
        if copy == writer.function.expressions[value] {
            writer.push(Statement::Emit(Range::new_from_bounds(value, value)));
        } else {
            self.replacements.insert(value, writer.emit(copy));
            // A name would keep the old expression from being compacted away.
            self.function.named_expressions.shift_remove(&value);
        }
    }

    fn replace(&mut self, operand: &mut Expr) {
        if self.of_the_body.contains(operand) && !self.replacements.contains_key(operand) {
            let imported = self.import(*operand);
            self.replacements.insert(*operand, imported);
        }
        *operand = self.replacements.get(operand).copied().unwrap_or(*operand);
    }

    fn import(&mut self, value: Expr) -> Expr {
        let ty = &self.info[value].ty;
        if is_reference(ty.inner_with(self.types)) || is_constant(&self.function.expressions, value) {
            // A pointer is put together again from its indices. A constant must stay one, say as a texture's offset.
            let mut copy = self.function.expressions[value].clone();
            of_expression(&mut copy).into_iter().for_each(|operand| self.replace(operand));
            return Writer { function: self.function, block: &mut self.imports }.emit(copy);
        }
        let carrier = declare(self.function, "carried", type_handle(self.types, ty));
        self.carriers.insert(value, carrier);
        Writer { function: self.function, block: &mut self.imports }.get(carrier)
    }
}
