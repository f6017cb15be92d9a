@group(0) @binding(0) var<storage, read_write> out: array<u32>;

// Mesa 22 runs seven spare lanes beside this one. If they got `step` back as 0, their loop would never end.
@compute @workgroup_size(1)
fn main() {
    var step = 1u;
    for (; step < 4u; step *= 2u) {
        if step == 2u {
            core_barrier();
        }
    }
    out[core_id()] = step;
}
