// The one atomic binding that holds all synchronisation state, and the status words at its start.
//
// This file, notify.wgsl and barrier.wgsl are also appended to users' kernels, hence the prefix.
// For `same-dispatch` the host marks every writable storage binding `@coherent`.

@group(0) @binding(0) var<storage, read_write> coresync_state: array<atomic<u32>>;

// A signal from another workgroup counts only from the next dispatch.
override CORESYNC_NEXT_DISPATCH: bool;

// Written by the device.
const CORESYNC_CUT_SHORT = 1u;   // not zero once a loop canary has failed
const CORESYNC_BUSY_AFTER = 2u;  // the last dispatch, counted from 1, that may have left work
const CORESYNC_FINISHED = 3u;    // threads that have run to their end
const CORESYNC_OPERATIONS = 4u;  // operations completed, modulo 2^32
const CORESYNC_MARKS = 7u;       // workgroups that have reached their end
// Written by the host.
const CORESYNC_RECEIPT = 0u;     // tells this status from the last launch's
const CORESYNC_CANARY_TRIPS = 5u;
const CORESYNC_SPINS = 6u;       // polls allowed for one wait
const CORESYNC_STATUS_WORDS = 32u;

const CORESYNC_CANARY_LENGTH = 4u;

// What a test of a notify or a barrier answers.
const CORESYNC_PASSED = 0u;
const CORESYNC_BLOCKED = 1u;        // and this test registered the waiter
const CORESYNC_STILL_BLOCKED = 2u;  // the waiter was registered before
const CORESYNC_DEFERRED = 3u;       // signalled, but that counts from the next dispatch

// Mesa 22's lavapipe gives an invocation 65,535 loop trips and then runs every loop once, with no
// error. The bound comes from memory so that the loop cannot be unrolled, and is above two because
// Mesa's GL compiler peels off a trip. Every lane calls this last, on every exit.
fn coresync_prove_completion(lane: u32) {
    let wanted = atomicLoad(&coresync_state[CORESYNC_CANARY_TRIPS]);
    var trips = 0u;
    loop {
        trips += 1u;
        if trips >= wanted {
            break;
        }
    }
    let intact = trips == CORESYNC_CANARY_LENGTH;
    if lane == 0u || !intact {
        atomicAdd(&coresync_state[select(CORESYNC_CUT_SHORT, CORESYNC_MARKS, intact)], 1u);
    }
}
