// A notify is one word. Relaxed atomics on different words reorder and would lose wake-ups, so the
// bit, the dispatch from which it counts and the parked waiter all live in it.
//
// These functions order nothing. Between workgroups the caller puts `storageBarrier()` before a
// record, and between a take and the next access.

const CORESYNC_NOTIFY_CLEAR = 0u;
const CORESYNC_NOTIFY_PARKED = 1u;
const CORESYNC_NOTIFY_SET = 2u;  // plus the dispatch from which it counts

// Sets the notify and returns what it was: CLEAR, PARKED (wake the waiter) or SET (a lost record).
fn coresync_notify_set(at: u32, crosses_workgroups: bool, dispatch: u32) -> u32 {
    let counts_from = select(0u, dispatch + 1u, CORESYNC_NEXT_DISPATCH && crosses_workgroups);
    let before = atomicMax(&coresync_state[at], CORESYNC_NOTIFY_SET + counts_from);
    return select(before, CORESYNC_NOTIFY_SET, before > CORESYNC_NOTIFY_SET);
}

// Takes the notify if it is set, and otherwise parks its owner, the only thread that calls this.
fn coresync_notify_take(at: u32, dispatch: u32) -> u32 {
    let seen = atomicMax(&coresync_state[at], CORESYNC_NOTIFY_PARKED);
    var answer = select(CORESYNC_STILL_BLOCKED, CORESYNC_BLOCKED, seen == CORESYNC_NOTIFY_CLEAR);
    if seen >= CORESYNC_NOTIFY_SET {
        answer = select(CORESYNC_PASSED, CORESYNC_DEFERRED, seen - CORESYNC_NOTIFY_SET > dispatch);
    }
    if answer == CORESYNC_PASSED {
        // A record that lands before this store has seen SET, and is reported as lost.
        atomicStore(&coresync_state[at], CORESYNC_NOTIFY_CLEAR);
    }
    return answer;
}
