//! Compares what every output chunk is made of with the collective's definition.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::areas::Lowered;
use super::call::Case;
use super::collective::{Collective, Geometry};
use crate::analysis::{Event, Exhausted, Piece, Provenance, Term, Walked, walk};
use crate::ir::{BufferIdx, Operator, Region};
use crate::limits;
use crate::report::{Finding, FindingKind, Result, Site};
use crate::source::Origin;
use crate::wording::listed;

const MOST_FINDINGS: usize = 1000;

/// Which line a wrong chunk points at, beside its last writer.
#[derive(Clone, Copy)]
pub(super) struct Blame<'a> {
    /// Gives a line and its label for a rank and a chunk.
    pub suspect: &'a dyn Fn(u32, u32) -> Option<(Origin, &'static str)>,
    /// With no suspect, point at the last sum in the chunk's history.
    pub or_last_sum: bool,
}

/// The pieces that the proofs of a schedule may follow, over all its sizes and placements.
pub(super) struct Allowance {
    limit: u64,
    pub left: u64,
    origin: Origin,
}

impl Allowance {
    /// For a schedule that starts at `origin`.
    pub(super) fn for_steps(steps: u64, origin: Origin) -> Self {
        let limit = limits::PIECES_PROVED + limits::PIECES_PROVED_FOR_A_STEP * steps;
        Self { limit, left: limit, origin }
    }
}

impl Lowered {
    /// Finds hangs and races and, with neither, proves the collective.
    pub(super) fn examine(&self, allowance: &mut Allowance, blame: Blame) -> Result<Vec<Finding>> {
        let model = &self.program.0;
        let mut provenance = Provenance::new(model, &mut allowance.left);
        let mut followed = Ok(());
        let Walked { mut findings, is_complete, has_varying_order, .. } = walk(model, &mut |event| {
            if let (Event::Ran(operation), Ok(())) = (event, &followed) {
                followed = provenance.run(operation);
            }
        });
        if let Some(limit) = findings.iter().find(|finding| !is_complete && finding.kind() == FindingKind::Invalid) {
            return Err(limit.clone().into());
        }
        // After a hang there is no output, and after a race it depends on the interleaving.
        let has_output =
            !findings.iter().any(|finding| matches!(finding.kind(), FindingKind::Deadlock | FindingKind::Race));
        if !has_output || self.case.geometry.collective == Collective::Other {
            return Ok(findings);
        }
        let about_all = |kind, message| Finding::new(kind, message).at(model.declarations.place(allowance.origin), "");
        let too_many = |Exhausted| {
            about_all(FindingKind::Invalid, format!("the proof passes the limit of {} pieces", allowance.limit))
                .note("a piece is a range of chunks that steps have treated alike; a step is followed for each")
                .with_help("use fewer and larger chunks")
        };
        findings.extend(followed.and_then(|()| Proof::new(self, provenance).findings(blame)).map_err(too_many)?);
        if has_varying_order {
            let message =
                "the result was proved for one interleaving only: blocks take turns at the same chunks, in any order";
            findings.push(about_all(FindingKind::NotExplored, message.to_owned()));
        }
        Ok(findings)
    }
}

/// Neighbouring elements of an output that are wrong in the same way.
struct Wrong {
    rank: u32,
    elements: Range<u32>,
    faults: Vec<String>,
}

/// `provenance` has run all of `lowered`. It counts in elements, and findings in chunks.
pub(super) struct Proof<'a> {
    lowered: &'a Lowered,
    provenance: Provenance<'a>,
    chunk_elements: u32,
    /// The rank of each input buffer.
    owners: HashMap<BufferIdx, u32>,
}

impl<'a> Proof<'a> {
    pub(super) fn new(lowered: &'a Lowered, provenance: Provenance<'a>) -> Self {
        let owners = (0..).zip(&lowered.areas).map(|(rank, areas)| (areas.input.0, rank)).collect();
        Self { lowered, provenance, chunk_elements: lowered.case.chunk_elements as u32, owners }
    }

    /// Whether one rank's output is as `geometry` defines it.
    pub(super) fn holds_on(&mut self, geometry: Geometry, rank: u32) -> Result<bool, Exhausted> {
        let mut wrong = Vec::new();
        self.compare_outputs(geometry, rank..rank + 1, &mut wrong, 1)?;
        Ok(wrong.is_empty())
    }

    fn findings(mut self, blame: Blame) -> Result<Vec<Finding>, Exhausted> {
        let mut wrong = Vec::new();
        // One wrong chunk is an answer, even if there is no room to look at the others.
        let Case { geometry, element_type, operator, .. } = self.lowered.case;
        match self.compare_outputs(geometry, 0..geometry.ranks, &mut wrong, MOST_FINDINGS) {
            Err(exhausted) if wrong.is_empty() => return Err(exhausted),
            _ => {}
        }
        let mut findings: Vec<_> = wrong.into_iter().map(|wrong| self.wrong_result(wrong, blame)).collect();
        let rounds = element_type.is_float() && matches!(operator, Operator::Sum | Operator::Prod);
        if findings.is_empty() && rounds && geometry.collective == Collective::AllReduce {
            findings.extend(self.reduction_order());
        }
        Ok(findings)
    }

    /// The elements of a piece are all right or all wrong, as long as their definition keeps its ranks.
    fn compare_outputs(
        &mut self,
        geometry: Geometry,
        of_ranks: Range<u32>,
        wrong: &mut Vec<Wrong>,
        most: usize,
    ) -> Result<(), Exhausted> {
        // With each element as a chunk, the definitions are the same.
        let (geometry, mut proved) =
            (Geometry { chunks: geometry.chunks * self.chunk_elements, ..geometry }, HashSet::new());
        for rank in of_ranks {
            let output = self.lowered.output(rank);
            for piece in self.provenance.pieces(output).collect::<Vec<_>>() {
                let elements = piece.elements.start - output.start..piece.elements.end - output.start;
                let mut element = elements.start;
                while element < elements.end && wrong.len() < most {
                    let Some((ranks, wanted)) = geometry.definition(rank, element) else { break };
                    let (value, end) = (
                        piece.value.moved((element - elements.start).into()),
                        geometry.same_ranks_until(element).min(elements.end),
                    );
                    // What is proved of one element holds wherever the value and the definition move together.
                    let claim = (value.moved(-i64::from(wanted)), ranks.clone());
                    if !proved.contains(&claim) {
                        let terms = self.provenance.terms(value)?;
                        let faults = self.faults(terms, ranks, wanted);
                        match wrong.last_mut() {
                            _ if faults.is_empty() => drop(proved.insert(claim)),
                            Some(last) if (last.rank, last.elements.end, &last.faults) == (rank, element, &faults) => {
                                last.elements.end = end
                            }
                            _ => wrong.push(Wrong { rank, elements: element..end, faults }),
                        }
                    }
                    element = end;
                }
            }
        }
        Ok(())
    }

    /// How `terms` differ from input element `wanted` of `ranks`, once each.
    fn faults(&self, terms: BTreeMap<Term, u64>, ranks: Range<u32>, wanted: u32) -> Vec<String> {
        let as_input = |term| {
            let Term::Initial { buffer, index } = term else { return None };
            let rank = *self.owners.get(&buffer)?;
            let input = self.lowered.case.region(self.lowered.areas[rank as usize].input.clone());
            input.range().contains(&index).then(|| (rank, index - input.start))
        };
        let (mut present, mut doubled, mut foreign, mut undefined) = (Vec::new(), Vec::new(), Vec::new(), false);
        for (term, count) in terms {
            match as_input(term) {
                Some((rank, element)) if element == wanted && ranks.contains(&rank) => {
                    present.push(rank);
                    // A maximum or a minimum is the same with a term repeated.
                    if count > 1 && matches!(self.lowered.case.operator, Operator::Sum | Operator::Prod) {
                        doubled.push(format!(
                            "rank {rank} {}",
                            if count == 2 { "twice".to_owned() } else { format!("{count} times") }
                        ));
                    }
                }
                Some((rank, element)) => {
                    let part = if element % self.chunk_elements == wanted % self.chunk_elements {
                        ""
                    } else {
                        "another part of "
                    };
                    foreign.push(format!("{part}input chunk {} of rank {rank}", element / self.chunk_elements));
                }
                None => undefined = true,
            }
        }
        let wanted = wanted / self.chunk_elements;
        let missing =
            listed(ranks.filter(|rank| present.binary_search(rank).is_err()).map(|rank| format!("rank {rank}")));
        let faults = [
            (!missing.is_empty()).then(|| format!("is missing input chunk {wanted} of {missing}")),
            (!doubled.is_empty()).then(|| format!("holds input chunk {wanted} of {}", listed(doubled))),
            (!foreign.is_empty()).then(|| format!("wrongly holds {}", listed(foreign))),
            undefined.then(|| "holds uninitialised data".to_owned()),
        ];
        faults.into_iter().flatten().collect()
    }

    fn piece(&self, rank: u32, element: u32) -> Option<Piece> {
        let output = self.lowered.output(rank);
        self.provenance.pieces(Region { start: output.start + element, len: 1, ..output }).next()
    }

    /// The step that last added to an element of an output, unless that is also its last writer.
    fn last_sum(&self, rank: u32, element: u32) -> Option<(Site, String)> {
        let (Piece { writer, adder, .. }, model) = (self.piece(rank, element)?, &self.lowered.program.0);
        let adder = adder.filter(|&adder| writer.is_some_and(|writer| model[writer].origin != model[adder].origin))?;
        Some((model.site(adder), format!("{} last adds to it", model.actor(adder))))
    }

    /// The step that last wrote an element of an output, or else the rank.
    fn last_write(&self, rank: u32, element: u32) -> (Site, String) {
        let model = &self.lowered.program.0;
        match self.piece(rank, element).and_then(|piece| piece.writer) {
            Some(writer) => (model.site(writer), format!("{} writes it last", model.actor(writer))),
            None => {
                let origin = self.lowered.areas[rank as usize].origin;
                (
                    model.declarations.place(origin).into(),
                    format!("no {} of rank {rank} writes it", model.declarations.terms.phrases().operation),
                )
            }
        }
    }

    fn wrong_result(&self, Wrong { rank, elements, faults }: Wrong, blame: Blame) -> Finding {
        let (declarations, size) = (&self.lowered.program.0.declarations, self.chunk_elements);
        let ((site, text), chunk) = (self.last_write(rank, elements.start), elements.start / size);
        let part = if elements.start == chunk * size && elements.len() >= size as usize { "" } else { "part of " };
        let message = format!("{part}output chunk {chunk} of rank {rank} {}", faults.join(", and "));
        let mut finding = Finding::new(FindingKind::WrongResult, message).at(site, text);
        let suspect = (blame.suspect)(rank, chunk)
            .map(|(origin, text)| (declarations.site(origin), text.into()))
            .or_else(|| if blame.or_last_sum { self.last_sum(rank, elements.start) } else { None });
        if let Some((site, text)) = suspect {
            finding = finding.at(site, text);
        }
        finding.occurrences = (elements.end.div_ceil(size) - chunk).into();
        finding.with_help(declarations.terms.phrases().wrong_result_help)
    }

    fn reduction_order(&self) -> Option<Finding> {
        let first_difference = |rank| {
            let (elements, ..) =
                self.provenance.pairs(self.lowered.output(0), self.lowered.output(rank)).find(|(_, a, b)| a != b)?;
            Some((elements.start, rank))
        };
        let (element, rank) = (1..self.lowered.case.geometry.ranks).filter_map(first_difference).min()?;
        let chunk = element / self.chunk_elements;
        let message = format!(
            "ranks 0 and {rank} add the inputs of chunk {chunk} in different orders, so floats may differ between ranks"
        );
        let sites = [0, rank].map(|rank| self.last_write(rank, element));
        let finding = sites
            .into_iter()
            .fold(Finding::new(FindingKind::ReductionOrder, message), |finding, (site, text)| finding.at(site, text));
        Some(
            finding
                .with_help("if ranks must agree bit for bit, reduce each chunk on one rank and send the result round"),
        )
    }
}
