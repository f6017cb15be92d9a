// The wide transfer dispatch. Its workgroups divide themselves among the jobs that the orchestration
// dispatch before it has queued, and move each job's cursor by a bounded amount.

// The buffer that the orchestration has as `memory`. No dispatch may bind it as both: WebGPU and Metal forbid
// that for a writable buffer.
@group(0) @binding(3) var<storage, read_write> quads: array<vec4u>;

override WIDE_LANES: u32;
// The most quads that one lane moves in a dispatch.
override WIDE_TRIPS: u32;

// The 16 bytes that start at a byte of memory which is not the first of a quad.
fn unaligned_quad(byte: u32) -> vec4u {
    var low = quads[byte / 16u];
    var high = quads[byte / 16u + 1u];
    if (byte & 8u) != 0u {
        low = vec4(low.zw, high.xy);
        high = high.zwzw;
    }
    if (byte & 4u) != 0u {
        low = vec4(low.yzw, high.x);
        high = high.yzww;
    }
    let shift = (byte & 3u) * 8u;
    if NARROW && shift != 0u {
        low = (low >> vec4(shift)) | (vec4(low.yzw, high.x) << vec4(32u - shift));
    }
    return low;
}

// One loop for each case, since lavapipe runs both sides of a branch within one.
fn transfer_quads(transfer: Instruction, begin: u32, end: u32) {
    let op = operator_of(transfer);
    let to_source = transfer.b / 16u - transfer.a / 16u;
    if op == OPERATOR_FILL {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            quads[quad] = vec4(transfer.b);
        }
    } else if (transfer.a - transfer.b) % 16u != 0u {
        for (var quad = begin; quad < end; quad += WIDE_LANES) {
            var value = unaligned_quad(quad * 16u - transfer.a + transfer.b);
            if op != OPERATOR_COPY {
                value = combine(type_of(transfer), op, quads[quad], value);
            }
            quads[quad] = value;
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
        let base = first_quad(transfer) + cursor;
        transfer_quads(transfer, base + part * share + lane, base + min((part + 1u) * share, slice));
        if part == 0u && lane == 0u {
            store(load(record + JOB_THREAD) + THREAD_STEP, cursor + slice);
        }
    }
    coresync_prove_completion(lane);
}
