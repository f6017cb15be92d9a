// How long a workgroup polls for another. Only lane 0 calls these, and nothing here affects a result.
//
// A workgroup polls in short *spells*. After one that brought nothing it counts itself idle, and takes another only
// while some workgroup is running or has yet to start.
//
// That one may not be resident after all, so spells are paid for from a token bucket. A workgroup earns one with each
// dispatch, and more with each wait that polling has ended, since that saved a dispatch. While the bucket is in debt,
// a dispatch has only one spell. So polling in vain costs two spells a dispatch in the long run.

// The workgroups of this dispatch that have left, and above them those that are idle.
const CORESYNC_PRESENCE = 17u;
const CORESYNC_IDLE = 0x10000u;
// The spells in the bucket, as an `i32`.
const CORESYNC_CREDIT = 18u;
// Written by the host: the polls of a spell, which are zero unless all workgroups can be resident; and the spells that
// a workgroup may borrow in a dispatch.
const CORESYNC_SPELL = 6u;
const CORESYNC_PATIENCE = 28u;
// Likewise, the spells that a saved dispatch is worth.
const CORESYNC_REWARD = 14u;

// The bucket fills up to so many times the patience.
const CORESYNC_MOST_LOANS = 32;

var<private> coresync_workgroups: u32;
var<private> coresync_reward: i32;
var<private> coresync_loan: i32;
var<private> coresync_gain: i32;
var<private> coresync_is_full: bool;
var<private> coresync_is_idle: bool;

// Returns the polls of a spell.
fn coresync_join(workgroups: u32) -> u32 {
    coresync_take_census(workgroups);
    let spell = coresync_setting(CORESYNC_SPELL);
    let patience = i32(coresync_setting(CORESYNC_PATIENCE));
    let credit = bitcast<i32>(atomicLoad(&coresync_state[CORESYNC_CREDIT]));
    coresync_workgroups = select(0u, workgroups, spell != 0u);
    coresync_reward = i32(coresync_setting(CORESYNC_REWARD));
    coresync_loan = select(0, patience, credit >= 0);
    coresync_is_full = credit > patience * CORESYNC_MOST_LOANS;
    let is_last = atomicLoad(&coresync_state[CORESYNC_PRESENCE]) + 1u == workgroups;
    return select(spell, 0u, is_last);
}

fn coresync_after_wait(has_polled: bool) {
    coresync_gain += select(0, coresync_reward, has_polled);
}

// Call it after each spell in vain, and once more when the wait has ended. Returns whether to take another spell.
fn coresync_after_spell(in_vain: bool) -> bool {
    var quiet = coresync_workgroups;
    if coresync_workgroups != 0u && (in_vain || coresync_is_idle) {
        let change = (u32(in_vain) - u32(coresync_is_idle)) * CORESYNC_IDLE;
        let presence = atomicAdd(&coresync_state[CORESYNC_PRESENCE], change) + change;
        quiet = presence % CORESYNC_IDLE + presence / CORESYNC_IDLE;
    }
    coresync_is_idle = in_vain;
    let goes_on = in_vain && quiet < coresync_workgroups && coresync_loan + coresync_gain > 0;
    coresync_gain -= i32(goes_on);
    return goes_on;
}

fn coresync_depart() {
    if coresync_workgroups != 0u {
        let change = 1u - select(0u, CORESYNC_IDLE, coresync_is_idle);
        if atomicAdd(&coresync_state[CORESYNC_PRESENCE], change) + change == coresync_workgroups {
            atomicStore(&coresync_state[CORESYNC_PRESENCE], 0u);
        }
        let gain = select(coresync_gain + 1, min(coresync_gain, 0), coresync_is_full);
        atomicAdd(&coresync_state[CORESYNC_CREDIT], bitcast<u32>(gain));
    }
}
