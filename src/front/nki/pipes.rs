//! `sendrecv`: a meeting of both cores on a pipe, with the tiles passed through shared memory.

use foldhash::HashMap;

use crate::ir::{
    Action, BufferDecl, BufferIdx, CoreEngine, ElementType, Footprint, Meeting, Model, TensorOp, ThreadIdx, Values,
    View,
};
use crate::source::Origin;

/// One core's side of an exchange.
pub(super) struct Sendrecv<'a> {
    pub core: ThreadIdx,
    pub send_to: ThreadIdx,
    pub recv_from: ThreadIdx,
    pub pipe: u32,
    /// The tile's shape and type in words. Two sides that differ in it are a `barrier-mismatch`.
    pub layout: &'a str,
    /// The destination and the source, unless a host has moved the data already.
    pub tiles: Option<(View, View)>,
}

/// The buffer through which tiles of one layout cross one pipe.
struct Staging {
    buffer: BufferIdx,
    /// By each core.
    uses: [u64; 2],
}

#[derive(Default)]
pub(super) struct Pipes(HashMap<(u32, String), Staging>);

impl Pipes {
    pub(super) fn sendrecv(&mut self, model: &mut Model, call: Sendrecv, origin: Origin) -> Result<(), String> {
        let Sendrecv { core, send_to, recv_from, pipe, layout, tiles } = call;
        let copy = |model: &mut Model, dst, src| model.push(core, TensorOp::Copy { dst, src }.into(), origin).map(drop);
        if [send_to, recv_from] == [core; 2] {
            return tiles.map_or(Ok(()), |(dst, src)| copy(model, dst, src));
        }

        let bytes = tiles.as_ref().map_or(1, |(_, src)| src.footprint.bytes());
        let key = (pipe, layout.to_owned());
        if !self.0.contains_key(&key) {
            let mut declared = BufferDecl::new(layout, ElementType::U8, 4 * bytes)?;
            declared.initialise(Values::Each(0));
            let buffer = model.declarations.add_described_buffer(declared)?;
            self.0.insert(key.clone(), Staging { buffer, uses: [0; 2] });
        }
        let staging = self.0.get_mut(&key).expect("it was just added");
        // Each core has two slots, used in turn: its peer may still be reading the last one.
        let turn = staging.uses[usize::from(core)] % 2;
        staging.uses[usize::from(core)] += 1;
        let slot = |sender: ThreadIdx, like: &View| {
            let start = (2 * turn + usize::from(sender) as u64) * bytes;
            View { footprint: Footprint::contiguous(staging.buffer, start..start + bytes), ..*like }
        };

        // With two cores, one that sends to one and receives from the other leaves somebody waiting for ever.
        let lopsided = (send_to != recv_from).then_some(core);
        let ranks = || format!("to core {}, from core {}", usize::from(send_to), usize::from(recv_from)).into();
        let group = model.declarations.groups.of_pipe(pipe, lopsided)?;
        let meeting =
            Meeting { group, data: staging.buffer, engine: CoreEngine::Unknown, name: lopsided.map(|_| ranks()) };
        let (dst, src) = tiles.unzip();
        src.map_or(Ok(()), |src| copy(model, slot(core, &src), src))?;
        model.push(core, Action::Barrier(meeting), origin)?;
        dst.map_or(Ok(()), |dst| copy(model, dst.clone(), slot(recv_from, &dst)))
    }
}
