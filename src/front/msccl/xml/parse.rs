//! Reads `algo > gpu > tb > step`. Unknown elements and attributes are passed over.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use quick_xml::events::Event;

use super::element::Element;
use super::loader::Loaders;
use super::numbering::number_steps;
use super::runtime::Protocol;
use super::{Algorithm, Block, Placement, Rank, Step};
use crate::front::msccl::collective::Collective;
use crate::limits;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::{Origin, Source};
use crate::wording::{counted, quoted, unknown};

const LEVELS: [&str; 4] = ["algo", "gpu", "tb", "step"];

/// Each type of step, with whether it receives, reads `src`, writes `dst` and sends.
const STEP_TYPES: [(&str, [bool; 4]); 9] = [
    ("s", [false, true, false, true]),
    ("r", [true, false, true, false]),
    ("rcs", [true, false, true, true]),
    ("rrs", [true, true, false, true]),
    ("rrc", [true, true, true, false]),
    ("rrcs", [true, true, true, true]),
    ("cpy", [false, true, true, false]),
    ("re", [false, true, true, false]),
    ("nop", [false; 4]),
];

pub(crate) fn parse(source: Arc<Source>) -> Result<Algorithm> {
    let refuse = |span: Range<usize>, message: String| {
        Error::from(Finding::new(FindingKind::Invalid, message).at(Origin::text(span).place(Some(&source)), ""))
    };
    let mut xml = quick_xml::Reader::from_str(&source.text);
    let mut builder = Builder { source: &source, schedule: None, rank: 0, block_ids: HashSet::new() };
    let mut loaders = Loaders::new();
    // The open elements, of which the first `understood` are levels of the schedule.
    let mut open = Vec::new();
    let mut understood = 0;
    loop {
        let start = xml.buffer_position() as usize;
        let event = xml.read_event().map_err(|error| {
            let at = xml.error_position() as usize;
            refuse(at..at, format!("the XML is malformed: {error}"))
        })?;
        let span = start..xml.buffer_position() as usize;
        let text = source.text.get(span.clone()).unwrap_or_default();
        loaders.read_syntax(&event, text, span.clone());
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                if open.len() == limits::NESTING {
                    return Err(refuse(span, format!("elements pass the nesting limit of {}", limits::NESTING)));
                }
                let known = open.len() == understood && LEVELS.get(understood) == Some(&tag.local_name().as_ref());
                if known {
                    let refuse = |message| refuse(span.clone(), message);
                    let element = Element::new(tag, span.clone()).map_err(refuse)?;
                    builder.add(understood, &element).map_err(refuse)?;
                    let schedule = builder.schedule.as_ref().expect("the first element begins the schedule");
                    loaders.read_element(LEVELS[understood], &element, schedule);
                } else if open.is_empty() {
                    let name = quoted(tag.name().as_ref());
                    return Err(refuse(span, format!("the root element of a schedule is `algo`, not {name}")));
                }
                if matches!(event, Event::Start(_)) {
                    open.push(span);
                    understood += usize::from(known);
                }
            }
            Event::End(_) => {
                open.pop();
                understood = understood.min(open.len());
            }
            Event::DocType(text) if text.contains("<!ENTITY") => {
                return Err(refuse(
                    start..start,
                    "the file declares XML entities; the limit for those is 0".to_owned(),
                ));
            }
            Event::Eof => break,
            _ => {}
        }
    }
    if let Some(span) = open.pop() {
        return Err(refuse(span, "the file ends before this element is closed".to_owned()));
    }
    let mut schedule = builder.schedule.ok_or_else(|| refuse(0..0, "the file has no `algo` element".to_owned()))?;
    if schedule.ranks.iter().all(|rank| rank.blocks.is_empty()) {
        return Err(schedule.invalid("the schedule has no `tb` element".to_owned(), schedule.origin));
    }
    number_steps(&mut schedule);
    schedule.refusals = loaders.finish(&schedule);
    Ok(schedule)
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    schedule: Option<Algorithm>,
    /// The open `gpu`, and the ids of its thread blocks.
    rank: usize,
    block_ids: HashSet<u32>,
}

impl Builder<'_> {
    fn add(&mut self, level: usize, element: &Element) -> Result<(), String> {
        let Some(schedule) = &mut self.schedule else {
            self.schedule = Some(algorithm(self.source, element)?);
            return Ok(());
        };
        let ranks = schedule.ranks.len();
        let in_range = |name: &str, rank: u32| match rank as usize {
            rank if rank < ranks => Ok(rank),
            _ => Err(format!("`{name}` is {rank}, but the schedule has {}", counted(ranks, "rank"))),
        };
        let origin = Origin::text(element.span.clone());
        match LEVELS[level] {
            "gpu" => {
                self.rank = in_range("id", element.number("id", None)?)?;
                self.block_ids.clear();
                let rank = &mut schedule.ranks[self.rank];
                if rank.origin.replace(origin).is_some() {
                    return Err(format!("there is already a `gpu` with id {}", self.rank));
                }
                rank.scratch_chunks = element.number("s_chunks", Some(0))?;
            }
            "tb" => {
                let id = element.number("id", None)?;
                if !self.block_ids.insert(id) {
                    return Err(format!("rank {} already has a `tb` with id {id}", self.rank));
                }
                let peer = |name| element.index(name)?.map(|peer| in_range(name, peer).map(|_| peer)).transpose();
                let (send, receive, channel) = (peer("send")?, peer("recv")?, element.number("chan", Some(0))?);
                schedule.ranks[self.rank].blocks.push(Block { id, send, receive, channel, steps: Vec::new(), origin });
            }
            "step" => {
                if let Some(block) = schedule.ranks[self.rank].blocks.last_mut() {
                    block.steps.push(step(block, element)?);
                }
            }
            _ => return Err("the file has a second `algo` element".to_owned()),
        }
        Ok(())
    }
}

fn algorithm(source: &Arc<Source>, element: &Element) -> Result<Algorithm, String> {
    let ranks: u32 = element.number("ngpus", None)?;
    if !(1..=limits::RANKS).contains(&ranks) {
        return Err(format!("`ngpus` is {ranks}, but must be from 1 to the limit of {}", limits::RANKS));
    }
    let collective = Collective::named(element.text("coll").unwrap_or_default());
    let chunks: u32 = element.number("nchunksperloop", None)?;
    if chunks == 0 {
        return Err("`nchunksperloop` must be at least 1".to_owned());
    }
    if collective.divides_chunks() && !chunks.is_multiple_of(ranks) {
        return Err(format!(
            "{} needs `nchunksperloop` ({chunks}) to be a multiple of `ngpus` ({ranks})",
            collective.name()
        ));
    }
    let protocol = Protocol::from_name(element.text("proto").unwrap_or("Simple"))?;
    let in_place = element.flag("inplace", false)?;
    let declared = [(in_place, Placement::InPlace), (element.flag("outofplace", !in_place)?, Placement::OutOfPlace)];
    let placements: Vec<_> =
        declared.into_iter().filter_map(|(declared, placement)| declared.then_some(placement)).collect();
    if placements.is_empty() {
        return Err("`inplace` and `outofplace` are both 0, so no call can use the schedule".to_owned());
    }
    let most = match element.number("maxBytes", Some(128 << 20))? {
        0 => u64::MAX,
        most => most,
    };
    Ok(Algorithm {
        source: source.clone(),
        origin: Origin::text(element.span.clone()),
        collective,
        chunks,
        protocol,
        placements,
        sizes: element.number("minBytes", Some(0))?..=most,
        ranks: (0..ranks).map(|_| Rank::default()).collect(),
        refusals: Vec::new(),
        surprises: Vec::new(),
        roots: Mutex::default(),
    })
}

fn step(block: &Block, element: &Element) -> Result<Step, String> {
    let name = element.required("type")?;
    let known = STEP_TYPES.iter().find(|(known, _)| *known == name);
    let [receives, reads, writes, sends] =
        known.ok_or_else(|| unknown("step type", name, STEP_TYPES.map(|(name, _)| name)))?.1;
    for (needed, peer, attribute) in [(receives, block.receive, "recv"), (sends, block.send, "send")] {
        if needed && peer.is_none() {
            return Err(format!("a step of type `{name}` needs a peer, but `{attribute}` of tb {} is -1", block.id));
        }
    }
    let dependency = match element.index("depid")? {
        Some(id) => Some((id, element.index("deps")?.unwrap_or(0))),
        None => None,
    };
    Ok(Step {
        position: block.steps.len() as u32,
        receives,
        sends,
        accumulates: name == "re",
        // An operand that the step does not use holds junk.
        src: reads.then(|| element.operand("srcbuf", "srcoff")).transpose()?,
        dst: writes.then(|| element.operand("dstbuf", "dstoff")).transpose()?,
        count: if reads || writes { element.number("cnt", None)? } else { 0 },
        dependency,
        has_dependants: element.flag("hasdep", false)?,
        origin: Origin::text(element.span.clone()),
    })
}
