//! Writes plans for two ranks from a short notation.
//!
//! An operation is `NAME SOURCES > DESTINATIONS OPTIONS`. An operand is a letter and an index: `i`, `o` and `s` are local,
//! `I`, `O` and `S` the peer's, and `w` the scratch of both, on a switch. `r` stands for the rank and `p` for its peer.
//! The options are `port`, `id=N` (a channel, a semaphore or a barrier), `of=N` (a barrier's blocks), `run=K/N` and `size=N`.
//! Operations are parted by `;`, and those of `pipeline UNIT[xCHUNKS]: ...` by `,`.

use serde_json::{Value, json};

fn operation(text: &str, rank: u32) -> Value {
    if let Some((unit, body)) = text.trim().strip_prefix("pipeline ").and_then(|rest| rest.split_once(':')) {
        let (unit, chunks) = unit.split_once('x').unwrap_or((unit, "1"));
        let context = json!({"unit_size": unit.parse::<u32>().unwrap(), "num_chunks": chunks.parse::<u32>().unwrap()});
        return json!({"name": "pipeline", "iter_context": context, "ops": body.split(',').map(|text| operation(text, rank)).collect::<Vec<_>>()});
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let option = |key: &str| words.iter().find_map(|word| word.strip_prefix(key));
    let number = |key, default: u32| option(key).map_or(default, |number| number.parse().unwrap());
    let operand = |word: &&str| {
        let (letter, index) = word.split_at_checked(1)?;
        let (key, value) = match letter {
            "w" => ("switch_channel_id", json!(0)),
            _ => "IOS".find(letter).map_or(("type", json!(letter)), |id| ("buffer_id", json!(id))),
        };
        let index = match index {
            "r" => rank,
            "p" => 1 - rank,
            _ => index.parse().ok()?,
        };
        Some(json!({key: value, "index": index, "size": number("size=", 1)}))
    };
    let mut sides =
        words[1..].split(|&word| word == ">").map(|side| side.iter().filter_map(operand).collect::<Vec<_>>());
    let id = number("id=", 0);
    let mut operation = json!({
        "name": words[0], "src_buff": sides.next(), "dst_buff": sides.next(),
        "channel_type": if words.contains(&"port") { "port" } else { "memory" }, "channel_ids": [id],
        "semaphore_ids": [id], "barrier_id": id, "num_threadblocks": number("of=", 2),
    });
    if let Some((run, runs)) = option("run=").and_then(|both| both.split_once('/')) {
        operation["tbg_info"] = json!({"tb_id": run.parse::<u32>().unwrap(), "tbg_size": runs.parse::<u32>().unwrap()});
    }
    operation
}

/// Out of place, with two chunks of output and four of scratch. Both ranks have these `blocks`.
pub fn plan(collective: &str, blocks: &[&str]) -> Value {
    let gpu = |rank: u32| {
        let peer = 1 - rank;
        let block = |(id, text): (usize, &&str)| {
            json!({
                "id": id, "ops": text.split(';').map(|text| operation(text, rank)).collect::<Vec<_>>(),
                "channels": [
                    {"channel_type": "memory", "channel_ids": [0, 1]},
                    {"channel_type": "port", "channel_ids": [0, 1]},
                    {"channel_type": "switch", "channel_ids": [0]},
                ],
                "remote_buffer_refs": (["memory", "port"].map(|kind| json!({"access_channel_type": kind, "remote_buffer_ids": [0, 1, 2]}))),
            })
        };
        json!({
            "id": rank, "input_chunks": if collective == "allgather" { 1 } else { 2 },
            "output_chunks": if collective == "reducescatter" { 1 } else { 2 }, "scratch_chunks": 4,
            "channels": [
                {"channel_type": "memory", "connected_to": [peer, peer]},
                {"channel_type": "port", "connected_to": [peer, peer]},
                {"channel_type": "switch", "buffer_type": "s", "rank_groups": [{"size": 2, "ranks": [0, 1]}]},
            ],
            "remote_buffers": (["i", "o", "s"].map(|kind| json!({"rank": peer, "type": kind}))),
            "semaphores": [{"init_value": 0}, {"init_value": 1}],
            "threadblocks": blocks.iter().enumerate().map(block).collect::<Vec<_>>(),
        })
    };
    json!({"name": "test", "collective": collective, "protocol": "LL", "inplace": false, "gpus": [gpu(0), gpu(1)]})
}
