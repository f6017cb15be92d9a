//! Turns fills, copies and reductions into instructions: small, wide, bulk or strided.

use super::bulk::{Address, Operand, Transfer};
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
    /// An instruction has its index here.
    pub bulk: Vec<Transfer>,
    /// Roughly what all transfers would cost one workgroup.
    pub fuel: u64,
}

impl<'a> Transfers<'a> {
    pub(super) fn new(memory: &'a Memory, tuning: &'a Tuning, code_length: usize) -> Self {
        Self { memory, tuning, code_length, views: Vec::new(), bulk: Vec::new(), fuel: 0 }
    }

    pub(super) fn fill_range(&mut self, variant: &mut Variant, dst: Region, bits: u32) -> Instruction {
        let word = self.memory.element_type(dst.buffer).replicate(bits);
        self.onto_range(variant, OPERATOR_FILL, dst, Operand::Word(word))
    }

    /// With no operator it is a copy.
    pub(super) fn between_ranges(
        &mut self,
        variant: &mut Variant,
        operator: Option<Operator>,
        dst: Region,
        src: Region,
    ) -> Instruction {
        let src = Address { buffer: src.buffer, offset: self.memory.locate(src).0 };
        self.onto_range(variant, operator.map_or(OPERATOR_COPY, operator_code), dst, Operand::Range(src))
    }

    fn onto_range(&mut self, variant: &mut Variant, operator: u32, dst: Region, src: Operand) -> Instruction {
        let (element_type, (offset, bytes)) = (self.memory.element_type(dst.buffer), self.memory.locate(dst));
        variant.narrow |= element_type.size() < 4;
        let dst = Address { buffer: dst.buffer, offset };
        self.contiguous(variant, Transfer { head: fields(operator, element_type), dst, src, bytes })
    }

    pub(super) fn tensor_op(&mut self, variant: &mut Variant, op: &TensorOp) -> Instruction {
        let range = |view| Operand::Range(self.address(view));
        let (operator, dst, src, operand) = match op {
            TensorOp::Fill { dst, bits } => {
                (OPERATOR_FILL, dst, None, Operand::Word(dst.element_type.replicate(*bits)))
            }
            TensorOp::Copy { dst, src } if dst == src => return Instruction { head: OPCODE_SKIP, a: 0, b: 0, c: 0 },
            TensorOp::Copy { dst, src } => (OPERATOR_COPY, dst, Some(src), range(src)),
            TensorOp::Reduce { operator, dst, src } => (operator_code(*operator), dst, Some(src), range(src)),
            TensorOp::Evaluated { .. } => unreachable!("what a host has evaluated is only ever checked"),
        };
        variant.narrow |= dst.element_type.size() < 4;
        let (head, start) = (fields(operator, dst.element_type), self.address(dst));
        if op.is_contiguous() {
            return self.contiguous(variant, Transfer { head, dst: start, src: operand, bytes: dst.footprint.bytes() });
        }

        (variant.strided_transfers, variant.words) = (true, true);
        let (to, from) = (axes(dst), src.map(axes).unwrap_or_default());
        let (first, axes) = (self.code_length + self.views.len(), (to.len() + from.len()) as u32);
        let (a, b, c) = (to.len() as u32, in_shared_block(operand), from.len() as u32);
        self.views.push(Instruction { head: start.offset as u32, a, b, c });
        self.views.extend(to.into_iter().chain(from));
        self.fuel += dst.len() / u64::from(self.tuning.lanes) * u64::from(axes + 3);
        let source_type = type_code(src.unwrap_or(dst).element_type) << SOURCE_TYPE_SHIFT;
        let head = OPCODE_STRIDED_TRANSFER | head | source_type;
        Instruction { head, a: first as u32, b: axes, c: dst.len() as u32 }
    }

    fn address(&self, View { footprint, .. }: &View) -> Address {
        Address {
            buffer: footprint.buffer,
            offset: self.memory.offset_of(footprint.buffer) + footprint.starts[0] as u64,
        }
    }

    fn contiguous(&mut self, variant: &mut Variant, transfer: Transfer) -> Instruction {
        let Transfer { head, dst, src, bytes } = transfer;
        let from = if let Operand::Range(from) = src { from } else { dst };
        let lies_apart = !self.memory.is_shared(dst.buffer) || !self.memory.is_shared(from.buffer);
        if lies_apart || bytes >= self.tuning.bulk_copy_bytes && transfer.suits_the_copy_engine() {
            variant.bulk_transfers = true;
            self.bulk.push(transfer);
            return Instruction { head: OPCODE_BULK_TRANSFER, a: self.bulk.len() as u32 - 1, b: 0, c: 0 };
        }

        self.fuel += bytes / u64::from(4 * self.tuning.lanes);
        let is_ragged = !(dst.offset | bytes).is_multiple_of(16);
        let opcode = if bytes > self.tuning.small_transfer_bytes.into() {
            variant.wide_transfers = true;
            variant.small_transfers |= is_ragged;
            variant.words |= is_ragged;
            OPCODE_WIDE_TRANSFER | if is_ragged { RAGGED } else { 0 }
        } else {
            variant.small_transfers = true;
            variant.words |= is_ragged || !from.offset.is_multiple_of(16);
            OPCODE_SMALL_TRANSFER
        };
        Instruction { head: opcode | head, a: dst.offset as u32, b: in_shared_block(src), c: bytes as u32 }
    }
}

/// An operand as the interpreter has it.
fn in_shared_block(operand: Operand) -> u32 {
    match operand {
        Operand::Range(address) => address.offset as u32,
        Operand::Word(word) => word,
    }
}

fn fields(operator: u32, element_type: ElementType) -> u32 {
    operator << OPERATOR_SHIFT | type_code(element_type) << TYPE_SHIFT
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
