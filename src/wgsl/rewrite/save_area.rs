//! Lays out the variables that a core saves, one after another, in its part of the state binding.

use naga::{
    Barrier, BinaryOperator, Expression, Function, GlobalVariable, Handle, Module, Statement, Type, TypeInner,
    UniqueArena,
};

use super::prologue::Builtins;
use super::runtime::{OfForm, Runtime};
use super::spill::{SavedBy, Spill, WordTypes, words};
use super::writer::{Expr, Writer};
use crate::wgsl::layout::LEAN_DEALT;

/// Cores do not share a cache line.
const LINE_WORDS: u64 = 32;
/// Each word that is dealt to a lane costs every lane two selects.
const MOST_DEALT: u32 = 16;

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
    /// The indices of the variables that `deal` hands out, and `save` leaves alone.
    dealt: Vec<usize>,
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
            dealt: Vec::new(),
        }
    }

    /// Chooses variables for `deal`. Every lane must have their values, so none may return early.
    pub(super) fn deal_uniform_values(&mut self) {
        let mut room = u64::from(self.lanes.saturating_sub(LEAN_DEALT).min(MOST_DEALT));
        for (index, variable) in self.variables.iter().enumerate() {
            let words = words(&self.types, &variable.inner);
            if variable.saved_by == SavedBy::OneLane && words <= room {
                room -= words;
                self.dealt.push(index);
            }
        }
    }

    pub(super) fn lanes(&self) -> u32 {
        self.lanes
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

    /// The address and the word that this lane is to save in the lean runtime's one store, or zeros.
    pub(super) fn deal(&self, writer: &mut Writer) -> [Expr; 2] {
        let (spill, addresses) = (self.spill(None), self.addresses(writer, true));
        let (mut store, mut lane) = ([writer.number(0); 2], LEAN_DEALT);
        for &index in &self.dealt {
            let variable = &self.variables[index];
            let pointer = writer.emit(variable.pointer.clone());
            for (offset, word) in (0..).zip(spill.words_at(writer, pointer, &variable.inner)) {
                let is_mine = writer.with_number(BinaryOperator::Equal, self.builtins.lane, lane);
                let address = writer.with_number(BinaryOperator::Add, addresses[index], offset);
                store = [writer.select(is_mine, address, store[0]), writer.select(is_mine, word, store[1])];
                lane += 1;
            }
        }
        store
    }

    fn transfer_all(&self, writer: &mut Writer, saves: Option<Expr>) {
        let (spill, addresses) = (self.spill(saves), self.addresses(writer, saves.is_some()));
        for (index, (variable, address)) in self.variables.iter().zip(addresses).enumerate() {
            if saves.is_none() || !self.dealt.contains(&index) {
                let pointer = writer.emit(variable.pointer.clone());
                spill.transfer(writer, pointer, &variable.inner, address, variable.saved_by);
            }
        }
    }

    fn spill(&self, saves: Option<Expr>) -> Spill<'_> {
        let Self { types, word_types, state, lanes, .. } = self;
        Spill { types, word_types, state: *state, lane: self.builtins.lane, lanes: *lanes, saves }
    }

    /// Of each variable's first word, for this lane.
    fn addresses(&self, writer: &mut Writer, saves: bool) -> Vec<Expr> {
        let Builtins { lane, core, .. } = self.builtins;
        // The host refuses a launch whose addresses would wrap.
        let first_area = writer.call(self.first_area, Vec::new());
        let offset = writer.with_number(BinaryOperator::Multiply, core, self.words() as u32);
        let mut address = writer.binary(BinaryOperator::Add, first_area, offset);
        let address_of = |variable: &Saved| {
            let first = match (variable.saved_by, self.slot) {
                (SavedBy::EachLane, _) => writer.binary(BinaryOperator::Add, address, lane),
                (SavedBy::OneLane, Some(slot)) => {
                    let read = writer.load(Expression::GlobalVariable(slot));
                    let slot = writer.with_number(BinaryOperator::ExclusiveOr, read, saves.into());
                    let offset = writer.with_number(BinaryOperator::Multiply, slot, self.words_of(variable) as u32 / 2);
                    writer.binary(BinaryOperator::Add, address, offset)
                }
                _ => address,
            };
            address = writer.with_number(BinaryOperator::Add, address, self.words_of(variable) as u32);
            first
        };
        self.variables.iter().map(address_of).collect()
    }
}
