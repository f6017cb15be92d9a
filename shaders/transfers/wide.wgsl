// The wide transfer dispatch. Its workgroups divide themselves among the jobs that the orchestration
// dispatch before it has queued, and move each job's cursor by a bounded amount.

// The same buffer as `memory`. Used only for quads that a transfer covers whole.
@group(0) @binding(3) var<storage, read_write> quads: array<vec4u>;

override WIDE_LANES: u32;
// The most quads that one lane moves in a dispatch.
override WIDE_TRIPS: u32;

fn transfer_quads(transfer: Instruction, begin: u32, end: u32) {
    let op = operator_of(transfer);
    let to_source = transfer.b / 16u - transfer.a / 16u;
    if op == OPERATOR_FILL {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = vec4(transfer.b);
        }
    } else if op == OPERATOR_COPY {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = quads[quad + to_source];
        }
    } else {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = combine(type_of(transfer), op, quads[quad], quads[quad + to_source]);
        }
    }
}

// Moves quads `begin..end` of memory: whole ones as vectors where the source lines up, else by words.
fn transfer_part(transfer: Instruction, begin: u32, end: u32, lane: u32) {
    var whole_begin = max(begin, (transfer.a + 15u) / 16u);
    var whole_end = min(end, (transfer.a + transfer.c) / 16u);
    let lines_up = operator_of(transfer) == OPERATOR_FILL || (transfer.a - transfer.b) % 16u == 0u;
    if !lines_up || whole_begin >= whole_end {
        whole_begin = end;
        whole_end = end;
    }
    transfer_quads(transfer, whole_begin + lane, whole_end);

    let skipped = (whole_end - whole_begin) * 4u;
    let last = min(end * 4u, end_word(transfer)) - skipped;
    for (var word = max(begin * 4u, first_word(transfer)) + lane; word < last; word += WIDE_LANES) {
        transfer_word(transfer, word + select(0u, skipped, word >= whole_begin * 4u));
    }
}

fn first_workgroup_of(job: u32, jobs: u32) -> u32 {
    return (job * WIDE_WORKGROUPS + jobs - 1u) / jobs;
}

@compute @workgroup_size(WIDE_LANES)
fn wide_transfer(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    let jobs = min(load(STATUS_JOB_COUNTS + load(STATUS_JOB_PARITY)), WIDE_WORKGROUPS);
    if jobs != 0u {
        let job = id.x * jobs / WIDE_WORKGROUPS;
        let part = id.x - first_workgroup_of(job, jobs);
        let parts = first_workgroup_of(job + 1u, jobs) - first_workgroup_of(job, jobs);

        let record = load(STATUS_JOBS) + job * JOB_WORDS;
        let transfer = fetch(load(record + JOB_PC));
        let cursor = load(record + JOB_CURSOR);
        let slice = min(quad_count(transfer) - cursor, parts * WIDE_LANES * WIDE_TRIPS);
        // A multiple of the lanes, so that every part starts on a full row of them.
        let share = (slice + parts * WIDE_LANES - 1u) / (parts * WIDE_LANES) * WIDE_LANES;
        let base = transfer.a / 16u + cursor;
        if part * share < slice {
            transfer_part(transfer, base + part * share, base + min((part + 1u) * share, slice), lane);
        }
        if part == 0u && lane == 0u {
            store(load(record + JOB_THREAD) + THREAD_STEP, cursor + slice);
        }
    }
    coresync_prove_completion(lane);
}
