// The wide transfer dispatch. Its workgroups divide themselves among the jobs that the orchestration
// dispatch before it has queued, and move each job's cursor by a bounded amount.

// The one of `job_lists` that was filled last. It is only read here, and so takes no atomics.
@group(0) @binding(6) var<storage, read> jobs: array<u32>;

// The most quads that one lane moves in a dispatch.
override WIDE_TRIPS: u32;

fn source_quad(index: u32) -> vec4u {
    return quads[index];
}

@compute @workgroup_size(WIDE_LANES)
fn wide_transfer(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let workgroups = jobs[JOBS_WORKGROUPS];
    let count = min(jobs[JOBS_COUNT], WIDE_WORKGROUPS);
    let job = id.x * count / workgroups;
    let first_workgroup = (job * workgroups + count - 1u) / count;
    let parts = ((job + 1u) * workgroups + count - 1u) / count - first_workgroup;

    let record = JOBS_FIRST + job * JOB_WORDS;
    let transfer = fetch(jobs[record + JOB_PC]);
    let cursor = jobs[record + JOB_CURSOR];
    let slice = min(quad_count(transfer) - cursor, parts * WIDE_LANES * WIDE_TRIPS);
    transfer_part(transfer, first_quad(transfer) + cursor, slice, id.x - first_workgroup, parts, lane);
    if id.x == first_workgroup && lane == 0u {
        store(jobs[record + JOB_THREAD] + THREAD_STEP, cursor + slice);
    }
    coresync_prove_completion(lane);
}
