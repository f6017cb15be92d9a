// The general runtime, for any kernel. src/wgsl/rewrite builds the entry point around it:
// `coresync_enter`, then the user's code up to a call and `coresync_call` in turn, then `coresync_leave`.

// A round runs only the cores that have been woken. They then always run in waves.
override CORESYNC_WORKLIST: bool;
override CORESYNC_NOTIFIES: u32;
override CORESYNC_CORE_WORDS: u32;
override CORESYNC_RESERVED_WORDS: u32;
// Zero if a dispatch has the grid's own shape. Otherwise the cores run in waves: dispatches of this many workgroups.
override CORESYNC_WAVE: u32;
override CORESYNC_GRID_X: u32;
override CORESYNC_GRID_Y: u32;
override CORESYNC_GRID_Z: u32;

override CORESYNC_POLLS = !CORESYNC_NEXT_DISPATCH && !CORESYNC_WORKLIST;

const CORESYNC_SEMAPHORE = 32u;
const CORESYNC_CORES = 64u;

// A core's record.
const CORESYNC_CORE_STARTED_HERE = 0u;  // the core that takes the turn of this number, xor that number
const CORESYNC_CORE_DISPATCH = 1u;
const CORESYNC_CORE_STATE = 2u;         // a site, shifted, and one of the kinds below
const CORESYNC_CORE_A = 3u;             // the barrier's ticket, or the call's first argument
const CORESYNC_CORE_B = 4u;             // the call's second argument
const CORESYNC_CORE_CALLS = 5u;
const CORESYNC_CORE_DIVERGED = 6u;      // a site that only some lanes came to
const CORESYNC_CORE_LOST = 7u;          // a lost record's site, then its notify's address
const CORESYNC_CORE_WAVES_DONE = 9u;    // for the workgroup of this number: the cores of this round's earlier waves
const CORESYNC_CORE_NOTIFIES = 10u;
// Each notify is followed by the site and the core of its last record.
const CORESYNC_NOTIFY_WORDS = 3u;

// A core's state is one of these or a kind of call. RECORD means that the arguments were out of range.
const CORESYNC_READY = 0u;
const CORESYNC_BAD_WAIT = 5u;
const CORESYNC_KIND_MASK = 7u;
const CORESYNC_SITE_SHIFT = 3u;

// The flag beside a site at which a core may go on in a later dispatch.
const CORESYNC_SAVE = 0x40000000u;

// Mesa 22 gives eight lanes 65,535 loop trips between them in a dispatch. A core yields at its next
// call once any lane has made this many, and polls at most so often.
const CORESYNC_TRIP_BUDGET = 4096u;
const CORESYNC_POLL_BUDGET = 24576u;

// What the lanes tell lane 0.
struct CoresyncVotes {
    out_of_fuel: atomic<u32>,
    // Where lanes return early: the site and kind of the call, with GO unless it is a return, and its arguments.
    call: atomic<u32>,
    a: atomic<u32>,
    b: atomic<u32>,
}

var<workgroup> coresync_votes: CoresyncVotes;

var<private> coresync_trips: u32;
// Only lane 0 has these.
var<private> coresync_own: u32;
var<private> coresync_dispatch: u32;
var<private> coresync_spell: u32;
var<private> coresync_polls: u32;
var<private> coresync_status: vec3u;
var<private> coresync_calls: u32;
var<private> coresync_busy: bool;
// It can go on in the next round, whether or not anything wakes it.
var<private> coresync_again: bool;

fn coresync_record_of(core: u32) -> u32 {
    return CORESYNC_CORES + core * CORESYNC_CORE_WORDS;
}

fn coresync_notify_of(record: u32, index: u32) -> u32 {
    return record + CORESYNC_CORE_NOTIFIES + index * CORESYNC_NOTIFY_WORDS;
}

fn coresync_worklist_of(core: u32) -> u32 {
    return coresync_record_of(coresync_cores) + core * CORESYNC_WORKLIST_WORDS;
}

// Lists a core for the next round, once.
fn coresync_wake(core: u32) {
    let round = coresync_dispatch + 1u;
    if CORESYNC_WORKLIST && atomicMax(&coresync_state[coresync_worklist_of(core)], round) < round {
        let turn = atomicAdd(&coresync_state[CORESYNC_WORKLIST_WOKEN], 1u);
        atomicStore(&coresync_state[coresync_worklist_of(turn) + 1u + (round & 1u)], core);
    }
}

// Polls for what `coresync_status` waits for, and makes it READY if that comes.
fn coresync_poll() {
    let kind = coresync_status.x & CORESYNC_KIND_MASK;
    var answer = CORESYNC_BLOCKED;
    if kind == CORESYNC_BARRIER || kind == CORESYNC_WAIT {
        let first_poll = coresync_polls;
        var last_poll = coresync_polls + coresync_spell;
        loop {
            if CORESYNC_NOTIFIES > 0u && kind == CORESYNC_WAIT {
                answer = coresync_notify_take(coresync_notify_of(coresync_own, coresync_status.y), coresync_dispatch);
            } else {
                answer = coresync_barrier_test(CORESYNC_SEMAPHORE, coresync_status.y, coresync_dispatch);
            }
            let settled = answer == CORESYNC_PASSED || answer == CORESYNC_DEFERRED;
            if !CORESYNC_POLLS || coresync_polls >= CORESYNC_POLL_BUDGET {
                break;
            }
            if settled || coresync_polls >= last_poll {
                if !coresync_after_spell(!settled) {
                    break;
                }
                last_poll += coresync_spell;
            }
            coresync_polls += 1u;
        }
        coresync_after_wait(answer == CORESYNC_PASSED && coresync_polls != first_poll);
    }
    coresync_again |= answer == CORESYNC_DEFERRED;
    if answer == CORESYNC_PASSED {
        coresync_status.x -= kind;
        coresync_calls += 1u;
    }
}

fn coresync_send(site: u32, core: u32, index: u32) {
    let notify = coresync_notify_of(coresync_record_of(core), index);
    let before = coresync_notify_set(notify, true, coresync_dispatch);
    if before == CORESYNC_NOTIFY_PARKED {
        coresync_wake(core);
    }
    if before == CORESYNC_NOTIFY_SET {
        atomicStore(&coresync_state[coresync_own + CORESYNC_CORE_LOST], site);
        atomicStore(&coresync_state[coresync_own + CORESYNC_CORE_LOST + 1u], notify);
    }
    atomicStore(&coresync_state[notify + 1u], site);
    atomicStore(&coresync_state[notify + 2u], coresync_core);
    coresync_busy = true;
    coresync_calls += 1u;
}

fn coresync_grid(dispatched: vec3u) -> vec3u {
    return select(dispatched, vec3(CORESYNC_GRID_X, CORESYNC_GRID_Y, CORESYNC_GRID_Z), CORESYNC_WAVE != 0u);
}

// The `workgroup_id` that this core has in a plain dispatch.
fn coresync_position(grid: vec3u) -> vec3u {
    let row = coresync_core / grid.x;
    let layer = row / grid.y;
    return vec3(coresync_core - row * grid.x, row - layer * grid.y, layer);
}

// How many cores start before this workgroup's in a round.
fn coresync_turn(workgroup: vec3u, grid: vec3u) -> u32 {
    if CORESYNC_WAVE == 0u {
        return coresync_index_in(grid, workgroup);
    }
    let done = &coresync_state[coresync_record_of(workgroup.x) + CORESYNC_CORE_WAVES_DONE];
    let turn = atomicLoad(done) + workgroup.x;
    let running = select(coresync_cores, atomicLoad(&coresync_state[CORESYNC_WORKLIST_RUNNING]), CORESYNC_WORKLIST);
    atomicStore(done, select(turn - workgroup.x + CORESYNC_WAVE, 0u, turn + CORESYNC_WAVE >= running));
    return turn;
}

// Finds the core that has this turn, and counts the round in its record.
fn coresync_take_turn(turn: u32) -> u32 {
    var core = turn ^ atomicLoad(&coresync_state[coresync_record_of(turn) + CORESYNC_CORE_STARTED_HERE]);
    if CORESYNC_WORKLIST {
        coresync_dispatch = atomicLoad(&coresync_state[CORESYNC_WORKLIST_ROUND]);
        if atomicLoad(&coresync_state[CORESYNC_WORKLIST_RUNS_ALL]) == 0u {
            core = atomicLoad(&coresync_state[coresync_worklist_of(turn) + 1u + (coresync_dispatch & 1u)]);
        }
        atomicStore(&coresync_state[coresync_record_of(core) + CORESYNC_CORE_DISPATCH], coresync_dispatch);
    } else {
        coresync_dispatch = atomicAdd(&coresync_state[coresync_record_of(core) + CORESYNC_CORE_DISPATCH], 1u) + 1u;
    }
    return core;
}

// Returns GO with the site at which to go on, or zero. A core that is `held_back` runs in a later round.
fn coresync_enter(lane: u32, workgroup: vec3u, grid: vec3u, held_back: bool) -> u32 {
    coresync_cores = coresync_core_count(grid);
    if lane == 0u {
        let core = coresync_take_turn(coresync_turn(workgroup, grid));
        coresync_own = coresync_record_of(core);
        if CORESYNC_POLLS {
            coresync_spell = coresync_join(coresync_cores);
        }
        coresync_status.x = atomicLoad(&coresync_state[coresync_own + CORESYNC_CORE_STATE]);
        coresync_status.y = atomicLoad(&coresync_state[coresync_own + CORESYNC_CORE_A]);
        if held_back {
            coresync_again = true;
        } else {
            coresync_poll();
        }
        let is_ready = !held_back && (coresync_status.x & CORESYNC_KIND_MASK) == CORESYNC_READY;
        coresync_answer = vec2(select(0u, CORESYNC_GO | (coresync_status.x >> CORESYNC_SITE_SHIFT), is_ready), core);
    }
    let answer = workgroupUniformLoad(&coresync_answer);
    storageBarrier();
    coresync_core = answer.y;
    return answer.x;
}

// Lane 0 makes a call for the core. Returns the flags of the answer.
fn coresync_act(call: vec3u) -> u32 {
    let kind = call.x & CORESYNC_KIND_MASK;
    coresync_status = call;
    if kind == CORESYNC_BARRIER {
        let arrival = coresync_barrier_arrive(CORESYNC_SEMAPHORE, coresync_cores, true, coresync_dispatch);
        coresync_status.y = arrival.ticket;
        coresync_busy |= arrival.opened;
        if CORESYNC_WORKLIST && arrival.opened {
            atomicStore(&coresync_state[CORESYNC_WORKLIST_WAKES_ALL], 1u);
        }
    } else if CORESYNC_NOTIFIES > 0u && kind == CORESYNC_RECORD && call.y < coresync_cores && call.z < CORESYNC_NOTIFIES {
        coresync_send(call.x >> CORESYNC_SITE_SHIFT, call.y, call.z);
        coresync_status.x -= kind;
    } else if kind == CORESYNC_WAIT && call.y >= CORESYNC_NOTIFIES {
        coresync_status.x += CORESYNC_BAD_WAIT - kind;
    }
    coresync_poll();

    let state = coresync_status.x & CORESYNC_KIND_MASK;
    let yields = state == CORESYNC_READY && atomicLoad(&coresync_votes.out_of_fuel) != 0u;
    coresync_again |= yields;
    let stopped = select(0u, CORESYNC_SAVE, state <= CORESYNC_WAIT);
    return select(stopped, CORESYNC_GO, state == CORESYNC_READY && !yields);
}

// Acts once for the workgroup. Returns the site, with GO if the core goes on in this dispatch, or with
// SAVE if it may in a later one. If `lanes_return_early`, any lane that has not returned speaks for the core.
fn coresync_call(lane: u32, site: u32, kind: u32, a: u32, b: u32, lanes_return_early: bool) -> u32 {
    let returns = kind == CORESYNC_RETURN;
    var call = vec3(site << CORESYNC_SITE_SHIFT | kind, a, b);
    if coresync_trips > CORESYNC_TRIP_BUDGET {
        atomicStore(&coresync_votes.out_of_fuel, 1u);
    }
    if lanes_return_early {
        atomicMax(&coresync_votes.call, call.x | select(CORESYNC_GO, 0u, returns));
        if !returns {
            atomicStore(&coresync_votes.a, a);
            atomicStore(&coresync_votes.b, b);
        }
    }
    storageBarrier();
    workgroupBarrier();
    if lane == 0u {
        if lanes_return_early {
            let winner = atomicExchange(&coresync_votes.call, 0u) & ~CORESYNC_GO;
            call = vec3(winner, atomicLoad(&coresync_votes.a), atomicLoad(&coresync_votes.b));
        }
        let chosen = call.x >> CORESYNC_SITE_SHIFT;
        // Lanes may return from different places.
        let meeting_point = select(chosen, 0u, (call.x & CORESYNC_KIND_MASK) == CORESYNC_RETURN);
        coresync_answer = vec2(chosen | coresync_act(call), meeting_point);
    }
    let answer = workgroupUniformLoad(&coresync_answer);
    storageBarrier();
    if select(site, 0u, returns) != answer.y && !(lanes_return_early && returns) {
        // A load from one address gave lanes different values. All follow one lane, so nothing hangs.
        let own = coresync_record_of(coresync_core);
        atomicStore(&coresync_state[own + CORESYNC_CORE_DIVERGED], select(answer.y, site, answer.y == 0u));
    }
    return answer.x;
}

fn coresync_report_parting(barrier: u32) {
    atomicStore(&coresync_state[coresync_record_of(coresync_core) + CORESYNC_CORE_DIVERGED], CORESYNC_PARTED | barrier);
}

// `ran` if `coresync_enter` said GO.
fn coresync_leave(lane: u32, ran: bool) {
    if lane == 0u {
        if ran {
            atomicStore(&coresync_state[coresync_own + CORESYNC_CORE_STATE], coresync_status.x);
            atomicStore(&coresync_state[coresync_own + CORESYNC_CORE_A], coresync_status.y);
            atomicStore(&coresync_state[coresync_own + CORESYNC_CORE_B], coresync_status.z);
            atomicAdd(&coresync_state[coresync_own + CORESYNC_CORE_CALLS], coresync_calls);
            atomicAdd(&coresync_state[CORESYNC_OPERATIONS], coresync_calls);
            if (coresync_status.x & CORESYNC_KIND_MASK) == CORESYNC_RETURN {
                atomicAdd(&coresync_state[CORESYNC_FINISHED], 1u);
            }
        }
        if CORESYNC_POLLS {
            coresync_depart();
        }
        if coresync_again {
            coresync_wake(coresync_core);
        }
        if coresync_busy || coresync_again {
            atomicMax(&coresync_state[CORESYNC_BUSY_AFTER], coresync_dispatch);
        }
    }
    coresync_prove_completion(lane);
}

// The first word of the cores' saved values.
fn coresync_saved_values() -> u32 {
    return coresync_worklist_of(select(0u, coresync_cores, CORESYNC_WORKLIST)) + CORESYNC_RESERVED_WORDS;
}

// Keeps the functions above alive while overrides are resolved. The rewrite removes it.
@compute @workgroup_size(1)
fn coresync_anchor() {
    coresync_prepare(0u, vec3(1u));
    coresync_report_parting(0u);
    let grid = coresync_grid(vec3(1u));
    let start = coresync_enter(0u, coresync_position(grid), grid, false);
    coresync_leave(coresync_call(start, coresync_saved_values(), 0u, 0u, 0u, false), coresync_any(true));
}
