// What a user's kernel may call, in every form. The rewrite replaces every call of the last three.
//
// Beside these, only names with the prefix are appended to a kernel.

fn core_id() -> u32 { return coresync_core; }
fn core_count() -> u32 { return coresync_cores; }
fn core_barrier() {}
fn notify_record(core: u32, index: u32) {}
fn notify_wait(index: u32, timeout_ms: u32) {}

var<private> coresync_core: u32;
var<private> coresync_cores: u32;
// What lane 0 tells the others.
var<workgroup> coresync_answer: vec2u;

// The kinds of call.
const CORESYNC_BARRIER = 1u;
const CORESYNC_WAIT = 2u;
const CORESYNC_RECORD = 3u;
const CORESYNC_RETURN = 4u;

// The flag beside a site at which a core is to go on. Zero must mean stop, since that is what Mesa 22's spare
// lanes read: see src/wgsl/rewrite/spare_lanes.rs.
const CORESYNC_GO = 0x80000000u;

fn coresync_core_count(grid: vec3u) -> u32 {
    return grid.x * grid.y * grid.z;
}

fn coresync_index_in(grid: vec3u, workgroup: vec3u) -> u32 {
    return workgroup.x + grid.x * (workgroup.y + grid.y * workgroup.z);
}

// The rest is only for FXC and Tint.

// Beside the number of one of WGSL's own barriers, in place of a site that only some lanes came to.
const CORESYNC_PARTED = 0x80000000u;

var<private> coresync_lane: u32;
var<private> coresync_never: bool;
// Once prepared, it seems to differ between lanes. Until then it is a constant.
var<private> coresync_zero: u32;

fn coresync_prepare(lane: u32, dispatched: vec3u) {
    coresync_lane = lane;
    coresync_never = dispatched.x == 0xfffffffeu;
    coresync_zero = select(0u, lane, coresync_never);
}

// Keeps FXC from dropping the barrier beside it: see src/wgsl/rewrite/fxc.rs.
fn coresync_pin() {
    if coresync_never {
        coresync_answer.x = 0u;
    }
}

fn coresync_hear() -> u32 {
    let answer = workgroupUniformLoad(&coresync_answer);
    coresync_pin();
    return answer.x;
}

// Lane 0's value, in a way that they know to be uniform: see src/wgsl/rewrite/agreement.rs.
fn coresync_agree(value: u32) -> u32 {
    if coresync_lane == 0u {
        coresync_answer = vec2(value);
    }
    return coresync_hear();
}

// In the same way, whether it holds for any lane. All that store, store the same.
fn coresync_any(holds: bool) -> bool {
    coresync_agree(0u);
    if holds {
        coresync_answer = vec2(1u);
    }
    return coresync_hear() != 0u;
}
