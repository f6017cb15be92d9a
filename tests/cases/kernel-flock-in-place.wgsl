@group(0) @binding(0) var<storage, read_write> birds: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var pull = 0u;
    for (var other = 0u; other < arrayLength(&birds); other++) { pull += birds[other]; }
    birds[id.x] = pull;
}
