// Smooths samples in place. A barrier has been forgotten.
@group(0) @binding(0) var<storage, read_write> samples: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let next = samples[min(id.x + 1, arrayLength(&samples) - 1)];
    storageBarrier();
    samples[id.x] = (samples[id.x] + next) / 2;
}
