// The interpreter's operations on counters, and the start of an asynchronous copy. Only lane 0 calls these.
//
// A counter with several waiters has a list of them: its length, and then an entry for each thread and each value that
// this waits for, sorted by the value.

const WAITER_VALUE = 0u;
const WAITER_THREAD = 1u;
const WAITER_WORKGROUP = 2u;
const WAITER_WORDS = 3u;

// The address of the first entry that waits for `value` or more. The list ends in one that waits for too much.
fn first_waiter(list: u32, value: u32) -> u32 {
    var low = 0u;
    var high = load(list);
    while low < high {
        fuel -= 1;
        let middle = (low + high) / 2u;
        let is_below = load(list + 1u + middle * WAITER_WORDS + WAITER_VALUE) < value;
        low = select(low, middle + 1u, is_below);
        high = select(middle, high, is_below);
    }
    return list + 1u + low * WAITER_WORDS;
}

// Rings from the entry at `step`, and leaves that at zero once all are rung. It rings one even with no fuel.
fn ring_waiters() {
    let reached = load(running - THREAD_BACK_TO_REACHED);
    loop {
        fuel -= 1;
        if load(step + WAITER_VALUE) > reached {
            step = 0u;
            break;
        }
        let thread = load(step + WAITER_THREAD);
        if coresync_bell_ring(thread - THREAD_BACK_TO_BELL) {
            wake(thread, select(0u, load(step + WAITER_WORKGROUP), PEERS));
        }
        step += WAITER_WORDS;
        if fuel <= 0 {
            break;
        }
    }
}

fn run_count(count: Instruction, crosses: bool) -> u32 {
    let is_listed = USES_WAITER_LISTS && (count.head & HAS_LIST) != 0u;
    var verdict = GO_ON;
    if !USES_WAITER_LISTS || step == 0u {
        let waiting = select(select(CORESYNC_PARKS, CORESYNC_SLEEPS, is_listed), CORESYNC_POLLS, POLLING);
        let done = coresync_counter_apply(count.a, opcode_of(count) - OPCODE_COUNT, count.b, waiting, crosses, dispatch);
        if done.answer == CORESYNC_CONTENDED {
            verdict = TRY_AGAIN;
        } else if is_listed && done.answer == CORESYNC_BLOCKED {
            verdict = select(TRY_AGAIN, PARK, coresync_bell_sleep(running - THREAD_BACK_TO_BELL));
        } else {
            verdict = after_test(done.answer);
        }
        // It has just had its fence, and has done nothing since. Polling with one each time would use up the fuel.
        needs_fence &= !crosses | (verdict == GO_ON);
        if verdict == GO_ON && done.after > CORESYNC_COUNTER_VALUE {
            atomicMax(&coresync_state[running + THREAD_LOST], ~pc);
        }
        if !POLLING && verdict == GO_ON && done.was_parked && count.c != NO_THREAD {
            if is_listed {
                // A rise lets those pass whose value it reaches, and a fall those that wait for exactly what it leaves.
                step = first_waiter(count.c, min(done.before + 1u, done.after));
                store(running - THREAD_BACK_TO_REACHED, done.after);
            } else {
                wake(count.c, workgroup_of(count));
            }
        }
    }
    busy |= crosses & (verdict == GO_ON);
    if USES_WAITER_LISTS && step != 0u {
        ring_waiters();
        verdict = select(TRY_AGAIN, GO_ON, step == 0u);
    }
    return verdict;
}

// A copy is a thread in its starter's workgroup, and runs first. So with no lag it lands before the starter goes on.
fn run_start(start: Instruction) -> u32 {
    pc += 1u;
    completed += 1u;
    make_ready(running);
    make_ready(start.a);
    return PARK;
}

// A copy's first instruction. Its step has two counts from the host: the dispatches that it lets pass in any case, and
// those that it then lets pass until the threads have stalled and one is parked at its counter.
fn run_lag(lag: Instruction) -> u32 {
    let must_wait = (step & FIELD_MASK) != 0u;
    let is_needed = load(STATUS_GOING_ON + dispatch % 2u) != dispatch && (load(lag.a) & CORESYNC_COUNTER_PARKED) != 0u;
    let waits = must_wait || (step != 0u && !is_needed);
    step -= select(0u, select(1u << PATIENCE_SHIFT, 1u, must_wait), waits);
    holds_a_copy |= waits;
    return select(GO_ON, POSTPONE, waits);
}
