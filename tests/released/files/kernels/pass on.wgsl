override STEP: u32 = 1;

@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
@group(1) @binding(3) var<uniform> first: vec4<u32>;

// Each core adds to its left neighbour's cell. Then all turn the row round.
@compute @workgroup_size(1)
fn main() {
    let core = core_id();
    if core == 0 {
        cells[0] = first.x;
    } else {
        notify_wait(0, 1000);
        cells[core] = cells[core - 1] + STEP;
    }
    if core + 1 < core_count() {
        notify_record(core + 1, 0);
    }
    core_barrier();
    let opposite = cells[arrayLength(&cells) - 1 - core];
    core_barrier();
    cells[core] = opposite;
}
