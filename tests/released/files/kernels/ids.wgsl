@group(0) @binding(0) var<storage, read_write> ids: array<u32>;

@compute @workgroup_size(2)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    core_barrier();
    ids[id.x] = id.x;
}
