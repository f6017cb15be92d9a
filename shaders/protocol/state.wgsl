// The one atomic binding that holds all synchronisation state. The status words are at its start.
//
// For `same-dispatch` the host marks every writable storage binding `@coherent`. The files in this folder need
// `coresync_setting`, which reads a word that the host has written.

@group(0) @binding(0) var<storage, read_write> coresync_state: array<atomic<u32>>;

// A signal from another workgroup counts only from the next dispatch.
override CORESYNC_NEXT_DISPATCH: bool;

// What a test of a notify or a barrier answers.
const CORESYNC_PASSED = 0u;
const CORESYNC_BLOCKED = 1u;        // and this test registered the waiter
const CORESYNC_STILL_BLOCKED = 2u;  // the waiter was registered before
const CORESYNC_DEFERRED = 3u;       // signalled, but that counts from the next dispatch

// Every lane calls this last, on every exit.
fn coresync_prove_completion(lane: u32) {
    let intact = coresync_loops_are_intact(coresync_setting(CORESYNC_CANARY_TRIPS));
    if lane == 0u || !intact {
        atomicAdd(&coresync_state[select(CORESYNC_CUT_SHORT, CORESYNC_MARKS, intact)], 1u);
    }
}
