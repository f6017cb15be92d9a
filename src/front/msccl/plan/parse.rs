//! Reads a plan down to its blocks. Unknown keys are passed over.

use std::sync::Arc;

use super::json::{Document, Object, Value};
use super::operations::{Group, Scope};
use super::{Block, Effect, Gpu, Medium, Plan};
use crate::front::msccl::Placement;
use crate::front::msccl::areas::Area;
use crate::front::msccl::collective::{Collective, Geometry};
use crate::limits;
use crate::report::Result;
use crate::source::Source;
use crate::wording::{counted, unknown};

/// The bytes of scratch under `reuse_resources`.
const FIXED_SCRATCH: u64 = 64 << 20;
/// The most entries of a list that the runtime does not bound.
const MOST_ENTRIES: usize = 1 << 16;
/// Channels, and remote buffers, of each type that a block may have.
const MOST_OF_A_BLOCK: usize = 16;

/// What a gpu's blocks refer to.
struct Lists<'a> {
    object: Object<'a>,
    groups: Vec<Group>,
    remote_buffers: Vec<(u32, Area)>,
}

pub(crate) fn parse(source: &Arc<Source>) -> Result<Plan> {
    let document = Document::parse(source)?;
    let plan = document.root().object()?;
    let list = plan.get("gpus")?;
    let objects: Vec<_> = list.list(limits::RANKS as usize)?.into_iter().map(Value::object).collect::<Result<_>>()?;
    if let Some(old) = objects.iter().find_map(|gpu| gpu.optional("inputChunks")) {
        let finding =
            old.finding("this plan is of MSCCL++ v0.7 or earlier, which has `inputChunks` for `input_chunks`");
        return Err(finding.with_help("generate it again, with v0.8 or later").into());
    }
    if objects.is_empty() {
        return Err(list.refuse("the plan has no gpu"));
    }
    plan.get("name")?.text()?;
    let protocol = plan.get("protocol")?;
    let scratch_factor = match &*protocol.text()? {
        "Simple" => 1,
        "LL" => 2,
        other => return Err(protocol.refuse(unknown("protocol", other, ["Simple", "LL"]))),
    };
    let ranks = objects.len();
    let (gpus, lists): (Vec<_>, Vec<_>) =
        objects.into_iter().enumerate().map(|(rank, object)| gpu(object, rank, ranks)).collect::<Result<_>>()?;

    let flag = |key| plan.optional(key).map_or(Ok(false), Value::flag);
    let bytes = |key, default| plan.optional(key).map_or(Ok(default), Value::bytes);
    let (collective, halves) = (plan.get("collective")?, u32::from(flag("use_double_scratch_buffer")?));
    let origin_of = |key| plan.optional(key).unwrap_or(collective).origin();
    let mut parsed = Plan {
        source: source.clone(),
        origin: collective.origin(),
        collective_name: collective.text()?.into(),
        geometry: geometry(collective, &gpus, &lists)?,
        placement: if plan.get("inplace")?.flag()? { Placement::InPlace } else { Placement::OutOfPlace },
        alignment: plan.optional("buffer_alignment").map_or(Ok(16), |bytes| bytes.number(1..=1 << 30))?.into(),
        sizes: bytes("min_message_size", 0)?..=bytes("max_message_size", u64::MAX)?,
        least_origin: origin_of("min_message_size"),
        alignment_origin: origin_of("buffer_alignment"),
        fixed_scratch: flag("reuse_resources")?.then_some(FIXED_SCRATCH >> halves),
        scratch_factor,
        gpus,
    };
    if parsed.sizes.is_empty() {
        return Err(plan
            .get("min_message_size")?
            .refuse("`min_message_size` is above `max_message_size`, so no call can use the plan"));
    }
    if parsed.chunks_held() > limits::CHUNKS {
        return Err(list.refuse(format!("the ranks' buffers pass the limit of {} chunks", limits::CHUNKS)));
    }
    let mut operands = 0;
    for (rank, lists) in (0..).zip(&lists) {
        parsed.gpus[rank as usize].blocks = blocks(&parsed, rank, lists, &mut operands)?;
    }
    if parsed.gpus.iter().all(|gpu| gpu.blocks.is_empty()) {
        return Err(list.refuse("the plan has no threadblock"));
    }
    Ok(parsed)
}

fn allow_id(object: &Object, position: usize, noun: &str) -> Result<()> {
    let id = object.get("id")?;
    match id.number(0..=u32::MAX)? as usize {
        given if given == position => Ok(()),
        given => Err(id.refuse(format!("the `id` of a {noun} must be its position, {position}, not {given}"))),
    }
}

/// All but its blocks.
fn gpu(object: Object<'_>, rank: usize, ranks: usize) -> Result<(Gpu, Lists<'_>)> {
    allow_id(&object, rank, "gpu")?;
    let a_rank =
        |value: Value| value.index(ranks, || ("the plan".to_owned(), "rank".to_owned())).map(|rank| rank as u32);
    let chunks = |key| object.get(key)?.number(0..=limits::CHUNKS as u32);
    let chunks = [chunks("input_chunks")?, chunks("output_chunks")?, chunks("scratch_chunks")?];

    let (mut peers, mut groups): ([Vec<u32>; 2], _) = Default::default();
    for entry in object.get("channels")?.list(MOST_ENTRIES)? {
        let entry = entry.object()?;
        match medium(entry.get("channel_type")?)? {
            Some(medium) => {
                for peer in entry.get("connected_to")?.list(MOST_ENTRIES)? {
                    peers[medium as usize].push(a_rank(peer)?);
                }
            }
            None => switch_groups(&entry, a_rank, &mut groups)?,
        }
    }
    let remote_buffer = |entry: Value| {
        let entry = entry.object()?;
        Ok((a_rank(entry.get("rank")?)?, area(entry.get("type")?)?))
    };
    let remote_buffers =
        object.get("remote_buffers")?.list(MOST_ENTRIES)?.into_iter().map(remote_buffer).collect::<Result<_>>()?;
    let semaphore = |entry: Value| entry.object()?.get("init_value")?.number(0..=limits::COUNTER_VALUE);
    let semaphores =
        object.optional_list("semaphores", MOST_ENTRIES)?.into_iter().map(semaphore).collect::<Result<_>>()?;
    let gpu = Gpu { chunks, peers, semaphores, blocks: Vec::new(), origin: object.get("id")?.origin() };
    Ok((gpu, Lists { object, groups, remote_buffers }))
}

fn switch_groups(entry: &Object, a_rank: impl Fn(Value) -> Result<u32>, groups: &mut Vec<Group>) -> Result<()> {
    if let Some(old) = entry.optional("buff").filter(|_| entry.optional("buffer_type").is_none()) {
        let finding = old.finding("this switch channel is outdated: it has `buff` for `buffer_type`");
        return Err(finding.with_help("generate the plan again, with a later MSCCL++").into());
    }
    let area = area(entry.get("buffer_type")?)?;
    for group in entry.get("rank_groups")?.list(MOST_ENTRIES)? {
        let list = group.object()?.get("ranks")?;
        let mut ranks: Vec<_> = list.list(limits::RANKS as usize)?.into_iter().map(&a_rank).collect::<Result<_>>()?;
        ranks.sort_unstable();
        if ranks.is_empty() || ranks.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(list.refuse("`ranks` must have at least one rank, and none twice"));
        }
        groups.push(Group { area, ranks });
    }
    Ok(())
}

/// `None` for a switch.
pub(super) fn medium(value: Value) -> Result<Option<Medium>> {
    match &*value.text()? {
        "memory" => Ok(Some(Medium::Memory)),
        "port" => Ok(Some(Medium::Port)),
        "switch" => Ok(None),
        other => Err(value.refuse(unknown("channel type", other, ["memory", "port", "switch"]))),
    }
}

pub(super) fn area(value: Value) -> Result<Area> {
    Area::from_letter("type", &value.text()?).map_err(|message| value.refuse(message))
}

/// Refuses chunk counts that do not fit the collective.
fn geometry(name: Value, gpus: &[Gpu], lists: &[Lists]) -> Result<Geometry> {
    // A plan has no root.
    let collective =
        Some(Collective::named(&name.text()?)).filter(|known| !known.has_root()).unwrap_or(Collective::Other);
    let (ranks, [input, output, _]) = (gpus.len() as u32, gpus[0].chunks);
    let chunks = if collective == Collective::AllGather || input == 0 { output } else { input };
    let geometry = Geometry { collective, ranks, chunks: chunks.max(1), root: None };
    if collective == Collective::Other {
        return Ok(geometry);
    }
    let (name, key) = (collective.name(), if chunks == input { "input_chunks" } else { "output_chunks" });
    if chunks == 0 {
        return Err(lists[0].object.get(key)?.refuse(format!("{name} needs at least one chunk")));
    }
    if collective.divides_chunks() && !chunks.is_multiple_of(ranks) {
        let message = format!("{name} needs `{key}` ({chunks}) to be a multiple of the {}", counted(ranks, "rank"));
        return Err(lists[0].object.get(key)?.refuse(message));
    }
    for (gpu, lists) in gpus.iter().zip(lists) {
        let wanted = ["input_chunks", "output_chunks"].into_iter().zip(geometry.input_and_output_chunks());
        if let Some(((key, wanted), given)) = wanted.zip(gpu.chunks).find(|((_, wanted), given)| wanted != given) {
            let message =
                format!("`{key}` is {given}, but {name} of {} needs {wanted}", counted(geometry.chunks, "chunk"));
            return Err(lists.object.get(key)?.refuse(message));
        }
    }
    Ok(geometry)
}

/// `operands` counts those of the whole plan.
fn blocks(plan: &Plan, rank: u32, lists: &Lists, operands: &mut u64) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    for (position, block) in lists.object.get("threadblocks")?.list(MOST_ENTRIES)?.into_iter().enumerate() {
        let block = block.object()?;
        allow_id(&block, position, "threadblock")?;
        let mut scope = scope(plan, rank, lists, &block, operands)?;
        blocks
            .push(Block { operations: scope.operations(block.get("ops")?, false)?, origin: block.get("id")?.origin() });
    }
    allow_barriers(plan, &blocks)?;
    Ok(blocks)
}

fn scope<'a>(plan: &'a Plan, rank: u32, lists: &'a Lists, block: &Object, operands: &'a mut u64) -> Result<Scope<'a>> {
    let (channels, groups, remote_buffers) = Default::default();
    let mut scope = Scope { plan, rank, channels, groups, remote_buffers, operations: 0, operands };
    let of_the_rank = |noun: String| move || (format!("rank {rank}"), noun);
    let allow = |list: Value, count: usize, noun: &str| match count > MOST_OF_A_BLOCK {
        true => Err(list.refuse(format!("the block passes the limit of {MOST_OF_A_BLOCK} {noun} of one type"))),
        false => Ok(()),
    };
    for entry in block.get("channels")?.list(MOST_ENTRIES)? {
        let entry = entry.object()?;
        let (medium, ids) = (medium(entry.get("channel_type")?)?, entry.get("channel_ids")?);
        for id in ids.list(MOST_ENTRIES)? {
            let count = if let Some(medium) = medium {
                let (own, all) =
                    (&mut scope.channels[medium as usize], &plan.gpus[rank as usize].peers[medium as usize]);
                own.push(id.index(all.len(), of_the_rank(format!("{medium} channel")))? as u32);
                own.len()
            } else {
                scope
                    .groups
                    .push(&lists.groups[id.index(lists.groups.len(), of_the_rank("switch channel".to_owned()))?]);
                scope.groups.len()
            };
            allow(ids, count, "channels")?;
        }
    }
    for entry in block.optional_list("remote_buffer_refs", MOST_ENTRIES)? {
        let entry = entry.object()?;
        let Some(medium) = medium(entry.get("access_channel_type")?)? else { continue };
        let (own, ids) = (&mut scope.remote_buffers[medium as usize], entry.get("remote_buffer_ids")?);
        for id in ids.list(MOST_ENTRIES)? {
            own.push(
                lists.remote_buffers[id.index(lists.remote_buffers.len(), of_the_rank("remote buffer".to_owned()))?],
            );
            allow(ids, own.len(), "remote buffers")?;
        }
    }
    Ok(scope)
}

/// A barrier that too few blocks use hangs, which a check shows. One that too many use has no meaning.
fn allow_barriers(plan: &Plan, blocks: &[Block]) -> Result<()> {
    // For each id, its number of blocks and those that use it.
    let mut barriers = std::collections::HashMap::new();
    for (position, block) in blocks.iter().enumerate() {
        for (effect, origin) in block.effects() {
            let &Effect::Barrier { id, blocks: count } = effect else { continue };
            let (stated, users) = barriers.entry(id).or_insert((count, Vec::new()));
            users.extend((users.last() != Some(&position)).then_some(position));
            if count != *stated {
                return Err(plan.invalid(
                    format!("barrier {id} is for {} here, but for {stated} before", counted(count, "block")),
                    origin,
                ));
            }
            if users.len() > count as usize {
                return Err(
                    plan.invalid(format!("barrier {id} is for {}, but more use it", counted(count, "block")), origin)
                );
            }
        }
    }
    Ok(())
}
