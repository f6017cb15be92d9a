// The race detector, appended after runtime.wgsl when a kernel is checked. src/wgsl/rewrite/watch calls it at
// each access, and declares what depends on its plan: the widths of a token's fields, where things lie, and the
// two functions that go through all sites.
//
// A checked core stops at every call, and signals count from the next round. So within a round nothing orders
// two cores, and only barriers order two lanes. Each cell of memory has a shadow, to which each access adds a
// token with `atomicMax`:
//
//     | epoch | rank | core | lane | site |
//
// The epoch grows with time, so old tokens give way, and a write outranks a read. The word that comes back is
// therefore a write if there was one in this epoch. It may be the lane's own, and hide another lane's read, so a
// second word is kept with `core` and `lane` inverted. Each word alone sees only true conflicts, and the two
// together see one wherever there is any. That needs no lock, no loop and no fence.

// Status words.
const CORESYNC_HITS = 8u;        // the entries that lanes have tried to add to the list of hits
const CORESYNC_LOG_LENGTH = 9u;  // in words
const CORESYNC_GAPS = 10u;       // what could not be followed:
const CORESYNC_GAP_LOG = 1u;
const CORESYNC_GAP_INTERVALS = 2u;

// A hit is a site, an address in the shadow or an index, the rival's token or a length, the lane's own token, and
// the round.
const CORESYNC_HIT_WORDS = 5u;
const CORESYNC_MOST_HITS = 1024u;
// In a rival's token: it is another core's.
const CORESYNC_FOREIGN = 0x80000000u;
// In the log: a core, three words about its call and the round, rather than an address and a token.
const CORESYNC_LOGGED_CALL = 0x80000000u;

// The bits of an access's kind. A store to an atomic counts as a write, and an update as a read.
const CORESYNC_WRITES = 1u;
const CORESYNC_ATOMIC = 2u;
const CORESYNC_IN_WORKGROUP = 4u;

const CORESYNC_SITE_MASK = (1u << CORESYNC_SITE_BITS) - 1u;
const CORESYNC_LANE_MASK = ((1u << CORESYNC_LANE_BITS) - 1u) << CORESYNC_SITE_BITS;
// The epoch of a token with no core counts the barriers since the last call: its interval.
const CORESYNC_WORKGROUP_INTERVALS = 1u << (31u - CORESYNC_LANE_BITS - CORESYNC_SITE_BITS);
const CORESYNC_STORAGE_INTERVALS = CORESYNC_WORKGROUP_INTERVALS / CORESYNC_ROUND_TAGS;

// The core and the lane, in their places in a token.
var<private> coresync_invocation: u32;
// The round, modulo ROUND_TAGS. The host wipes the shadow when that wraps.
var<private> coresync_round: u32;
var<private> coresync_storage_interval: u32;
var<private> coresync_workgroup_interval: u32;
// The shadow of this workgroup's memory.
var<private> coresync_tile: u32;
// Hits wait here until the core stops, since lavapipe pays for a branch even if no lane takes it.
var<private> coresync_hits: array<vec2u, CORESYNC_SITES>;
var<private> coresync_gaps: u32;

struct CoresyncSeen {
    // The token of an access that conflicts with this one, or zero.
    rival: u32,
    is_shared_with_another_core: bool,
    is_known_of_this_core: bool,
}

// Adds a token to one pair of words. `who_bits` is the width of its core and lane.
fn coresync_meet(at: u32, epoch: u32, who_bits: u32, kind: u32, number: u32, lanes_conflict: bool) -> CoresyncSeen {
    let rank = 1u << (who_bits + CORESYNC_SITE_BITS);
    let who = (rank - 1u) & ~CORESYNC_SITE_MASK;
    let token = ((epoch * 2u + (kind & CORESYNC_WRITES)) * rank) | (coresync_invocation & who) | number;
    let seen = vec2(atomicMax(&coresync_state[at], token), atomicMax(&coresync_state[at + 1u], token ^ who) ^ who);

    let none = vec2(0u);
    let differs = seen ^ vec2(token);
    let is_current = ((differs >> vec2(1u)) < vec2(rank)) & ((seen & vec2(CORESYNC_SITE_MASK)) != none);
    let is_foreign = is_current & ((differs & vec2(who & ~CORESYNC_LANE_MASK)) != none);
    let is_other_lane = is_current & ((differs & vec2(who)) != none);
    // Two stores to an atomic do not conflict.
    let clashes = (select(seen | vec2(token), differs, (kind & CORESYNC_ATOMIC) != 0u) & vec2(rank)) != none;
    let tokens = (seen & vec2(rank - 1u)) | select(none, vec2(CORESYNC_FOREIGN), is_foreign);
    let rivals = select(none, tokens, clashes & select(is_foreign, is_other_lane, lanes_conflict));
    let covers = (seen & vec2(rank)) >= vec2(token & rank);
    return CoresyncSeen(max(rivals.x, rivals.y), any(is_foreign), any(is_current & !is_foreign & covers));
}

// One store to an atomic could hide an update from the next, so atomics have a second pair with the ranks swapped.
fn coresync_detect(at: u32, epoch: u32, who_bits: u32, kind: u32, number: u32, lanes_conflict: bool) -> CoresyncSeen {
    var seen = coresync_meet(at, epoch, who_bits, kind, number, lanes_conflict);
    if (kind & CORESYNC_ATOMIC) != 0u {
        let swapped = coresync_meet(at + 2u, epoch, who_bits, kind ^ CORESYNC_WRITES, number, lanes_conflict);
        seen.rival = max(seen.rival, swapped.rival);
        seen.is_known_of_this_core &= swapped.is_known_of_this_core;
    }
    return seen;
}

// Returns where to write so many words. What does not fit goes to the spare words after the log.
fn coresync_reserve(words: u32) -> u32 {
    // With many of these at a constant address, FXC tries to unroll the kernel's loop, and fails.
    let start = atomicAdd(&coresync_state[CORESYNC_LOG_LENGTH + coresync_zero], words);
    coresync_gaps |= select(0u, CORESYNC_GAP_LOG, start + words > CORESYNC_LOG_WORDS);
    return CORESYNC_LOG + min(start, CORESYNC_LOG_WORDS);
}

// Only the host can tell whether notifies order two rounds, so it gets a core's first access of each kind.
fn coresync_log_access(at: u32, last_logged: u32, kind: u32, number: u32) {
    let stamp = (coresync_round << 22u) | (coresync_core << 2u) | ((kind & CORESYNC_WRITES) << 1u) | 1u;
    if atomicExchange(&coresync_state[last_logged], stamp) != stamp {
        let entry = coresync_reserve(2u);
        atomicStore(&coresync_state[entry], at);
        atomicStore(&coresync_state[entry + 1u], coresync_invocation | number);
    }
}

fn coresync_rival_in_storage(at: u32, kind: u32, number: u32) -> u32 {
    let width = select(2u, 4u, (kind & CORESYNC_ATOMIC) != 0u);
    let who_bits = CORESYNC_CORE_BITS + CORESYNC_LANE_BITS;
    var seen = coresync_detect(at, coresync_round, who_bits, kind, number, !CORESYNC_HAS_STORAGE_BARRIERS);
    // Lanes then need words of their own. Only the first core uses them: beside another, any write is a race.
    if CORESYNC_HAS_STORAGE_BARRIERS {
        if !seen.is_shared_with_another_core & (coresync_storage_interval < CORESYNC_STORAGE_INTERVALS) {
            let epoch = coresync_round * CORESYNC_STORAGE_INTERVALS + coresync_storage_interval;
            seen.rival = coresync_detect(at + width, epoch, CORESYNC_LANE_BITS, kind, number, true).rival;
        }
    }
    if CORESYNC_LOG_WORDS > 0u {
        if !seen.is_known_of_this_core {
            coresync_log_access(at, at + width * select(1u, 2u, CORESYNC_HAS_STORAGE_BARRIERS), kind, number);
        }
    }
    return seen.rival;
}

fn coresync_note(site: u32, hit: vec2u) {
    // The greater token wins, so another core's comes before another lane's.
    coresync_hits[site] = select(coresync_hits[site], hit, hit.y > coresync_hits[site].y);
}

// One access to the cell whose shadow is `at`. `number` tells the site from the others of its variable.
fn coresync_watch(site: u32, number: u32, kind: u32, at: u32) {
    var rival = 0u;
    if (kind & CORESYNC_IN_WORKGROUP) == 0u {
        rival = coresync_rival_in_storage(at, kind, number);
    } else if coresync_workgroup_interval < CORESYNC_WORKGROUP_INTERVALS {
        let epoch = coresync_workgroup_interval;
        rival = coresync_detect(coresync_tile + at, epoch, CORESYNC_LANE_BITS, kind, number, true).rival;
    }
    coresync_note(site, vec2(at, rival));
}

fn coresync_watch_many(site: u32, number: u32, kind: u32, first: u32, cells: u32, stride: u32) {
    for (var cell = 0u; cell < cells; cell++) {
        coresync_watch(site, number, kind, first + cell * stride);
    }
}

fn coresync_is_within(site: u32, index: u32, count: u32) -> bool {
    coresync_note(site, vec2(index, select(0u, CORESYNC_FOREIGN | count, index >= count)));
    return index < count;
}

fn coresync_pass_barrier(storage: u32, workgroup: u32) {
    coresync_storage_interval += storage;
    coresync_workgroup_interval += workgroup;
}

// Lanes may load different values from one atomic, which is no race and which no analysis can foresee. So they
// compare the arguments of their call, and how often they passed each barrier, in a word of the tile.
fn coresync_compare(site: u32, word: u32, value: u32) {
    let own = CORESYNC_FOREIGN | value;
    let seen = atomicExchange(&coresync_state[coresync_tile + word], own);
    coresync_note(site, vec2(value, select(seen, 0u, seen == own)));
}

// Until the core stops, a barrier's entry among the hits holds its count.
fn coresync_count_barrier(site: u32) {
    coresync_hits[site].x += 1u;
}

// A core does not start while the log is half full, so that it has room to come to its next call.
fn coresync_log_is_crowded() -> bool {
    return CORESYNC_LOG_WORDS > 0u && atomicLoad(&coresync_state[CORESYNC_LOG_LENGTH]) > CORESYNC_LOG_WORDS / 2u;
}

fn coresync_rounds_before() -> u32 {
    return atomicLoad(&coresync_state[coresync_record_of(coresync_core) + CORESYNC_CORE_DISPATCH]) - 1u;
}

fn coresync_watch_begin(lane: u32, workgroup: vec3u) {
    coresync_round = coresync_rounds_before() % CORESYNC_ROUND_TAGS;
    coresync_invocation = ((coresync_core << CORESYNC_LANE_BITS) | lane) << CORESYNC_SITE_BITS;
    coresync_tile = CORESYNC_TILES + workgroup.x * CORESYNC_TILE_WORDS;
    // With no fuel, the core yields at its next call.
    coresync_trips = CORESYNC_TRIP_BUDGET + 1u;
}

// Lists the first hit of each pair of sites, between cores and within one.
fn coresync_report(site: u32, hit: vec2u) {
    let pair = (site << CORESYNC_SITE_BITS) | (hit.y & CORESYNC_SITE_MASK);
    let key = pair * 2u + hit.y / CORESYNC_FOREIGN;
    let bit = 1u << (key % 32u);
    if (atomicOr(&coresync_state[CORESYNC_LISTED + key / 32u % CORESYNC_LISTED_WORDS], bit) & bit) == 0u {
        let index = atomicAdd(&coresync_state[CORESYNC_HITS], 1u);
        if index < CORESYNC_MOST_HITS {
            let entry = CORESYNC_HIT_LIST + index * CORESYNC_HIT_WORDS;
            atomicStore(&coresync_state[entry], site);
            atomicStore(&coresync_state[entry + 1u], hit.x);
            atomicStore(&coresync_state[entry + 2u], hit.y);
            atomicStore(&coresync_state[entry + 3u], coresync_invocation);
            atomicStore(&coresync_state[entry + 4u], coresync_rounds_before());
        }
    }
}

// After the core's call, if it ran.
fn coresync_watch_end(lane: u32) {
    coresync_compare_barriers();
    var first = 0u;
    loop {
        let next = coresync_next_hit(first);
        if next.z == 0u {
            break;
        }
        coresync_report(next.x, next.yz);
        first = next.x + 1u;
    }
    if CORESYNC_LOG_WORDS > 0u && lane == 0u {
        let entry = coresync_reserve(5u);
        atomicStore(&coresync_state[entry], CORESYNC_LOGGED_CALL | coresync_core);
        atomicStore(&coresync_state[entry + 1u], coresync_status.x);
        atomicStore(&coresync_state[entry + 2u], coresync_status.y);
        atomicStore(&coresync_state[entry + 3u], coresync_status.z);
        atomicStore(&coresync_state[entry + 4u], coresync_rounds_before());
    }
    let has_too_many = (coresync_storage_interval >= CORESYNC_STORAGE_INTERVALS)
        | (coresync_workgroup_interval >= CORESYNC_WORKGROUP_INTERVALS);
    coresync_gaps |= select(0u, CORESYNC_GAP_INTERVALS, has_too_many);
    if coresync_gaps != 0u {
        atomicOr(&coresync_state[CORESYNC_GAPS], coresync_gaps);
    }
}

// As `coresync_anchor`.
@compute @workgroup_size(1)
fn coresync_anchor_of_the_watch() {
    coresync_watch_begin(u32(coresync_log_is_crowded()), vec3(0u));
    coresync_watch_many(u32(coresync_is_within(0u, 0u, 0u)), 0u, 0u, 0u, 0u, 0u);
    coresync_pass_barrier(0u, 0u);
    coresync_count_barrier(0u);
    coresync_compare(0u, 0u, 0u);
    coresync_watch_end(0u);
}
