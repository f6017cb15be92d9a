// Solves 2.1 u[i] - u[i - 1] - u[i + 1] = 1 round a ring by Jacobi's method, until no cell moves any more.

// Two copies of the ring. Each sweep reads one and writes the other.
@group(0) @binding(0) var<storage, read_write> cells: array<f32>;
// For even and for odd sweeps: one more than the last sweep that moved a cell. It is zero at the start.
@group(0) @binding(1) var<storage, read_write> moved: array<atomic<u32>, 2>;

fn relax(cell: u32, count: u32, sweep: u32) {
    let old = (sweep & 1u) * count;
    let left = cells[old + select(cell, count, cell == 0u) - 1u];
    let right = cells[old + select(cell + 1u, 0u, cell + 1u == count)];
    let value = (1.0 + left + right) / 2.1;
    cells[count - old + cell] = value;
    if abs(value - cells[old + cell]) > 1e-3 {
        atomicStore(&moved[sweep & 1u], sweep + 1u);
    }
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
    for (var sweep = 0u; ; sweep++) {
        relax(id.x, grid.x * 64u, sweep);
        core_barrier();
        // The next sweep writes the other word, so every core reads the same here.
        if atomicLoad(&moved[sweep & 1u]) <= sweep {
            break;
        }
    }
}
