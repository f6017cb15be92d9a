@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= arrayLength(&data) { return; }
    let next = data[(id.x + 1u) % 100u];
    core_barrier();
    data[id.x] = next + 1u;
}
