//! What the runtimes' loaders refuse. They are stricter than `parse.rs`, which shows them all that it reads.

use std::collections::HashMap;
use std::ops::Range;

use quick_xml::events::Event;

use super::element::Element;
use super::runtime::{Protocol, Runtime};
use super::{Algorithm, MOST_CHUNKS_IN_A_MESSAGE, Step};
use crate::source::Origin;
use crate::wording::{quoted, unknown};

const MOST_PEERS_ON_A_CHANNEL: u32 = 32;
const MSCCL_LAST_CHANNEL: i64 = 32;
const MSCCL_WARP: i64 = 32;

const GPU_ATTRIBUTES: [&str; 3] = ["i_chunks", "o_chunks", "s_chunks"];
const TB_ATTRIBUTES: [&str; 3] = ["send", "recv", "chan"];
const STEP_ATTRIBUTES: [&str; 9] = ["s", "srcbuf", "srcoff", "dstbuf", "dstoff", "cnt", "depid", "deps", "hasdep"];

/// Why a runtime would not load a file.
pub(super) struct Refusal {
    pub cause: String,
    pub origin: Origin,
}

/// One runtime's loader, with the rules that are its own. Like the real one, it keeps only its first refusal.
struct Loader {
    runtime: Runtime,
    refusal: Option<Refusal>,
    algo_attributes: &'static [&'static str],
    collectives: &'static [&'static str],
    most_steps: i64,
    most_blocks: i64,
}

impl Loader {
    fn new(runtime: Runtime) -> Self {
        let (algo_attributes, collectives, most_steps, most_blocks): (&[_], &[_], _, _) = match runtime {
            Runtime::Msccl => (
                &["name", "nchannels", "proto", "coll", "inplace"],
                &["allreduce", "allgather", "reduce_scatter", "alltoall", "reduce", "broadcast", "custom"],
                256,
                216,
            ),
            Runtime::Rccl => (
                &["nchannels", "proto", "coll", "minBytes", "maxBytes", "inplace", "outofplace"],
                &[
                    "allreduce",
                    "allgather",
                    "reducescatter",
                    "alltoall",
                    "reduce",
                    "broadcast",
                    "alltoallv",
                    "gather",
                    "scatter",
                    "send",
                    "recv",
                ],
                64,
                64,
            ),
        };
        Self { runtime, refusal: None, algo_attributes, collectives, most_steps, most_blocks }
    }

    fn algorithm(&self, element: &Element) -> Result<(), String> {
        require(element, self.algo_attributes)?;
        let protocols: Vec<_> = Protocol::ALL.iter().map(|protocol| protocol.name()).collect();
        for (name, known) in [("coll", self.collectives), ("proto", &protocols)] {
            let word = element.untrimmed(name).unwrap_or_default();
            if !known.contains(&word) {
                return Err(unknown(&format!("`{name}`"), word, known.iter().copied()));
            }
        }
        if self.runtime == Runtime::Msccl {
            let least = element.number::<u64>("minBytes", Some(0))?;
            let most = element.number::<u64>("maxBytes", Some(128 << 20))?;
            if least > most {
                return Err(format!("`minBytes` ({least}) is above `maxBytes` ({most})"));
            }
            if integer(element, "nthreads") % MSCCL_WARP != 0 {
                return Err(format!("`nthreads` must be a multiple of {MSCCL_WARP}"));
            }
        }
        Ok(())
    }

    fn gpu(&self, chunks: [i64; 3], schedule: &Algorithm) -> Result<(), String> {
        let wanted = schedule.geometry(None).input_and_output_chunks();
        for ((name, declared), wanted) in GPU_ATTRIBUTES.into_iter().zip(chunks).zip(wanted) {
            if self.runtime == Runtime::Msccl && declared > 0 && declared != i64::from(wanted) {
                return Err(format!("`{name}` is {declared}, but `nchunksperloop` makes it {wanted}"));
            }
        }
        Ok(())
    }

    fn block(&self, element: &Element) -> Result<(), String> {
        let (id, channel) = (integer(element, "id"), integer(element, "chan"));
        if id >= self.most_blocks {
            return Err(format!("a rank has at most {} thread blocks, and this is tb {id}", self.most_blocks));
        }
        if self.runtime == Runtime::Msccl && channel > MSCCL_LAST_CHANNEL {
            return Err(format!("`chan` is {channel}, and the most is {MSCCL_LAST_CHANNEL}"));
        }
        Ok(())
    }

    fn step(&self, position: i64) -> Result<(), String> {
        match position < self.most_steps {
            true => Ok(()),
            false => Err(format!("a `tb` has at most {} steps, and this is step {position}", self.most_steps)),
        }
    }
}

/// All loaders, with the rules that they share.
#[derive(Default)]
pub(super) struct Loaders {
    each: Vec<Loader>,
    /// Of the open `gpu`: its id, and the chunks that it declares for `i`, `o` and `s`.
    rank: i64,
    chunks: [i64; 3],
    /// How many of its thread blocks `send` or `recv` on each channel.
    peers: HashMap<(&'static str, i64), u32>,
    /// The steps of the open `tb` so far, and the position of the last: its `s`, if that is higher.
    steps: i64,
    position: i64,
}

impl Loaders {
    pub(super) fn new() -> Self {
        Self { each: Runtime::ALL.iter().copied().map(Loader::new).collect(), ..Self::default() }
    }

    fn have_refused(&self) -> bool {
        self.each.iter().all(|loader| loader.refusal.is_some())
    }

    fn refuse(&mut self, cause: &str, origin: Origin) {
        for loader in &mut self.each {
            loader.refusal.get_or_insert_with(|| Refusal { cause: cause.to_owned(), origin });
        }
    }

    /// The loaders have a parser of their own, which knows only a part of XML. `text` is that of the event.
    pub(super) fn read_syntax(&mut self, event: &Event, text: &str, span: Range<usize>) {
        if self.have_refused() {
            return;
        }
        let fault = match event {
            Event::Comment(_) | Event::Eof => None,
            Event::Start(_) | Event::Empty(_) => fault_in_tag(text),
            Event::End(_) => {
                text.find(char::is_whitespace).map(|at| (at, "its parser takes no space in a closing tag"))
            }
            Event::Decl(_) => Some((0, "its parser does not know `<?xml`")),
            Event::PI(_) | Event::DocType(_) | Event::CData(_) => {
                Some((0, "its parser knows only elements and comments"))
            }
            Event::Text(_) | Event::GeneralRef(_) => {
                text.char_indices().find(|(_, c)| !matches!(c, ' ' | '\n')).map(|(at, c)| match c {
                    '\t' => (at, "its parser takes no tabs"),
                    _ => (at, "its parser takes no text between elements"),
                })
            }
        };
        if let Some((at, cause)) = fault {
            self.refuse(cause, Origin::text(span.start + at..span.start + at));
        }
    }

    /// `schedule` has taken the element in.
    pub(super) fn read_element(&mut self, name: &str, element: &Element, schedule: &Algorithm) {
        if self.have_refused() {
            return;
        }
        let shared = match name {
            "algo" => Ok(()),
            "gpu" => self.gpu(element),
            "tb" => self.block(element),
            _ => self.step(element),
        };
        for loader in self.each.iter_mut().filter(|loader| loader.refusal.is_none()) {
            let own = match name {
                "algo" => loader.algorithm(element),
                "gpu" => loader.gpu(self.chunks, schedule),
                "tb" => loader.block(element),
                _ => loader.step(self.position),
            };
            let cause = own.err().or_else(|| shared.clone().err());
            loader.refusal = cause.map(|cause| Refusal { cause, origin: Origin::text(element.span.clone()) });
        }
    }

    /// The rules that span several elements. The steps have been fused and numbered.
    pub(super) fn finish(mut self, schedule: &Algorithm) -> Vec<(Runtime, Refusal)> {
        for rank in &schedule.ranks {
            let mut blocks: Vec<_> = rank.blocks.iter().collect();
            blocks.sort_unstable_by_key(|block| block.id);
            if let Some((id, block)) = (0..).zip(blocks).find(|(id, block)| block.id != *id) {
                self.refuse(&format!("`tb` ids must have no gaps, and there is no tb {id}"), block.origin);
            }
        }
        for block in schedule.blocks() {
            let is_broken = |pair: &&[Step]| pair[0].is_nop() && pair[1].dependency.is_none();
            if let Some([nop, step]) = block.steps.windows(2).find(is_broken) {
                let cause = format!(
                    "a `nop` that waits must lead to a step with a `depid`, and step {} has none",
                    step.position
                );
                self.refuse(&format!("{cause} after the `nop` of step {}", nop.position), step.origin);
            }
        }
        self.each.into_iter().filter_map(|loader| Some((loader.runtime, loader.refusal?))).collect()
    }

    fn gpu(&mut self, element: &Element) -> Result<(), String> {
        self.rank = integer(element, "id");
        self.chunks = GPU_ATTRIBUTES.map(|name| integer(element, name));
        self.peers = HashMap::new();
        require(element, &GPU_ATTRIBUTES)
    }

    fn block(&mut self, element: &Element) -> Result<(), String> {
        require(element, &TB_ATTRIBUTES)?;
        self.steps = 0;
        let channel = integer(element, "chan");
        for name in ["send", "recv"] {
            match integer(element, name) {
                -1 => {}
                peer @ ..-1 => return Err(format!("`{name}` is {peer}, but no peer is written -1")),
                peer if peer == self.rank => return Err(format!("rank {peer} is its own peer in `{name}`")),
                _ => {
                    let peers = self.peers.entry((name, channel)).or_default();
                    *peers += 1;
                    if *peers > MOST_PEERS_ON_A_CHANNEL {
                        return Err(format!(
                            "at most {MOST_PEERS_ON_A_CHANNEL} thread blocks of a rank may `{name}` on one channel"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, element: &Element) -> Result<(), String> {
        let written = integer(element, "s");
        self.position = written.max(self.steps);
        self.steps += 1;
        require(element, &STEP_ATTRIBUTES)?;
        if written < 0 {
            return Err(format!("`s` is {written}, which is negative"));
        }
        let kind = element.required("type")?;
        // Only an operand's first chunk is looked at, and neither operand of `rrc`.
        let bounded = [
            ("srcbuf", "srcoff", matches!(kind, "s" | "rrs" | "rrcs" | "cpy" | "re")),
            ("dstbuf", "dstoff", matches!(kind, "r" | "rcs" | "rrcs" | "cpy" | "re")),
        ];
        for (buffer, offset, is_bounded) in bounded {
            let word = element.untrimmed(buffer).unwrap_or_default();
            let Some(area) = ["i", "o", "s"].iter().position(|name| *name == word) else {
                return Err(format!(
                    "`{buffer}` must be `i`, `o` or `s` even where it is not used, not {}",
                    quoted(word)
                ));
            };
            let (first, chunks) = (integer(element, offset), self.chunks[area]);
            if is_bounded && first >= chunks {
                return Err(format!("`{offset}` is {first}, but `{}` is {chunks}", GPU_ATTRIBUTES[area]));
            }
        }
        match (integer(element, "cnt"), integer(element, "hasdep")) {
            _ if kind == "nop" => Ok(()),
            (count, _) if count > MOST_CHUNKS_IN_A_MESSAGE as i64 => {
                Err(format!("`cnt` is {count}, and the most is {MOST_CHUNKS_IN_A_MESSAGE}"))
            }
            (_, 0 | 1) => Ok(()),
            (_, flag) => Err(format!("`hasdep` must be 0 or 1, not {flag}")),
        }
    }
}

fn require(element: &Element, names: &[&str]) -> Result<(), String> {
    names.iter().find(|name| element.untrimmed(name).is_none()).map_or(Ok(()), |name| element.required(name).map(drop))
}

/// The loaders read what is no number as 0.
fn integer(element: &Element, name: &str) -> i64 {
    element.text(name).and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The first byte of an opening tag that the loaders' parser stumbles on, and why.
fn fault_in_tag(tag: &str) -> Option<(usize, &'static str)> {
    let (bytes, mut in_value) = (tag.as_bytes(), false);
    // Fast path, which has no branch and so is vectorised: nothing suspect, in a value or outside.
    let is_suspect = |a: u8, b: u8| (b < b' ') | (b == b'\'') | (a == b' ') & (b == b'=') | (a == b'=') & (b == b' ');
    if !bytes.windows(2).fold(false, |any, pair| any | is_suspect(pair[0], pair[1])) {
        return None;
    }
    bytes.iter().enumerate().find_map(|(at, byte)| {
        in_value ^= *byte == b'"';
        let cause = match byte {
            _ if in_value => return None,
            b'\t' => "its parser takes no tabs",
            b'\n' => "its parser takes no line break within a tag",
            b'\'' => "its parser takes only double quotes",
            b'=' if bytes[..at].ends_with(b" ") || bytes[at..].starts_with(b"= ") => {
                "its parser takes no space around `=`"
            }
            _ => return None,
        };
        Some((at, cause))
    })
}
