// Jacobi sweeps over a square plate. Each core takes a tile of 16 x 16 cells through workgroup memory.

struct Parameters {
    sweeps: u32,
    // What each sweep adds to every cell.
    source: f32,
}

// Two copies of the plate. Each sweep reads one and writes the other.
@group(0) @binding(0) var<storage, read_write> cells: array<f32>;
@group(0) @binding(1) var<uniform> parameters: Parameters;

// Every sweep fills it anew, so it is not saved at the barrier.
var<workgroup> tile: array<array<f32, 18>, 18>;

fn cell_at(copy: u32, side: u32, at: vec2u) -> f32 {
    // The cells around the plate are cold. A coordinate of -1 has wrapped.
    if any(at >= vec2(side)) {
        return 0.0;
    }
    return cells[(copy * side + at.y) * side + at.x];
}

@compute @workgroup_size(16, 16)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_id) lane: vec3u,
    @builtin(num_workgroups) grid: vec3u,
) {
    let side = grid.x * 16u;
    let x = lane.x + 1u;
    let y = lane.y + 1u;
    for (var sweep = 0u; sweep < parameters.sweeps; sweep++) {
        let old = sweep & 1u;
        tile[y][x] = cell_at(old, side, id.xy);
        if x == 1u || x == 16u {
            tile[y][select(17u, 0u, x == 1u)] = cell_at(old, side, vec2(select(id.x + 1u, id.x - 1u, x == 1u), id.y));
        }
        if y == 1u || y == 16u {
            tile[select(17u, 0u, y == 1u)][x] = cell_at(old, side, vec2(id.x, select(id.y + 1u, id.y - 1u, y == 1u)));
        }
        workgroupBarrier();
        let around = tile[y][x - 1u] + tile[y][x + 1u] + tile[y - 1u][x] + tile[y + 1u][x];
        cells[((1u - old) * side + id.y) * side + id.x] = around / 4.0 + parameters.source;
        core_barrier();
    }
}
