@group(0) @binding(0) var<storage, read_write> cells: array<u32>;

// Gives 3 if `before` is evaluated again in `continuing`, as naga's GLSL and HLSL would have it.
@compute @workgroup_size(2)
fn main(@builtin(local_invocation_index) lane: u32) {
    var trips = 0u;
    loop {
        let before = trips;
        trips += 1u;
        continuing {
            break if before >= 3u;
        }
    }
    core_barrier();
    cells[lane] = trips;
}
