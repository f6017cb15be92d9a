@group(0) @binding(0) var<storage, read_write> marks: array<u32>;
var<workgroup> bits: array<atomic<u32>, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    atomicStore(&bits[lane], 0u);
    atomicOr(&bits[63u - lane], 1u);
    workgroupBarrier();
    marks[core_id() * 64u + lane] = atomicLoad(&bits[lane]);
}
