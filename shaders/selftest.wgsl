// The self-test's kernel. Values pass round the cores, by barrier and by notify in turn, while a `let`,
// a `var` and a workgroup variable stay alive.

override ROUNDS: u32;

@group(0) @binding(0) var<storage, read_write> cells: array<u32>;

var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) lane: u32) {
    let mine = core_id() * 64u + lane;
    let right = (core_id() + 1u) % core_count() * 64u + lane;
    var value = mine;
    for (var round = 0u; round < ROUNDS; round++) {
        cells[mine] = value;
        if round % 2u == 0u {
            core_barrier();
        } else {
            notify_record((core_id() + core_count() - 1u) % core_count(), 0u);
            notify_wait(0u, 0u);
        }
        let received = cells[right];
        tile[63u - lane] = received;
        core_barrier();
        value = (received + tile[63u - lane]) / 2u + 1u;
    }
    cells[mine] = value;
}
