// Each core is a stage: it takes a block from the stage before, works on it, and hands it on.

const LANES = 64u;
const FULL = 0u;
const FREE = 1u;

@group(0) @binding(0) var<storage, read> input: array<u32>;
// One block for each stage to receive in.
@group(0) @binding(1) var<storage, read_write> inboxes: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

fn receive(lane: u32) -> u32 {
    notify_wait(FULL, 1000u);
    let value = inboxes[core_id() * LANES + lane];
    notify_record(core_id() - 1u, FREE);
    return value;
}

fn send(lane: u32, value: u32, inbox_is_in_use: bool) {
    if inbox_is_in_use {
        notify_wait(FREE, 1000u);
    }
    inboxes[(core_id() + 1u) * LANES + lane] = value;
    notify_record(core_id() + 1u, FULL);
}

@compute @workgroup_size(LANES)
fn main(@builtin(local_invocation_index) lane: u32) {
    let is_last = core_id() + 1u == core_count();
    for (var block = 0u; block < arrayLength(&input) / LANES; block++) {
        var value = input[block * LANES + lane];
        if core_id() > 0u {
            value = receive(lane);
        }
        value = value * 3u + core_id();
        if is_last {
            output[block * LANES + lane] = value;
        } else {
            send(lane, value, block > 0u);
        }
    }
    // Takes the last credit, which would otherwise be left over.
    if !is_last {
        notify_wait(FREE, 1000u);
    }
}
