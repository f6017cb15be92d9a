// A counter is one word: its value, whether a waiter is parked, and the dispatch of the last signal from another
// workgroup. Every operation is one compare-and-exchange, so it is indivisible and sees the latest value.
//
// These functions order no memory. Between workgroups the caller puts `storageBarrier()` before a change, and between
// a wait and the next access.

const CORESYNC_COUNTER_VALUE = 0x00ffffffu;
const CORESYNC_COUNTER_PARKED = 0x01000000u;
const CORESYNC_COUNTER_STAMP = 0xfe000000u;

// The two that never block come first.
const CORESYNC_ADD = 0u;
const CORESYNC_SET = 1u;
const CORESYNC_AWAIT_AT_LEAST = 2u;
const CORESYNC_AWAIT_EXACTLY = 3u;
const CORESYNC_TAKE = 4u;

// One more answer: nothing was done, since the word changed meanwhile or the exchange is weak. Try again.
const CORESYNC_CONTENDED = 4u;

// How a thread that is blocked learns of a change.
const CORESYNC_POLLS = 0u;
// It is the counter's only waiter. The next change clears the flag, and wakes it.
const CORESYNC_PARKS = 1u;
// There are several. The flag stays, and each change rings the bells of those that it may let pass.
const CORESYNC_SLEEPS = 2u;

struct CoresyncCount {
    answer: u32,
    before: u32,
    // If it has passed. Above the largest value it has overflowed, and the counter holds the largest.
    after: u32,
    was_parked: bool,
}

// Never zero. A false match, 127 dispatches later, only defers a waiter by one more.
fn coresync_counter_stamp(dispatch: u32) -> u32 {
    return (dispatch % 127u + 1u) << 25u;
}

fn coresync_counter_apply(at: u32, verb: u32, amount: u32, waiting: u32, crosses: bool, dispatch: u32) -> CoresyncCount {
    let seen = atomicLoad(&coresync_state[at]);
    let before = seen & CORESYNC_COUNTER_VALUE;
    let was_parked = (seen & CORESYNC_COUNTER_PARKED) != 0u;
    let is_wait = verb > CORESYNC_SET;
    let is_blocked = is_wait & select(before < amount, before != amount, verb == CORESYNC_AWAIT_EXACTLY);
    let is_deferred = CORESYNC_NEXT_DISPATCH & is_wait & ((seen & CORESYNC_COUNTER_STAMP) == coresync_counter_stamp(dispatch));

    var after = select(before, before + amount, verb == CORESYNC_ADD);
    after = select(after, amount, verb == CORESYNC_SET);
    after = select(after, before - amount, verb == CORESYNC_TAKE);
    let stamp = select(seen & CORESYNC_COUNTER_STAMP, coresync_counter_stamp(dispatch), CORESYNC_NEXT_DISPATCH & crosses);
    let flag = select(0u, seen & CORESYNC_COUNTER_PARKED, waiting == CORESYNC_SLEEPS);
    var word = select(min(after, CORESYNC_COUNTER_VALUE) | stamp | flag, seen, is_deferred);
    word = select(word, seen | CORESYNC_COUNTER_PARKED, is_blocked);

    var answer = select(CORESYNC_PASSED, CORESYNC_DEFERRED, is_deferred);
    answer = select(answer, select(CORESYNC_BLOCKED, CORESYNC_STILL_BLOCKED, was_parked & (waiting == CORESYNC_PARKS)), is_blocked);
    if !(is_blocked & (waiting == CORESYNC_POLLS)) {
        answer = select(CORESYNC_CONTENDED, answer, atomicCompareExchangeWeak(&coresync_state[at], seen, word).exchanged);
    }
    return CoresyncCount(answer, before, after, was_parked);
}

// A bell is a word of its thread. A ring is kept until the thread next tries to sleep, so none is lost between its test
// of the counter and its sleep. Each side acts only on what its own read-modify-write returned, which needs no fence.
const CORESYNC_BELL_RUNG = 0u;
const CORESYNC_BELL_ASLEEP = 2u;

// Returns whether the thread must be woken.
fn coresync_bell_ring(at: u32) -> bool {
    return atomicExchange(&coresync_state[at], CORESYNC_BELL_RUNG) == CORESYNC_BELL_ASLEEP;
}

// Returns false if the bell had been rung: then it is quiet now, and the thread must test its counter again.
fn coresync_bell_sleep(at: u32) -> bool {
    return atomicAdd(&coresync_state[at], 1u) != CORESYNC_BELL_RUNG;
}
