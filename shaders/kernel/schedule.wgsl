// What one invocation does between two rounds of a kernel, such as sizing the next round's indirect dispatches.

@group(0) @binding(0) var<storage, read_write> state: array<u32>;
// The workgroups along x, y and z, for each dispatch.
@group(0) @binding(1) var<storage, read_write> sizes: array<u32>;

// Begins a round of only the cores that were woken.
@compute @workgroup_size(1)
fn take_worklist() {
    let runs_all = state[CORESYNC_WORKLIST_WAKES_ALL];
    let running = select(state[CORESYNC_WORKLIST_WOKEN], state[CORESYNC_WORKLIST_CORES], runs_all != 0u);
    state[CORESYNC_WORKLIST_ROUND] += 1u;
    state[CORESYNC_WORKLIST_RUNS_ALL] = runs_all;
    state[CORESYNC_WORKLIST_RUNNING] = running;
    state[CORESYNC_WORKLIST_WAKES_ALL] = 0u;
    state[CORESYNC_WORKLIST_WOKEN] = 0u;
    state[CORESYNC_SCHEDULED] += running;
    var left = running;
    for (var at = 0u; at < arrayLength(&sizes); at += 3u) {
        sizes[at] = min(left, state[CORESYNC_WORKLIST_WAVE]);
        sizes[at + 1u] = 1u;
        sizes[at + 2u] = 1u;
        left -= sizes[at];
    }
    state[CORESYNC_MARKS] += 1u;
}

// As in lean.wgsl.
const LEAN_ENDED = 8u;
const LEAN_GOING = 0xffffffffu;
// Written by the host: the cores along x, y and z.
const LEAN_GRID = 10u;

// Shrinks the rounds of a lean kernel to core 0 once it has ended.
@compute @workgroup_size(1)
fn gate() {
    let has_ended = (state[LEAN_ENDED] & state[LEAN_ENDED + 1u]) != LEAN_GOING;
    for (var axis = 0u; axis < 3u; axis++) {
        sizes[axis] = select(state[LEAN_GRID + axis], 1u, has_ended);
    }
}

// Written by the host before more rounds of a launch: the stamp of the part that they follow, and their own.
const CORESYNC_FOLLOWS = 13u;

// Once a part has been left out or has come out of turn, the stamp stays zero.
@compute @workgroup_size(1)
fn follow() {
    let is_in_turn = state[CORESYNC_LAUNCH] == state[CORESYNC_FOLLOWS];
    state[CORESYNC_LAUNCH] = select(0u, state[CORESYNC_FOLLOWS + 1u], is_in_turn);
}
