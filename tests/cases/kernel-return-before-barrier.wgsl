@group(0) @binding(0) var<storage, read_write> values: array<u32>;
var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let inside = lane < arrayLength(&values);
    if !inside { return; }
    if inside { tile[lane] = values[lane]; }
    workgroupBarrier();
    if inside { values[lane] += tile[39u - lane]; }
}
