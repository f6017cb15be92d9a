//! Workgroups whose rows do not fill the vectors of Mesa 22's lavapipe.

use super::generator::LANES;
use super::{CORES, launched};

#[test]
fn loops_make_the_trips_of_the_real_lanes_in_every_shape() {
    let shapes = [[1, 1, 1], [1, 5, 1], [1, 1, 3], [2, 1, 1], [7, 2, 2], [4, 4, 1], [12, 2, 1], [17, 1, 1], [8, 3, 1]];
    for [x, y, z] in shapes {
        let lanes = x * y * z;
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
            var<workgroup> tile: array<u32, 100>;
            fn reverse(lane: u32, value: u32, first: u32, step: u32) -> u32 {{
                var moving = value;
                for (var trip = first; trip < 4u; trip += step) {{
                    tile[lane] = moving;
                    workgroupBarrier();
                    moving = tile[{lanes}u - 1u - lane];
                    workgroupBarrier();
                }}
                return moving;
            }}
            @compute @workgroup_size({x}, {y}, {z}) fn main(@builtin(local_invocation_index) lane: u32) {{
                let mine = core_id() * {LANES}u + lane;
                // Both are 1, and a spare lane would read 0: from memory here, and from the saved values below.
                out[mine] = 1u;
                let one = out[mine];
                if lane == 0u {{ tile[99] = 1u; }}
                let shared_one = workgroupUniformLoad(&tile[99]);
                var values: array<u32, 40>;
                values[39] = reverse(lane, lane, shared_one, shared_one);
                core_barrier();
                let value = reverse(lane, values[39], shared_one, tile[99]);
                if lane % 2u == 1u {{
                    out[mine] = value + 100u;
                    return;
                }}
                for (var trip = 0u; trip < 7u; trip += one) {{ out[mine] = value + trip; }}
            }}"
        );
        let of_lane = |lane| match lane {
            _ if lane >= lanes => 0,
            _ if lane % 2 == 1 => lane + 100,
            _ => lane + 6,
        };
        let expected = Vec::from_iter((0..LANES as u32).map(of_lane)).repeat(CORES as usize);
        for found in launched(&wgsl) {
            assert_eq!(found, expected, "{x} x {y} x {z}");
        }
    }
}
