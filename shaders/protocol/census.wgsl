// Measures how many workgroups of a pipeline run at once, as in Sorensen et al., OOPSLA 2016.
//
// Each workgroup counts itself and lingers, and the first to give up closes the count. None that was counted had left
// by then, so they were all resident together.

// The workgroups that have been counted, and the count at its close.
const CORESYNC_CENSUS = 29u;
const CORESYNC_CENSUS_CLOSED = 0x80000000u;
const CORESYNC_RESIDENT = 30u;
// Written by the host: how long a workgroup lingers, in polls. Zero in every dispatch but a census.
const CORESYNC_CENSUS_POLLS = 31u;

fn coresync_take_census(workgroups: u32) {
    let polls = coresync_setting(CORESYNC_CENSUS_POLLS);
    if polls != 0u {
        var counted = atomicAdd(&coresync_state[CORESYNC_CENSUS], 1u) + 1u;
        var poll = 0u;
        while poll < polls && counted < workgroups {
            poll += 1u;
            counted = atomicLoad(&coresync_state[CORESYNC_CENSUS]);
        }
        counted = atomicOr(&coresync_state[CORESYNC_CENSUS], CORESYNC_CENSUS_CLOSED);
        if counted < CORESYNC_CENSUS_CLOSED {
            atomicStore(&coresync_state[CORESYNC_RESIDENT], counted);
        }
    }
}
