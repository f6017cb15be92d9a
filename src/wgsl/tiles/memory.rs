//! Loads, stores and barriers.

use super::budget::{Result, Stop};
use super::state::State;
use super::tile::Tile;
use super::value::{Root, Value};
use super::walk::Walk;

/// For each lane that may access a tile, its elements if they are known.
type Accesses = Vec<(usize, Option<std::ops::Range<usize>>)>;

impl Walk<'_> {
    /// What a tile holds is never known.
    pub(super) fn load(&mut self, state: &State, pointer: &Value) -> Result<Value> {
        match *pointer {
            Value::Pointer(Root::Variable(slot), ref path) => return Ok(state.variables[slot].at(path).clone()),
            Value::Pointer(Root::Tile(_, slot), _) => {
                let (tile, mut is_fresh, mut reads_anywhere) = (&state.tiles[slot], true, false);
                for (lane, elements) in self.accesses(state, pointer)? {
                    match elements {
                        Some(elements) => is_fresh &= tile.is_fresh_for(lane, elements),
                        None => reads_anywhere = true,
                    }
                }
                if reads_anywhere {
                    self.kernel.budget.spend(tile.len())?;
                    is_fresh &= tile.is_all_fresh();
                }
                if !is_fresh {
                    self.refute(pointer)?;
                }
            }
            _ => {}
        }
        Ok(Value::Unknown)
    }

    pub(super) fn store(&mut self, state: &mut State, pointer: &Value, value: Value) -> Result {
        match *pointer {
            Value::Pointer(Root::Variable(slot), ref path) => {
                let variable = &mut state.variables[slot];
                self.kernel.budget.spend(variable.scalars())?;
                *variable = variable.with(path, value).unwrap_or(Value::Unknown);
            }
            Value::Pointer(Root::Tile(_, slot), _) => {
                let (accesses, mut writes_anywhere) = (self.accesses(state, pointer)?, false);
                let tile = &mut state.tiles[slot];
                // Copying a tile that a branch shares takes a fraction of a step for each element.
                self.kernel.budget.spend(tile.len() / 16)?;
                for (lane, elements) in accesses {
                    match elements {
                        Some(elements) => tile.overwrite(lane, elements),
                        None => writes_anywhere = true,
                    }
                }
                if writes_anywhere {
                    self.kernel.budget.spend(tile.len())?;
                    tile.write_anywhere();
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives up on the tile that `pointer` points into, if any.
    pub(super) fn refute(&mut self, pointer: &Value) -> Result {
        if let Value::Pointer(Root::Tile(tile, _), _) = pointer {
            self.unrefuted.remove(tile);
        }
        if self.unrefuted.is_empty() { Err(Stop) } else { Ok(()) }
    }

    pub(super) fn workgroup_barrier(&self, state: &mut State) -> Result {
        self.kernel.budget.spend(self.kernel.lanes)?;
        if self.kernel.barriers_are_uniform && !state.lanes.contains(&false) {
            self.change_tiles(state, Tile::pass_barrier)?;
        }
        Ok(())
    }

    pub(super) fn change_tiles(&self, state: &mut State, change: fn(&mut Tile)) -> Result {
        self.kernel.budget.spend(state.tiles.iter().map(Tile::len).sum())?;
        state.tiles.iter_mut().for_each(change);
        Ok(())
    }

    /// Empty for a tile that is live already.
    fn accesses(&mut self, state: &State, pointer: &Value) -> Result<Accesses> {
        let Value::Pointer(Root::Tile(tile, _), path) = pointer else { return Ok(Vec::new()) };
        if !self.unrefuted.contains(tile) {
            return Ok(Vec::new());
        }
        self.accesses_passed += 1;
        let part = self.kernel.layout.part(self.kernel.linked.module.global_variables[*tile].ty, path).ok_or(Stop)?;
        self.kernel.budget.spend(self.kernel.lanes + state.lanes().count() * (path.len() + part.elements as usize))?;
        Ok(state.lanes().map(|lane| (lane, part.in_lane(lane))).collect())
    }
}
