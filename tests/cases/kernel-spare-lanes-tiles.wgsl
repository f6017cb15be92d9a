const LANES = 12u;

@group(0) @binding(0) var<storage, read_write> out: array<u32>;

var<workgroup> tile: array<u32, LANES>;

fn first_tile() -> u32 {
    return core_id() * 2u;
}

// Each core sums two tiles and reverses the sums. Mesa 22 runs four spare lanes beside the last four. If they
// got `begin` back as 0, they would take their neighbours through more barriers than the first eight pass.
@compute @workgroup_size(LANES)
fn main(@builtin(local_invocation_index) lane: u32) {
    let begin = first_tile();
    core_barrier();
    var sum = 0u;
    for (var index = begin; index < core_id() * 2u + 2u; index++) {
        tile[lane] = index * LANES + lane;
        workgroupBarrier();
        sum += tile[LANES - 1u - lane];
        workgroupBarrier();
    }
    tile[lane] = sum;
    workgroupBarrier();
    out[core_id() * LANES + lane] = tile[LANES - 1u - lane];
}
