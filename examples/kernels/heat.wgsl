// Heat spreading round a ring, with a barrier after each step.

override CELLS_PER_LANE: u32 = 1u;

struct Parameters {
    steps: u32,
    rate: f32,
}

// Two copies of the ring. Each step reads one and writes the other.
@group(0) @binding(0) var<storage, read_write> cells: array<f32>;
@group(0) @binding(1) var<uniform> parameters: Parameters;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let count = core_count() * 64u * CELLS_PER_LANE;
    let first = core_id() * 64u * CELLS_PER_LANE + lane;
    for (var step = 0u; step < parameters.steps; step++) {
        let old = (step & 1u) * count;
        for (var row = 0u; row < CELLS_PER_LANE; row++) {
            let cell = first + row * 64u;
            let left = cells[old + select(cell, count, cell == 0u) - 1u];
            let right = cells[old + select(cell + 1u, 0u, cell + 1u == count)];
            let here = cells[old + cell];
            cells[count - old + cell] = here + parameters.rate * (left + right - 2.0 * here);
        }
        core_barrier();
    }
}
