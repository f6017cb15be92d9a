// The interpreter. Lane 0 runs the workgroup's threads, and calls on the other lanes only for a small
// or strided transfer, or a fence.
//
// lavapipe runs both sides of every branch under a mask, so an instruction costs as much as the whole
// loop. The USES_ overrides remove what a program does not need.

override LANES: u32;
// Loop trips that a workgroup may spend in one dispatch.
override FUEL: i32;
override USES_NOTIFIES: bool;
override USES_BARRIERS: bool;
override USES_COUNTERS: bool;
override USES_WAITER_LISTS: bool;
override USES_ASYNC_COPIES: bool;
override USES_DELAYS: bool;
override USES_SMALL_TRANSFERS: bool;
override USES_WIDE_TRANSFERS: bool;
override USES_STRIDED_TRANSFERS: bool;
override USES_BULK_TRANSFERS: bool;

// What becomes of the running thread after an instruction.
const GO_ON = 0u;
const TRY_AGAIN = 1u;
const PARK = 2u;
const POSTPONE = 3u;

// A thread's step within a barrier: these flags, its ticket, and while it wakes others its place in their list, from 1.
const STEP_ARRIVED = 0x80000000u;
// A leader has seen the barrier open, and wakes its followers.
const STEP_RELAYS = 0x40000000u;
// It was the last of its team to arrive, and has yet to tell the semaphore.
const STEP_FORWARDS = 0x20000000u;

// The loop of `run_threads`, and those for barriers and waiters, which lavapipe enters even under an empty mask.
override TRIPS_OF_A_TURN = 1 + i32(USES_BARRIERS && !POLLING) + 2 * i32(USES_WAITER_LISTS);
override USES_STEPS = USES_BARRIERS || USES_WAITER_LISTS || USES_ASYNC_COPIES || USES_WIDE_TRANSFERS || USES_STRIDED_TRANSFERS;
override POLLS = PEERS && !CORESYNC_NEXT_DISPATCH;
override TEAMS = PEERS && !POLLING && USES_BARRIERS;

// What lane 0 asks of the workgroup, beside a transfer.
const REQUEST_EXIT = OPCODE_END;
const REQUEST_FENCE = OPCODE_SKIP;

var<workgroup> request: vec4u;

var<private> running: u32;
var<private> pc: u32;
var<private> step: u32;
var<private> dispatch: u32;
var<private> fuel: i32;
var<private> spell: u32;
// The polls since an instruction was last completed.
var<private> spins: u32;
var<private> unfinished: u32;
var<private> completed: u32;
// This dispatch may leave work for the next: the device is not at a stall.
var<private> busy: bool;
// So does a copy that lags, but it is no reason for others to lag.
var<private> holds_a_copy: bool;
// The workgroup has done something since its last fence.
var<private> needs_fence: bool;

fn after_test(answer: u32) -> u32 {
    var verdict = POSTPONE;
    if answer == CORESYNC_PASSED {
        verdict = GO_ON;
    } else if POLLING && answer != CORESYNC_DEFERRED {
        verdict = TRY_AGAIN;
        spins += 1u;
    } else if answer == CORESYNC_BLOCKED {
        verdict = PARK;
    } else {
        // Deferred, or woken before the signal itself became visible.
        busy = true;
    }
    return verdict;
}

fn run_record(record: Instruction, crosses: bool) {
    let before = coresync_notify_set(record.a, crosses, dispatch);
    if !POLLING && before == CORESYNC_NOTIFY_PARKED {
        wake(record.b, record.c);
    }
    if before == CORESYNC_NOTIFY_SET {
        atomicMax(&coresync_state[running + THREAD_LOST], ~pc);
    }
    busy |= crosses;
}

// A barrier's members in one workgroup are a *team*. They count themselves on a word of their own, and only the last
// pays for a fence and arrives at the semaphore. The last to arrive there wakes each team's leader, which wakes its
// followers. The list of leaders follows the semaphore, and that of the followers their team's word. Each has the record
// and the workgroup of a member, and then NO_THREAD.
fn run_barrier(barrier: Instruction, crosses: bool) -> u32 {
    let leads = (barrier.head & LEADS) != 0u;
    let joins_team = TEAMS && crosses && step == 0u;
    let forwards = TEAMS && step == STEP_FORWARDS;
    var tests = true;
    var verdict = PARK;
    if step == 0u || forwards {
        let word = select(barrier.a, barrier.b, joins_team);
        let arrivals = select(barrier.c, teams_of(barrier), forwards);
        let arrival = coresync_barrier_arrive(word, arrivals, crosses && !joins_team, dispatch);
        // A team's word changes its generation in step with the semaphore, so the ticket holds for both.
        step = STEP_ARRIVED | arrival.ticket | u32(!POLLING && arrival.opened);
        tests = POLLING;
        busy |= crosses && !joins_team && arrival.opened;
        if joins_team && arrival.opened {
            step = STEP_FORWARDS;
            verdict = TRY_AGAIN;
        }
    }
    if !POLLING && (step & CORESYNC_BARRIER_COUNT) != 0u {
        let relays = (step & STEP_RELAYS) != 0u;
        let list = select(barrier.a, barrier.b, relays) + 1u;
        while (step & CORESYNC_BARRIER_COUNT) != 0u && fuel > 0 {
            fuel -= 1;
            let entry = list + ((step & CORESYNC_BARRIER_COUNT) - 1u) * 2u;
            let member = load(entry);
            step = select(step + 1u, step & ~CORESYNC_BARRIER_COUNT, member == NO_THREAD);
            if member != running && member != NO_THREAD {
                wake(member, select(0u, load(entry + 1u), PEERS));
            }
        }
        busy |= crosses && !relays;
        // A follower that opened the barrier now waits for its leader, like the others.
        let is_done = (step & CORESYNC_BARRIER_COUNT) == 0u;
        verdict = select(TRY_AGAIN, PARK, is_done);
        tests = is_done && leads;
    }
    if tests {
        let answer = coresync_barrier_test(barrier.a, step & CORESYNC_BARRIER_GENERATION, dispatch);
        if !POLLING && leads && (step & STEP_RELAYS) == 0u && answer != CORESYNC_STILL_BLOCKED {
            step |= STEP_RELAYS | 1u;
            verdict = TRY_AGAIN;
        } else {
            verdict = after_test(answer);
        }
    }
    return verdict;
}

// Queues what is left of the transfer. The wide dispatch moves the cursor in the thread's record.
fn run_wide_transfer(transfer: Instruction) -> u32 {
    var verdict = GO_ON;
    if step < quad_count(transfer) {
        queue_wide_transfer(job_list(dispatch), running, pc, step, quad_count(transfer) - step);
        busy = true;
        verdict = POSTPONE;
    }
    return verdict;
}

// A strided transfer is done in parts, so that it can stop when the fuel runs out. `step` counts its elements.
fn end_of_part(transfer: Instruction) -> u32 {
    return step + min(transfer.c - step, STRIDED_TRIPS * LANES);
}

fn save_position() {
    store(running + THREAD_PC, pc);
    if USES_STEPS {
        store(running + THREAD_STEP, step);
    }
    if USES_DELAYS {
        let entry = atomicAdd(&coresync_state[STATUS_JOURNAL_LENGTH], 1u);
        if entry < settings.journal_room {
            let at = settings.journal + entry * 2u;
            store(at, running);
            store(at + 1u, pc);
        }
    }
}

fn switch_thread() {
    running = next_thread();
    if running != NO_THREAD {
        pc = load(running + THREAD_PC);
        if USES_STEPS {
            step = load(running + THREAD_STEP);
        }
    }
}

fn run_instruction(instruction: Instruction, crosses: bool) {
    let opcode = opcode_of(instruction);
    let is_bulk = USES_BULK_TRANSFERS && opcode == OPCODE_BULK_TRANSFER;
    // The host wakes a thread that sleeps in a delay, or waits for a bulk transfer.
    var verdict = select(GO_ON, PARK, opcode == OPCODE_END || opcode == OPCODE_DELAY || is_bulk);
    unfinished -= u32(opcode == OPCODE_END) & ~instruction.a;
    if USES_NOTIFIES && opcode == OPCODE_RECORD {
        run_record(instruction, crosses);
    } else if USES_NOTIFIES && opcode == OPCODE_WAIT {
        verdict = after_test(coresync_notify_take(instruction.a, dispatch));
    } else if USES_BARRIERS && opcode == OPCODE_BARRIER {
        verdict = run_barrier(instruction, crosses);
    } else if USES_COUNTERS && opcode >= OPCODE_COUNT {
        verdict = run_count(instruction, crosses);
    } else if USES_ASYNC_COPIES && opcode == OPCODE_START {
        verdict = run_start(instruction);
    } else if USES_ASYNC_COPIES && opcode == OPCODE_LAG {
        verdict = run_lag(instruction);
    } else if USES_WIDE_TRANSFERS && opcode == OPCODE_WIDE_TRANSFER {
        verdict = run_wide_transfer(instruction);
    } else if USES_STRIDED_TRANSFERS && opcode == OPCODE_STRIDED_TRANSFER {
        step = end_of_part(instruction);
        verdict = select(TRY_AGAIN, GO_ON, step == instruction.c);
    } else if is_bulk {
        queue_bulk_transfer(pc);
    }

    if verdict == GO_ON {
        pc += 1u;
        step = 0u;
        coresync_after_wait(POLLS && spins != 0u);
        spins = 0u;
        completed += 1u;
    } else if verdict != TRY_AGAIN {
        save_position();
        if (PEERS || USES_WIDE_TRANSFERS || USES_ASYNC_COPIES) && verdict == POSTPONE {
            postpone(running);
        }
        running = NO_THREAD;
    }
}

fn publishes(asked: vec4u) -> bool {
    return POLLS && (asked.x & PUBLISHES) != 0u;
}

// Runs threads until the whole workgroup is needed.
fn run_threads() -> vec4u {
    var asked = vec4(REQUEST_EXIT);
    var is_idle = false;
    while fuel > 0 {
        // A spell has ended; or a long wait has, and the others must learn at once that this one is idle no more.
        if PEERS && (spins > spell || (POLLS && spins == 0u && coresync_is_idle)) {
            asked = vec4(select(REQUEST_FENCE, REQUEST_EXIT, spins != 0u));
            is_idle = true;
            break;
        }
        fuel -= TRIPS_OF_A_TURN;
        if running == NO_THREAD {
            switch_thread();
        }
        if running == NO_THREAD {
            // A thread that was postponed needs the dispatch to end.
            if !PEERS || POLLING || unfinished == 0u || later != NO_THREAD {
                is_idle = true;
                break;
            }
            spins += 1u;
            continue;
        }
        let instruction = fetch(pc);
        let crosses = PEERS && (instruction.head & CROSSES) != 0u;
        let signalling_step = select(0u, STEP_FORWARDS, TEAMS && opcode_of(instruction) == OPCODE_BARRIER);
        // Even with no payload of its own: order is transitive.
        if POLLS && crosses && step == signalling_step && needs_fence {
            asked = vec4(REQUEST_FENCE);
            break;
        }
        needs_fence = true;
        let part = vec4(instruction.head, instruction.a, step, end_of_part(instruction));
        run_instruction(instruction, crosses);
        if USES_STRIDED_TRANSFERS && opcode_of(instruction) == OPCODE_STRIDED_TRANSFER {
            asked = part;
            // Each element takes a trip, and each of its two addresses one more than it has axes.
            fuel -= i32(((part.w - part.z) / LANES + 2u) * (instruction.b + 3u));
            break;
        }
        let is_small = opcode_of(instruction) == OPCODE_SMALL_TRANSFER;
        // The thread is still running once the quads of its wide transfer are done.
        let has_ends_left = USES_WIDE_TRANSFERS && (instruction.head & RAGGED) != 0u && running != NO_THREAD;
        if USES_SMALL_TRANSFERS && (is_small || has_ends_left) {
            asked = vec4(instruction.head, instruction.a, instruction.b, instruction.c);
            fuel -= i32(select(1u, instruction.c / (4u * LANES), is_small));
            break;
        }
    }
    busy |= (asked.x == REQUEST_EXIT) & !is_idle;
    // The loops around this call.
    fuel -= 5;
    // To run out of fuel means that work is left, so polling must stop short of that.
    if POLLS && coresync_after_spell(spins > spell) && fuel > max(TRIPS_OF_A_TURN, 2) * i32(spell) + 8 {
        spins = 1u;
        asked = vec4(REQUEST_FENCE);
    }
    needs_fence = asked.x != REQUEST_FENCE && !publishes(asked);
    return asked;
}

fn begin_dispatch(index: u32, workgroups: u32) {
    open_queues(index);
    fuel = FUEL;
    dispatch = load(own_record + WORKGROUP_DISPATCH) + 1u;
    if POLLS {
        spell = coresync_join(workgroups);
    } else if PEERS {
        coresync_take_census(workgroups);
    }
    unfinished = load(own_record + WORKGROUP_UNFINISHED);
    if USES_WIDE_TRANSFERS && index == 0u {
        clear_jobs(job_list(dispatch + 1u));
    }
}

fn end_dispatch() {
    if running != NO_THREAD {
        save_position();
        make_ready(running);
    }
    close_queues();
    if POLLS {
        coresync_depart();
    }
    store(own_record + WORKGROUP_DISPATCH, dispatch);
    let unfinished_before = atomicExchange(&coresync_state[own_record + WORKGROUP_UNFINISHED], unfinished);
    atomicAdd(&coresync_state[CORESYNC_FINISHED], unfinished_before - unfinished);
    atomicAdd(&coresync_state[CORESYNC_OPERATIONS], completed);
    // Copies that lag can use up the fuel, which makes a workgroup busy with nothing done.
    if USES_ASYNC_COPIES && busy && completed != 0u {
        store(STATUS_GOING_ON + (dispatch + 1u) % 2u, dispatch + 1u);
    }
    if busy || holds_a_copy {
        atomicMax(&coresync_state[CORESYNC_BUSY_AFTER], dispatch);
    }
}

fn next_request(lane: u32) -> vec4u {
    if lane == 0u {
        request = run_threads();
    }
    return workgroupUniformLoad(&request);
}

// Orders the transfers and the signals so far before what comes next, for all lanes and for other workgroups.
fn fence() {
    storageBarrier();
}

@compute @workgroup_size(LANES)
fn orchestrate_words(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    if lane == 0u {
        begin_dispatch(id.x, grid.x);
    }
    loop {
        let asked = next_request(lane);
        if asked.x == REQUEST_EXIT {
            break;
        }
        fence();
        let transfer = Instruction(asked.x, asked.y, asked.z, asked.w);
        if USES_STRIDED_TRANSFERS && opcode_of(transfer) == OPCODE_STRIDED_TRANSFER {
            transfer_elements(transfer, lane);
        } else if USES_SMALL_TRANSFERS && asked.x != REQUEST_FENCE {
            transfer_words(transfer, lane);
        }
        if publishes(asked) {
            fence();
        }
    }
    if lane == 0u {
        end_dispatch();
    }
    coresync_prove_completion(lane);
}

// The same for a program whose small transfers are all of whole quads. An entry point may use only one of the memory's
// two bindings.
@compute @workgroup_size(LANES)
fn orchestrate_quads(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    if lane == 0u {
        begin_dispatch(id.x, grid.x);
    }
    loop {
        let asked = next_request(lane);
        if asked.x == REQUEST_EXIT {
            break;
        }
        fence();
        if USES_SMALL_TRANSFERS && asked.x != REQUEST_FENCE {
            transfer_whole_quads(Instruction(asked.x, asked.y, asked.z, asked.w), lane);
        }
        if USES_SMALL_TRANSFERS && publishes(asked) {
            fence();
        }
    }
    if lane == 0u {
        end_dispatch();
    }
    coresync_prove_completion(lane);
}
