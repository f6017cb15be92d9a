@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32, @builtin(workgroup_id) group: vec3u) {
    for (var round = 0u; round < 10u; round++) {
        tile[lane] = cells[group.x * 64u + lane];
        workgroupBarrier();
        cells[group.x * 64u + lane] = tile[63u - lane];
        core_barrier();
    }
}
