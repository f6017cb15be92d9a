//! Turns fills, copies and reductions into instructions: small, wide or strided.

use super::variant::Variant;
use crate::gpu::{Memory, Tuning};
use crate::ir::{ElementType, Operator, Region, TensorOp, View};
use crate::wgsl::layout::*;

pub(super) struct Transfers<'a> {
    memory: &'a Memory,
    tuning: &'a Tuning,
    /// The instructions of all threads, which `views` follow in the code.
    code_length: usize,
    /// As `strided.wgsl` describes them.
    pub views: Vec<Instruction>,
    /// Roughly what all transfers would cost one workgroup.
    pub fuel: u64,
}

impl<'a> Transfers<'a> {
    pub(super) fn new(memory: &'a Memory, tuning: &'a Tuning, code_length: usize) -> Self {
        Self { memory, tuning, code_length, views: Vec::new(), fuel: 0 }
    }

    pub(super) fn fill_range(&mut self, variant: &mut Variant, dst: Region, bits: u32) -> Instruction {
        let element_type = self.memory.element_type(dst.buffer);
        self.contiguous(variant, OPERATOR_FILL, element_type, self.memory.locate(dst), element_type.replicate(bits))
    }

    /// With no operator it is a copy.
    pub(super) fn between_ranges(
        &mut self,
        variant: &mut Variant,
        operator: Option<Operator>,
        dst: Region,
        src: Region,
    ) -> Instruction {
        let (operator, source) = (operator.map_or(OPERATOR_COPY, operator_code), self.memory.locate(src).0 as u32);
        self.contiguous(variant, operator, self.memory.element_type(dst.buffer), self.memory.locate(dst), source)
    }

    pub(super) fn tensor_op(&mut self, variant: &mut Variant, op: &TensorOp) -> Instruction {
        let (operator, dst, src, source) = match op {
            TensorOp::Fill { dst, bits } => (OPERATOR_FILL, dst, None, dst.element_type.replicate(*bits)),
            TensorOp::Copy { dst, src } if dst == src => return Instruction { head: OPCODE_SKIP, a: 0, b: 0, c: 0 },
            TensorOp::Copy { dst, src } => (OPERATOR_COPY, dst, Some(src), self.address(src)),
            TensorOp::Reduce { operator, dst, src } => (operator_code(*operator), dst, Some(src), self.address(src)),
            TensorOp::Evaluated { .. } => unreachable!("what a host has evaluated is only ever checked"),
        };
        let is_plain = |view: &View| view.footprint.is_contiguous() && view.element_type == dst.element_type;
        if is_plain(dst) && src.is_none_or(is_plain) {
            let range = (self.address(dst).into(), dst.footprint.bytes());
            return self.contiguous(variant, operator, dst.element_type, range, source);
        }

        variant.strided_transfers = true;
        variant.narrow |= dst.element_type.size() < 4;
        let (to, from) = (axes(dst), src.map(axes).unwrap_or_default());
        let (first, axes) = (self.code_length + self.views.len(), (to.len() + from.len()) as u32);
        self.views.push(Instruction { head: self.address(dst), a: to.len() as u32, b: source, c: from.len() as u32 });
        self.views.extend(to.into_iter().chain(from));
        self.fuel += dst.len() / u64::from(self.tuning.lanes) * u64::from(axes + 3);
        let source_type = type_code(src.unwrap_or(dst).element_type) << SOURCE_TYPE_SHIFT;
        let head = head(OPCODE_STRIDED_TRANSFER, operator, dst.element_type) | source_type;
        Instruction { head, a: first as u32, b: axes, c: dst.len() as u32 }
    }

    fn address(&self, view: &View) -> u32 {
        (self.memory.offset_of(view.footprint.buffer) + view.footprint.starts[0] as u64) as u32
    }

    /// `source` is an address, or the word to fill with.
    fn contiguous(
        &mut self,
        variant: &mut Variant,
        operator: u32,
        element_type: ElementType,
        (offset, bytes): (u64, u64),
        source: u32,
    ) -> Instruction {
        self.fuel += bytes / u64::from(4 * self.tuning.lanes);
        variant.narrow |= element_type.size() < 4;
        let opcode = if bytes > self.tuning.small_transfer_bytes.into() {
            variant.wide_transfers = true;
            let is_ragged = !offset.is_multiple_of(16) || !bytes.is_multiple_of(16);
            variant.small_transfers |= is_ragged;
            OPCODE_WIDE_TRANSFER | if is_ragged { RAGGED } else { 0 }
        } else {
            variant.small_transfers = true;
            OPCODE_SMALL_TRANSFER
        };
        Instruction { head: head(opcode, operator, element_type), a: offset as u32, b: source, c: bytes as u32 }
    }
}

fn head(opcode: u32, operator: u32, element_type: ElementType) -> u32 {
    opcode | operator << OPERATOR_SHIFT | type_code(element_type) << TYPE_SHIFT
}

/// The stride and the count of each axis, the innermost first.
fn axes(View { footprint, element_type }: &View) -> Vec<Instruction> {
    let size = element_type.size() as u64;
    let outer = footprint.axes.iter().rev().map(|axis| (axis.stride, axis.count));
    let all = [(size as i64, footprint.run_bytes / size)].into_iter().chain(outer).filter(|&(_, count)| count > 1);
    all.map(|(stride, count)| Instruction { head: stride as u32, a: count as u32, b: 0, c: 0 }).collect()
}

fn type_code(element_type: ElementType) -> u32 {
    match element_type {
        ElementType::F32 => TYPE_F32,
        ElementType::I32 => TYPE_I32,
        ElementType::U32 => TYPE_U32,
        ElementType::F16 => TYPE_F16,
        ElementType::Bf16 => TYPE_BF16,
        ElementType::I8 => TYPE_I8,
        ElementType::U8 => TYPE_U8,
    }
}

fn operator_code(operator: Operator) -> u32 {
    match operator {
        Operator::Sum => OPERATOR_SUM,
        Operator::Prod => OPERATOR_PROD,
        Operator::Max => OPERATOR_MAX,
        Operator::Min => OPERATOR_MIN,
    }
}
