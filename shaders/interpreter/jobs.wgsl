// Queues the transfers that are not for a thread's own workgroup. Only lane 0 calls these.

// Two lists, used in turn, so that one can be cleared while the other is filled.
@group(0) @binding(5) var<storage, read_write> job_lists: array<atomic<u32>>;

// A workgroup is worth starting for so many quads a lane.
const FEWEST_TRIPS = 4u;

fn job_list(dispatch: u32) -> u32 {
    return (dispatch & 1u) * settings.job_list_words;
}

fn clear_jobs(list: u32) {
    atomicStore(&job_lists[list + JOBS_WORKGROUPS], 0u);
    atomicStore(&job_lists[list + JOBS_COUNT], 0u);
    atomicStore(&job_lists[list + JOBS_WANTED], 0u);
}

// A transfer that finds the list full is queued again in the next dispatch.
fn queue_wide_transfer(list: u32, thread: u32, pc: u32, cursor: u32, quads_left: u32) {
    let job = atomicAdd(&job_lists[list + JOBS_COUNT], 1u);
    if job < WIDE_WORKGROUPS {
        let record = list + JOBS_FIRST + job * JOB_WORDS;
        atomicStore(&job_lists[record + JOB_THREAD], thread);
        atomicStore(&job_lists[record + JOB_PC], pc);
        atomicStore(&job_lists[record + JOB_CURSOR], cursor);

        let wanted = min(quads_left / (WIDE_LANES * FEWEST_TRIPS) + 1u, WIDE_WORKGROUPS);
        let taken = min(atomicAdd(&job_lists[list + JOBS_WANTED], wanted), WIDE_WORKGROUPS);
        let granted = min(wanted, WIDE_WORKGROUPS - taken);
        atomicAdd(&job_lists[list + JOBS_WORKGROUPS], granted);
        atomicAdd(&coresync_state[CORESYNC_SCHEDULED], granted);
    }
}

fn queue_bulk_transfer(pc: u32) {
    store(settings.bulk_queue + atomicAdd(&coresync_state[STATUS_BULK_LENGTH], 1u), pc);
}
