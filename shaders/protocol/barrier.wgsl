// Each group has one semaphore word: the arrivals so far, a generation bit, and the dispatch in
// which it last opened. One bit is enough, since a barrier cannot open twice without every member.
//
// Every write is a read-modify-write, so a member that sees the barrier open is ordered after all
// arrivals. Between workgroups the caller puts `storageBarrier()` before an arrival, and between a
// pass and the next access.

const CORESYNC_BARRIER_COUNT = 0x001fffffu;
const CORESYNC_BARRIER_GENERATION = 0x00200000u;
const CORESYNC_BARRIER_HELD = 0x00400000u;
const CORESYNC_BARRIER_DISPATCH_SHIFT = 23u;

struct CoresyncArrival {
    // The generation to wait out.
    ticket: u32,
    opened: bool,
}

// Keeps nine bits of the dispatch. A false match only defers a member by one more dispatch.
fn coresync_barrier_hold(dispatch: u32) -> u32 {
    return CORESYNC_BARRIER_HELD | (dispatch << CORESYNC_BARRIER_DISPATCH_SHIFT);
}

fn coresync_barrier_arrive(
    at: u32,
    members: u32,
    crosses_workgroups: bool,
    dispatch: u32,
) -> CoresyncArrival {
    let before = atomicAdd(&coresync_state[at], 1u);
    let ticket = before & CORESYNC_BARRIER_GENERATION;
    let last = (before & CORESYNC_BARRIER_COUNT) + 1u == members;
    if last {
        // The hold applies to the last member too: it has not seen the others' writes either.
        let held = CORESYNC_NEXT_DISPATCH && crosses_workgroups;
        let hold = select(0u, coresync_barrier_hold(dispatch), held);
        atomicExchange(&coresync_state[at], (ticket ^ CORESYNC_BARRIER_GENERATION) | hold);
    }
    return CoresyncArrival(ticket, last);
}

fn coresync_barrier_test(at: u32, ticket: u32, dispatch: u32) -> u32 {
    let seen = atomicLoad(&coresync_state[at]);
    let hold = seen & ~(CORESYNC_BARRIER_COUNT | CORESYNC_BARRIER_GENERATION);
    let open = select(CORESYNC_PASSED, CORESYNC_DEFERRED, hold == coresync_barrier_hold(dispatch));
    return select(open, CORESYNC_STILL_BLOCKED, (seen & CORESYNC_BARRIER_GENERATION) == ticket);
}
