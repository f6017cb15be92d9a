//! Keeps Mesa 22's spare lanes out of the kernel.
//!
//! That driver runs each row of a workgroup in vectors of 8 or 16 lanes. The lanes that a row's last vector has to
//! spare store nothing, but they keep loops going. With zero for every saved value, they would make more trips
//! than the real lanes, and take their vector through more barriers than the others pass.
//!
//! Inside control flow every load gives them zero, which as an answer of the runtime means stop. Outside it
//! they share the real lanes' loads. So the whole entry point goes under a condition that always holds. A test
//! of the lane's position would make the barriers non-uniform for other compilers; this one is uniform.

use naga::{BinaryOperator, Block, EntryPoint, Expression};

use super::writer::{Expr, Writer};

/// The widest vector, which `LP_NATIVE_VECTOR_WIDTH=512` asks for.
const VECTOR_LANES: u32 = 16;

/// `workgroup_counts` is the argument `num_workgroups`.
pub(super) fn stop_on_entry(entry: &mut EntryPoint, workgroup_counts: Expr) {
    if entry.workgroup_size[0].is_multiple_of(VECTOR_LANES) {
        return;
    }
    let whole = std::mem::take(&mut entry.function.body);
    let mut body = Block::new();
    let mut writer = Writer { function: &mut entry.function, block: &mut body };
    let workgroups = writer.emit(Expression::AccessIndex { base: workgroup_counts, index: 0 });
    // Not a test for zero, which is what an indirect dispatch may give on DX12.
    let always = writer.with_number(BinaryOperator::NotEqual, workgroups, u32::MAX);
    writer.when(always, |writer| writer.block.extend_block(whole));
    entry.function.body = body;
}
