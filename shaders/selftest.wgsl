// The self-test's kernel. Values pass round the cores, by barrier and by notify in turn, while a `let`,
// a `var` and a workgroup variable stay alive.

override ROUNDS: u32;
override WIDTH = 64u;
override HEIGHT = 1u;
override DEPTH = 1u;
override LANES = WIDTH * HEIGHT * DEPTH;

@group(0) @binding(0) var<storage, read_write> cells: array<u32>;

var<workgroup> tile: array<u32, LANES>;

// A call's result is saved across a wait.
fn one() -> u32 {
    return 1u;
}

// One trial calls `core_barrier` in its place.
fn pass_a_notify() {
    notify_record((core_id() + core_count() - 1u) % core_count(), 0u);
    notify_wait(0u, 0u);
}

@compute @workgroup_size(WIDTH, HEIGHT, DEPTH)
fn main(@builtin(local_invocation_index) lane: u32) {
    let mine = core_id() * LANES + lane;
    let right = (core_id() + 1u) % core_count() * LANES + lane;
    let opposite = LANES - 1u - lane;
    var value = mine;
    for (var round = 0u; round < ROUNDS; round++) {
        cells[mine] = value;
        if round % 2u == 0u {
            core_barrier();
        } else {
            pass_a_notify();
        }
        let received = cells[right];
        tile[opposite] = received;
        core_barrier();
        value = (received + tile[opposite]) / 2u + 1u;
    }
    // Two reversals change nothing. A driver's spare lane that had lost `first` would take its
    // neighbours through more barriers than the other lanes pass.
    let first = one();
    core_barrier();
    for (var reversal = first; reversal < 3u; reversal++) {
        tile[opposite] = value;
        workgroupBarrier();
        value = tile[lane];
        workgroupBarrier();
    }
    // Inverted, so that what the tile held before is wrong.
    tile[lane] = ~value;
    workgroupBarrier();
    cells[core_id() * LANES + opposite] = ~tile[opposite];
}
