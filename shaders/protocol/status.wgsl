// The status words at the start of the state, which the host reads after each batch of dispatches.
//
// The files in this folder are also appended to users' kernels, hence the prefix.

// Written by the device.
const CORESYNC_CUT_SHORT = 1u;   // not zero once a loop canary has failed
const CORESYNC_BUSY_AFTER = 2u;  // the last dispatch, counted from 1, that may have left work
const CORESYNC_FINISHED = 3u;    // threads that have run to their end
const CORESYNC_OPERATIONS = 4u;  // operations completed, modulo 2^32
const CORESYNC_MARKS = 7u;       // workgroups that have reached their end
const CORESYNC_SCHEDULED = 20u;  // workgroups of indirect dispatches, which the host cannot count
// Written by the host.
const CORESYNC_RECEIPT = 0u;     // tells this status from the last one
const CORESYNC_CANARY_TRIPS = 5u;
const CORESYNC_LAUNCH = 19u;     // where others submit: the stamp of the part that ran last
const CORESYNC_STATUS_WORDS = 32u;

const CORESYNC_CANARY_LENGTH = 4u;

// Mesa 22's lavapipe gives an invocation 65,535 loop trips and then runs every loop once, with no
// error. `wanted` comes from memory so that the loop cannot be unrolled, and is above two because
// Mesa's GL compiler peels off a trip.
fn coresync_loops_are_intact(wanted: u32) -> bool {
    var trips = 0u;
    loop {
        trips += 1u;
        if trips >= wanted {
            break;
        }
    }
    return trips == CORESYNC_CANARY_LENGTH;
}
