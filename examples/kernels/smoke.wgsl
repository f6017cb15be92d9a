// One frame of smoke in a ring: the wind carries it on, and then it spreads for a few steps.

struct Frame {
    // How many cells the wind moves it in this frame.
    wind: u32,
    steps: u32,
}

@group(0) @binding(0) var<storage> before: array<f32>;
@group(0) @binding(1) var<storage, read_write> after: array<f32>;
@group(1) @binding(0) var<uniform> frame: Frame;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let count = arrayLength(&before);
    after[(id.x + frame.wind) % count] = before[id.x];
    for (var step = 0u; step < frame.steps; step++) {
        core_barrier();
        let around = after[(id.x + count - 1u) % count] + after[(id.x + 1u) % count];
        core_barrier();
        after[id.x] = (2.0 * after[id.x] + around) / 4.0;
    }
}
