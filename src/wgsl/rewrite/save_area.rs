//! Lays out the variables that a core saves, one after another, in its part of the state binding.

use naga::{
    Barrier, BinaryOperator, Expression, Function, GlobalVariable, Handle, Module, Statement, Type, TypeInner,
    UniqueArena,
};

use super::prologue::Builtins;
use super::runtime::{OfForm, Runtime};
use super::spill::{SavedBy, Spill, WordTypes, words};
use super::writer::{Expr, Writer};

/// Cores do not share a cache line.
const LINE_WORDS: u64 = 32;

/// A variable that is saved.
pub(super) struct Saved {
    pub name: String,
    pub pointer: Expression,
    pub inner: TypeInner,
    pub saved_by: SavedBy,
}

pub(super) struct SaveArea {
    variables: Vec<Saved>,
    types: UniqueArena<Type>,
    word_types: WordTypes,
    state: Handle<GlobalVariable>,
    /// Returns the address of core 0's area.
    first_area: Handle<Function>,
    builtins: Builtins,
    lanes: u32,
    /// In the lean form, which of two slots this round reads. One lane may save before another has restored.
    slot: Option<Handle<GlobalVariable>>,
}

impl SaveArea {
    pub(super) fn new(module: &mut Module, runtime: &Runtime, builtins: Builtins, variables: Vec<Saved>) -> Self {
        let word_types = WordTypes::new(&mut module.types);
        let lanes = module.entry_points[0].workgroup_size.into_iter().fold(1, u32::saturating_mul);
        let types = module.types.clone();
        let slot = if let OfForm::Lean { slot, .. } = runtime.own { Some(slot) } else { None };
        Self {
            variables,
            types,
            word_types,
            state: runtime.state,
            first_area: runtime.saved_values,
            builtins,
            lanes,
            slot,
        }
    }

    /// For each core.
    pub(super) fn words(&self) -> u64 {
        let words = self.variables.iter().map(|variable| self.words_of(variable)).sum::<u64>();
        // A few words are not padded, so that the most cores still fit one binding.
        if words < LINE_WORDS / 2 { words } else { words.next_multiple_of(LINE_WORDS) }
    }

    /// The words of a core for each variable, the largest first.
    pub(super) fn contents(&self) -> Vec<(String, u64)> {
        let mut all: Vec<_> =
            self.variables.iter().map(|variable| (variable.name.clone(), self.words_of(variable))).collect();
        all.sort_by_key(|&(_, words)| std::cmp::Reverse(words));
        all
    }

    fn words_of(&self, variable: &Saved) -> u64 {
        let copies = match variable.saved_by {
            SavedBy::EachLane => self.lanes,
            SavedBy::OneLane if self.slot.is_some() => 2,
            _ => 1,
        };
        words(&self.types, &variable.inner) * u64::from(copies)
    }

    /// Lanes save and restore parts of it that others write and read, so a barrier must come between.
    pub(super) fn has_workgroup_memory(&self) -> bool {
        self.variables.iter().any(|variable| variable.saved_by == SavedBy::Workgroup)
    }

    /// `speaks` is true in some lane, and only in those that have the values which are the same in all.
    pub(super) fn save(&self, writer: &mut Writer, speaks: Expr) {
        self.transfer_all(writer, Some(speaks));
    }

    pub(super) fn restore_when(&self, writer: &mut Writer, condition: Expr) {
        writer.when(condition, |writer| self.transfer_all(writer, None));
        if self.has_workgroup_memory() {
            writer.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
    }

    fn transfer_all(&self, writer: &mut Writer, saves: Option<Expr>) {
        let Builtins { lane, core, .. } = self.builtins;
        let spill = Spill {
            types: &self.types,
            word_types: &self.word_types,
            state: self.state,
            lane,
            lanes: self.lanes,
            saves,
        };
        // The host refuses a launch whose addresses would wrap.
        let first_area = writer.call(self.first_area, Vec::new());
        let offset = writer.with_number(BinaryOperator::Multiply, core, self.words() as u32);
        let mut address = writer.binary(BinaryOperator::Add, first_area, offset);
        for variable in &self.variables {
            let pointer = writer.emit(variable.pointer.clone());
            let first = match (variable.saved_by, self.slot) {
                (SavedBy::EachLane, _) => writer.binary(BinaryOperator::Add, address, lane),
                (SavedBy::OneLane, Some(slot)) => {
                    let read = writer.load(Expression::GlobalVariable(slot));
                    let slot = writer.with_number(BinaryOperator::ExclusiveOr, read, saves.is_some().into());
                    let offset = writer.with_number(BinaryOperator::Multiply, slot, self.words_of(variable) as u32 / 2);
                    writer.binary(BinaryOperator::Add, address, offset)
                }
                _ => address,
            };
            spill.transfer(writer, pointer, &variable.inner, first, variable.saved_by);
            address = writer.with_number(BinaryOperator::Add, address, self.words_of(variable) as u32);
        }
    }
}
