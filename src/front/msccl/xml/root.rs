//! Finds the root of a `reduce` or a `broadcast`, which a file does not state.
//!
//! One walk scores all ranks by fingerprints. That only chooses the root: a proof or a run then judges it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::PoisonError;

use super::fingerprint::{Fingerprint, Fingerprints};
use super::lower::lower;
use super::{Algorithm, Call, Placement, Setup};
use crate::analysis::{Event, Exhausted, Provenance, walk};
use crate::front::msccl::areas::Lowered;
use crate::front::msccl::collective::Collective;
use crate::front::msccl::proof::Proof;
use crate::ir::Operator;
use crate::report::{Error, FindingKind, Result};

/// All that the search depends on.
pub(super) type Search = (Option<Placement>, Operator, u32);

/// How near the outputs are to those of one root, in one placement.
#[derive(Clone, Copy, Default)]
struct Score {
    is_right: bool,
    /// The terms of all output chunks, up to as many as each should have.
    terms: u64,
}

impl Algorithm {
    pub(super) fn find_root(&self, call: Call) -> Result<Option<u32>> {
        let setup = self.setup(call)?;
        if call.root.is_some() || !self.collective.has_root() {
            return Ok(call.root);
        }
        let search = (call.placement, call.operator, setup.chunks_in_a_message);
        let roots = || self.roots.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&root) = roots().get(&search) {
            return Ok(Some(root));
        }
        let mut scores = Vec::new();
        for placement in self.placements_of(call) {
            // A schedule need work only at the sizes that it declares.
            let own = match self.scores(Setup { placement, ..setup }) {
                Ok(Some(own)) => Some(own),
                _ => self.scores(self.setups(call.placement(placement), setup.runtime)?[0])?,
            };
            scores.extend(own);
        }
        let merit = |&rank: &usize| {
            let right: Vec<_> = scores.iter().map(|own| own[rank].is_right).collect();
            (Reverse(right), Reverse(scores.iter().map(|own| own[rank].terms).sum::<u64>()))
        };
        let root = (0..self.ranks.len()).min_by_key(merit).expect("a schedule has a rank") as u32;
        roots().insert(search, root);
        Ok(Some(root))
    }

    /// For each rank as the root. A hang leaves nothing to score.
    fn scores(&self, setup: Setup) -> Result<Option<Vec<Score>>> {
        let lowered = lower(self, Setup { chunk_elements: 1, ..setup }, Vec::new())?;
        let model = &lowered.program.0;
        let mut order = Vec::new();
        let walked = walk(model, &mut |event| {
            if let Event::Ran(operation) = event {
                order.push(operation);
            }
        });
        if !walked.is_complete {
            return Err(self.search_too_long());
        }
        if walked.findings.iter().any(|finding| finding.kind() == FindingKind::Deadlock) {
            return Ok(None);
        }
        let mut fingerprints = Fingerprints::new(model, self.allowance().left);
        order
            .iter()
            .try_for_each(|&at| fingerprints.run(model[at].action()))
            .map_err(|Exhausted| self.search_too_long())?;
        if self.collective == Collective::Broadcast {
            return Ok(Some(self.broadcast_scores(&lowered, &fingerprints)));
        }

        let mut scores = self.reduce_scores(&lowered, &fingerprints);
        if matches!(setup.operator, Operator::Max | Operator::Min) {
            // A repeated term changes a fingerprint but no maximum, so ranks with enough terms need a proof.
            let enough = self.ranks.len() as u64 * u64::from(self.chunks);
            let mut allowance = self.allowance().left;
            let mut provenance = Provenance::new(model, &mut allowance);
            order.iter().try_for_each(|&at| provenance.run(at)).map_err(|Exhausted| self.search_too_long())?;
            let mut proof = Proof::new(&lowered, provenance);
            let has_root = scores.iter().any(|score| score.is_right);
            for (rank, score) in (0..).zip(&mut scores).filter(|(_, score)| !score.is_right && score.terms == enough) {
                match proof.holds_on(self.geometry(Some(rank)), rank) {
                    Ok(holds) => score.is_right = holds,
                    Err(Exhausted) if has_root => break,
                    Err(Exhausted) => return Err(self.search_too_long()),
                }
            }
        }
        Ok(Some(scores))
    }

    fn reduce_scores(&self, lowered: &Lowered, fingerprints: &Fingerprints) -> Vec<Score> {
        let inputs = lowered.areas.iter().map(|areas| Fingerprint::initial(areas.input.0));
        let sum = inputs.fold(Fingerprint::default(), Fingerprint::plus);
        let score = |rank| {
            let pieces = fingerprints.pieces(lowered.output(rank));
            Score {
                is_right: pieces.iter().all(|(_, held)| held.hash() == sum.hash()),
                terms: pieces.iter().map(|(chunks, held)| chunks.len() as u64 * held.terms.min(sum.terms)).sum(),
            }
        };
        (0..self.ranks.len() as u32).map(score).collect()
    }

    fn broadcast_scores(&self, lowered: &Lowered, fingerprints: &Fingerprints) -> Vec<Score> {
        let inputs = lowered.areas.iter().map(|areas| Fingerprint::initial(areas.input.0).hash());
        let owners: HashMap<_, _> = inputs.zip(0..).collect();
        let mut scores = vec![Score::default(); self.ranks.len()];
        for (chunks, held) in (0..self.ranks.len() as u32).flat_map(|rank| fingerprints.pieces(lowered.output(rank))) {
            if let Some(&owner) = owners.get(&held.hash()) {
                let score: &mut Score = &mut scores[owner];
                score.terms += chunks.len() as u64;
                score.is_right = score.terms == self.ranks.len() as u64 * u64::from(self.chunks);
            }
        }
        scores
    }

    fn search_too_long(&self) -> Error {
        let message = "the search for the root passes the limits of `check`".to_owned();
        self.finding(FindingKind::Invalid, message, self.origin, "").with_help("name the root with `--root`").into()
    }
}
