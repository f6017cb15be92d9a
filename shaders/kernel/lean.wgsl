// The lean runtime, for a kernel whose only calls are barriers, each of which takes a dispatch anyway.
//
// The end of a dispatch is then the barrier, and needs no semaphore, no polling and no coherent buffer. In each round
// every core runs from one barrier to the next. Once any core has returned, no further barrier can open, so the
// kernel has ended: all have returned, or the rest are in a deadlock.
//
// Whatever all lanes read and one of them writes has two slots, which rounds read and write in turn. So the lanes
// need no barrier of their own, and nothing here is atomic.

@group(0) @binding(0) var<storage, read_write> coresync_state: array<u32>;

// Two slots: GOING, or the round in which a core returned.
const CORESYNC_LEAN_ENDED = 8u;
const CORESYNC_LEAN_GOING = 0xffffffffu;
// The first record lies within the status, so that the host sees after every batch that the rounds have run.
const CORESYNC_LEAN_RECORDS = 29u;
// Two slots, and a site that only some lanes came to.
const CORESYNC_LEAN_RECORD_WORDS = 3u;
const CORESYNC_LEAN_DIVERGED = 2u;
// A slot has a site, and above it the rounds that the core has completed. A workgroup that is killed leaves its count
// behind for good, so the count is the proof of completion.
const CORESYNC_LEAN_ROUND_SHIFT = 12u;
const CORESYNC_LEAN_SITE_MASK = 0xfffu;
// Lane 0 writes the record and lane 1 the end. From this lane on, each saves one word of the values that all share.
const CORESYNC_LEAN_DEALT = 2u;

var<workgroup> coresync_ballot: atomic<u32>;

// The slot that this round reads.
var<private> coresync_slot: u32;
var<private> coresync_record: u32;
var<private> coresync_ended: u32;

fn coresync_record_of(core: u32) -> u32 {
    return CORESYNC_LEAN_RECORDS + core * CORESYNC_LEAN_RECORD_WORDS;
}

// Returns GO with the site at which to go on, or zero.
fn coresync_enter(workgroup: vec3u, grid: vec3u) -> u32 {
    coresync_cores = coresync_core_count(grid);
    coresync_core = coresync_index_in(grid, workgroup);
    // The host binds one word more in odd rounds. That takes no second binding, and no load.
    coresync_slot = arrayLength(&coresync_state) & 1u;
    // A load from a constant address is much the cheapest, so both are made.
    let even = coresync_state[CORESYNC_LEAN_ENDED];
    let odd = coresync_state[CORESYNC_LEAN_ENDED + 1u];
    coresync_ended = select(even, odd, coresync_slot == 1u);
    coresync_record = coresync_state[coresync_record_of(coresync_core) + coresync_slot];
    let site = coresync_record & CORESYNC_LEAN_SITE_MASK;
    return select(0u, CORESYNC_GO | site, coresync_ended == CORESYNC_LEAN_GOING);
}

// The site of a call, with GO unless it is a return.
fn coresync_call(site: u32, kind: u32) -> u32 {
    return site | select(CORESYNC_GO, 0u, kind == CORESYNC_RETURN);
}

// Settles on one call where lanes may have come to different ones. If `lanes_return_early`, any lane that has not
// returned speaks for the core.
fn coresync_vote(lane: u32, own: u32, lanes_return_early: bool) -> u32 {
    if lanes_return_early || lane == 0u {
        atomicMax(&coresync_ballot, own);
    }
    workgroupBarrier();
    let winner = atomicLoad(&coresync_ballot);
    // Lanes may return from different places.
    let follows = own == winner || (own < CORESYNC_GO && (lanes_return_early || winner < CORESYNC_GO));
    if !follows {
        // A load from one address gave lanes different values.
        let site = select(own, winner, winner >= CORESYNC_GO) & CORESYNC_LEAN_SITE_MASK;
        coresync_state[coresync_record_of(coresync_core) + CORESYNC_LEAN_DIVERGED] = site;
    }
    return winner;
}

fn coresync_report_parting(barrier: u32) {
    coresync_state[coresync_record_of(coresync_core) + CORESYNC_LEAN_DIVERGED] = CORESYNC_PARTED | barrier;
}

// `call` counts only if the core ran. The lanes from LEAN_DEALT on each save `word` at `address`, unless that is zero.
//
// Lavapipe pays for each store in the code, even where no lane makes it, so the lanes share one.
fn coresync_leave(lane: u32, ran: bool, call: u32, address: u32, word: u32, has_loops: bool) {
    let next_slot = coresync_slot ^ 1u;
    let round = (coresync_record >> CORESYNC_LEAN_ROUND_SHIFT) + 1u;
    // After the end core 0 alone goes on counting, and passes the news on.
    let counts = ran | (coresync_core == 0u);
    let ends = counts & (!ran | (call < CORESYNC_GO));

    let site = select(coresync_record, call, ran) & CORESYNC_LEAN_SITE_MASK;
    let record = vec2(coresync_record_of(coresync_core) + next_slot, round << CORESYNC_LEAN_ROUND_SHIFT | site);
    let end = vec2(CORESYNC_LEAN_ENDED + next_slot, select(coresync_ended, round, ran));
    var store = select(vec2(0u), vec2(address, word), ran);
    store = select(store, record, counts & (lane == 0u));
    store = select(store, end, ends & (lane == 1u));
    // The loop around the barriers is gone. If that was the only one, a driver has nothing to cut short.
    if has_loops && !coresync_loops_are_intact(coresync_state[CORESYNC_CANARY_TRIPS]) {
        store = vec2(CORESYNC_CUT_SHORT, 1u);
    }
    if store.x != 0u {
        coresync_state[store.x] = store.y;
    }
}

// The first word of the cores' saved values.
fn coresync_saved_values() -> u32 {
    return coresync_record_of(coresync_cores);
}

// Keeps the functions above alive while overrides are resolved. The rewrite removes it.
@compute @workgroup_size(1)
fn coresync_anchor() {
    coresync_prepare(0u, vec3(1u));
    coresync_report_parting(0u);
    let start = coresync_enter(vec3(0u), vec3(1u));
    coresync_leave(start, coresync_any(true), coresync_vote(0u, coresync_call(0u, 0u), false), coresync_saved_values(), 0u, true);
}
