//! Reads a block's operations, and gives each its effects with every id resolved.

use super::json::{Object, Value};
use super::parse::{area, medium};
use super::{Effect, End, Medium, Operand, Operation, Pipeline, Plan, Share, Transfer};
use crate::front::msccl::areas::Area;
use crate::limits;
use crate::report::Result;
use crate::wording::{counted, unknown};

// The runtime's limits, for a block and for an operation.
const MOST_OPERATIONS: usize = 64;
const MOST_CHANNELS: usize = 8;
const MOST_OPERANDS: usize = 10;
const MOST_SEMAPHORES: usize = 16;
const BARRIERS: u32 = 16;

/// Where an operand lies, and whether it holds packets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Local,
    LocalPackets,
    Remote,
    RemotePackets,
    Switch,
    SwitchPackets,
}

/// The operands on one side: those that must come first, and the kind of any that follow.
#[derive(Clone, Copy)]
struct Side(&'static [Kind], Option<Kind>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    /// All sources to all destinations.
    Sum,
    /// Source k to destination k.
    Pairs,
    /// The same, and then a signal on that port, and then a flush.
    PairsSignalled { flushes: bool },
}

const TRANSFERS: [(&str, Flow, Side, Side); 20] = {
    use Kind::{Local, LocalPackets, Remote, RemotePackets, Switch, SwitchPackets};
    const LOCAL: Side = Side(&[Local], None);
    const LOCALS: Side = Side(&[Local], Some(Local));
    const REMOTES: Side = Side(&[Remote], Some(Remote));
    const THEN_REMOTES: Side = Side(&[Local], Some(Remote));
    const PACKETS: Side = Side(&[LocalPackets], None);
    const THEN_PACKETS: Side = Side(&[Local], Some(LocalPackets));
    const REMOTE_PACKETS: Side = Side(&[RemotePackets], Some(RemotePackets));
    [
        ("copy", Flow::Sum, LOCAL, LOCAL),
        ("put", Flow::Pairs, LOCALS, REMOTES),
        ("get", Flow::Pairs, REMOTES, LOCALS),
        ("pws", Flow::PairsSignalled { flushes: false }, LOCALS, REMOTES),
        ("pwsf", Flow::PairsSignalled { flushes: true }, LOCALS, REMOTES),
        ("re", Flow::Sum, LOCALS, LOCAL),
        ("res", Flow::Sum, LOCALS, THEN_REMOTES),
        ("rre", Flow::Sum, THEN_REMOTES, LOCAL),
        ("rres", Flow::Sum, THEN_REMOTES, THEN_REMOTES),
        ("glres", Flow::Sum, Side(&[Switch], None), Side(&[Switch], None)),
        ("gstore", Flow::Sum, LOCAL, Side(&[Switch], None)),
        ("cpkt", Flow::Sum, LOCAL, PACKETS),
        ("ppkt", Flow::Pairs, LOCALS, REMOTE_PACKETS),
        ("upkt", Flow::Sum, PACKETS, LOCAL),
        ("rppkt", Flow::Sum, PACKETS, REMOTE_PACKETS),
        ("gstorepkt", Flow::Sum, PACKETS, Side(&[SwitchPackets], None)),
        ("repkt", Flow::Sum, THEN_PACKETS, LOCAL),
        ("respkt", Flow::Sum, THEN_PACKETS, Side(&[Local], Some(RemotePackets))),
        ("recpkt", Flow::Sum, THEN_PACKETS, Side(&[Local, LocalPackets], None)),
        ("recspkt", Flow::Sum, THEN_PACKETS, Side(&[Local, LocalPackets], Some(RemotePackets))),
    ]
};

const OTHERS: [&str; 10] =
    ["signal", "wait", "rlxsignal", "rlxwait", "flush", "sem_release", "sem_acquire", "barrier", "nop", "pipeline"];

/// A switch channel: one area of all these ranks.
pub(super) struct Group {
    pub area: Area,
    pub ranks: Vec<u32>,
}

/// What a block's operations refer to.
pub(super) struct Scope<'a> {
    pub plan: &'a Plan,
    pub rank: u32,
    /// By `Medium`, its channels' numbers in the gpu.
    pub channels: [Vec<u32>; 2],
    pub groups: Vec<&'a Group>,
    pub remote_buffers: [Vec<(u32, Area)>; 2],
    /// Those read so far in the block, and in the plan.
    pub operations: usize,
    pub operands: &'a mut u64,
}

fn of_the_block(noun: String) -> impl FnOnce() -> (String, String) {
    move || ("the block".to_owned(), noun)
}

impl Scope<'_> {
    pub(super) fn operations(&mut self, list: Value, is_in_a_pipeline: bool) -> Result<Vec<Operation>> {
        let mut operations = Vec::new();
        for operation in list.list(MOST_OPERATIONS)? {
            let operation = operation.object()?;
            let (name, number) = (operation.get("name")?, self.operations as u32);
            self.operations += 1;
            if self.operations > MOST_OPERATIONS {
                return Err(name.refuse(format!("the block passes the limit of {MOST_OPERATIONS} operations")));
            }
            let effects = match &*name.text()? {
                "pipeline" if is_in_a_pipeline => return Err(name.refuse("a pipeline cannot hold another")),
                text => self.effects(&operation, name, text)?,
            };
            operations.push(Operation { number, effects, origin: name.origin() });
        }
        Ok(operations)
    }

    fn effects(&mut self, operation: &Object, name: Value, text: &str) -> Result<Vec<Effect>> {
        // A port has no relaxed signals.
        let is_relaxed = |end: End| text.starts_with("rlx") && end.medium == Medium::Memory;
        let on_each = |only, effect: &dyn Fn(End) -> Effect| {
            Ok(self.ends(operation, self.medium(operation, only)?)?.into_iter().map(effect).collect())
        };
        match text {
            "nop" => Ok(Vec::new()),
            "signal" | "rlxsignal" => on_each(None, &|end| Effect::Signal { end, is_relaxed: is_relaxed(end) }),
            "wait" | "rlxwait" => on_each(None, &|end| Effect::Wait { end, is_relaxed: is_relaxed(end) }),
            "flush" => on_each(Some(Medium::Port), &Effect::Flush),
            "sem_release" => self.semaphores(operation, Effect::Release),
            "sem_acquire" => self.semaphores(operation, Effect::Acquire),
            "barrier" => {
                let id = operation.get("barrier_id")?.number(0..=BARRIERS - 1)?;
                Ok(vec![Effect::Barrier { id, blocks: operation.get("num_threadblocks")?.number(1..=1 << 16)? }])
            }
            "pipeline" => {
                let context = operation.get("iter_context")?.object()?;
                let (unit, chunks) =
                    (context.get("unit_size")?.number(1..=u32::MAX)?, context.get("num_chunks")?.number(0..=u32::MAX)?);
                let body = self.operations(operation.get("ops")?, true)?;
                Ok(vec![Effect::Pipeline(Pipeline { unit: unit.into(), chunks, body })])
            }
            _ => match TRANSFERS.iter().find(|(known, ..)| *known == text) {
                Some(&form) => self.transfers(operation, name, form),
                None => Err(name.refuse(unknown(
                    "operation",
                    text,
                    TRANSFERS.map(|(known, ..)| known).into_iter().chain(OTHERS),
                ))),
            },
        }
    }

    fn medium(&self, operation: &Object, only: Option<Medium>) -> Result<Medium> {
        let given = operation.get("channel_type")?;
        medium(given)?.filter(|&medium| only.is_none_or(|only| only == medium)).ok_or_else(|| {
            let needed = only.map_or("`memory` or a `port`".to_owned(), |only| format!("`{only}`"));
            given.refuse(format!("this operation needs a {needed} channel"))
        })
    }

    fn ends(&self, operation: &Object, medium: Medium) -> Result<Vec<End>> {
        let own = &self.channels[medium as usize];
        let end = |id: Value| {
            Ok(End {
                rank: self.rank,
                medium,
                index: own[id.index(own.len(), of_the_block(format!("{medium} channel")))?],
            })
        };
        operation.get("channel_ids")?.list(MOST_CHANNELS)?.into_iter().map(end).collect()
    }

    fn semaphores(&self, operation: &Object, effect: fn(u32) -> Effect) -> Result<Vec<Effect>> {
        let count = self.plan.gpus[self.rank as usize].semaphores.len();
        let index =
            |id: Value| Ok(effect(id.index(count, || (format!("rank {}", self.rank), "semaphore".to_owned()))? as u32));
        operation.get("semaphore_ids")?.list(MOST_SEMAPHORES)?.into_iter().map(index).collect()
    }

    fn transfers(
        &mut self,
        operation: &Object,
        name: Value,
        (text, flow, from, to): (&str, Flow, Side, Side),
    ) -> Result<Vec<Effect>> {
        let only = match text {
            "put" | "ppkt" | "rppkt" => None,
            "pws" | "pwsf" => Some(Medium::Port),
            _ => Some(Medium::Memory),
        };
        let is_port = only != Some(Medium::Memory) && self.medium(operation, only)? == Medium::Port;
        // A port cannot make packets, and so sends those that are there, unawaited.
        let (from, awaits_packets) = match is_port && text == "ppkt" {
            true => (Side(&[Kind::LocalPackets], Some(Kind::LocalPackets)), false),
            false => (from, true),
        };
        let (sources, destinations) =
            (self.side(operation, "src_buff", from, only)?, self.side(operation, "dst_buff", to, only)?);
        let share = operation.optional("tbg_info").map_or(Ok(Share { run: 0, runs: 1 }), share)?;
        let ports = if is_port { self.ends(operation, Medium::Port)? } else { Vec::new() };
        if flow != Flow::Sum && sources.len() != destinations.len() || is_port && ports.len() < destinations.len() {
            let channel = if is_port { " and a channel" } else { "" };
            return Err(name.refuse(format!(
                "`{text}` needs a source{channel} for each of its {}",
                counted(destinations.len(), "destination")
            )));
        }

        let transfer = |sources: &[Given], destinations: &[Given], port| {
            let chunks = sources[0].chunks;
            if let Some(other) = sources.iter().chain(destinations).find(|given| given.chunks != chunks) {
                return Err(other.size.refuse(format!(
                    "the sizes differ: this operand has {}, and the source {chunks}",
                    counted(other.chunks, "chunk")
                )));
            }
            let [mut sources, destinations] = [sources, destinations]
                .map(|side| side.iter().flat_map(|given| given.operands.clone()).collect::<Vec<_>>());
            // The runtime adds the packets first.
            sources.sort_by_key(|source| !source.holds_packets);
            Ok(Effect::Transfer(Transfer { sources, destinations, chunks, port, awaits_packets }, share))
        };
        if flow == Flow::Sum && !is_port {
            return Ok(vec![transfer(&sources, &destinations, None)?]);
        }
        let mut effects = Vec::new();
        for pair in 0..destinations.len() {
            let source = if flow == Flow::Sum { 0 } else { pair };
            effects.push(transfer(&sources[source..=source], &destinations[pair..=pair], ports.get(pair).copied())?);
        }
        if let Flow::PairsSignalled { flushes } = flow {
            let used = &ports[..destinations.len()];
            let signals = used.iter().map(|&end| Effect::Signal { end, is_relaxed: false });
            effects = effects.into_iter().zip(signals).flat_map(<[_; 2]>::from).collect();
            effects.extend(used.iter().copied().map(Effect::Flush).filter(|_| flushes));
        }
        Ok(effects)
    }

    /// Operands beyond those that the operation uses are passed over, as in the runtime.
    fn side<'v>(
        &mut self,
        operation: &Object<'v>,
        key: &'static str,
        Side(first, rest): Side,
        only: Option<Medium>,
    ) -> Result<Vec<Given<'v>>> {
        let list = operation.get(key)?;
        let values = list.list(MOST_OPERANDS)?;
        if values.len() < first.len() {
            return Err(list.refuse(format!("`{key}` of this operation needs {}", counted(first.len(), "operand"))));
        }
        let kinds = first.iter().copied().chain(std::iter::from_fn(|| rest));
        values
            .into_iter()
            .zip(kinds)
            .map(|(value, kind)| self.operand(operation, &value.object()?, kind, only))
            .collect()
    }

    fn operand<'v>(
        &mut self,
        operation: &Object,
        given: &Object<'v>,
        kind: Kind,
        only: Option<Medium>,
    ) -> Result<Given<'v>> {
        let placed = |key, place: &str| {
            given.optional(key).ok_or_else(|| given.value.refuse(format!("this operand must be {place}, with `{key}`")))
        };
        let (area, ranks) = match kind {
            Kind::Local | Kind::LocalPackets => (area(placed("type", "local")?)?, vec![self.rank]),
            Kind::Remote | Kind::RemotePackets => {
                let (id, medium) = (placed("buffer_id", "remote")?, self.medium(operation, only)?);
                let own = &self.remote_buffers[medium as usize];
                let (rank, area) = own[id.index(own.len(), of_the_block(format!("remote {medium} buffer")))?];
                (area, vec![rank])
            }
            Kind::Switch | Kind::SwitchPackets => {
                let id = placed("switch_channel_id", "on a switch")?;
                let group = self.groups[id.index(self.groups.len(), of_the_block("switch channel".to_owned()))?];
                (group.area, group.ranks.clone())
            }
        };
        *self.operands += ranks.len() as u64;
        if *self.operands > limits::OPERATIONS {
            return Err(given.value.refuse(format!("the plan passes the limit of {} operands", limits::OPERATIONS)));
        }
        let holds_packets = matches!(kind, Kind::LocalPackets | Kind::RemotePackets | Kind::SwitchPackets);
        if holds_packets && area != Area::Scratch {
            return Err(given.value.refuse("this operand holds packets, and so must lie in scratch"));
        }
        let (at, size) = (given.get("index")?, given.get("size")?);
        let (index, chunks) = (at.number(0..=u32::MAX)?, size.number(0..=u32::MAX)?);
        for &rank in &ranks {
            let plain = self.plan.plain_chunks(rank, area);
            let (room, note) = match (holds_packets, self.plan.scratch_factor) {
                (false, _) => (plain, ""),
                (true, 1) => (plain / 2, " of packets, which take two plain ones unless `protocol` is `LL`"),
                (true, _) => (plain / 2, " of packets"),
            };
            area.allow(rank, room, index, chunks).map_err(|message| at.refuse(message + note))?;
        }
        Ok(Given {
            operands: ranks.into_iter().map(|rank| Operand { rank, area, index, holds_packets }).collect(),
            chunks,
            size,
        })
    }
}

/// An operand of the file, which on a switch is one for each rank.
struct Given<'a> {
    operands: Vec<Operand>,
    chunks: u32,
    size: Value<'a>,
}

fn share(value: Value) -> Result<Share> {
    let info = value.object()?;
    let runs = info.get("tbg_size")?.number(1..=1 << 16)?;
    Ok(Share { run: info.get("tb_id")?.number(0..=runs - 1)?, runs })
}
