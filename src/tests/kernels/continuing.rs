//! Values of a loop's body that its `continuing` block uses.

use super::{launched, rewritten, translated};
use crate::exec::KernelOptions;

/// `body` leaves its result in `sum`.
fn kernel(helpers: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        var<workgroup> tickets: atomic<u32>;
        var<workgroup> board: u32;
        var<private> calls: u32;
        fn count() -> u32 {{ calls += 1u; return calls; }}
        {helpers}
        @compute @workgroup_size(1) fn main() {{
            var sum = 0u;
            var i = 0u;
            {body}
            core_barrier();
            out[core_id()] = sum;
        }}"
    )
}

#[test]
fn every_kind_of_value_is_evaluated_once() {
    let helper = "fn total(last: u32) -> u32 {
        var i = 0u; var sum = 0u;
        loop { let before = i; i += 1u; continuing { sum += before; break if before == last; } }
        return sum;
    }";
    let cases = [
        ("loop { let before = i; i += 1u; continuing { sum += before; break if before >= 3u; } }", 6),
        ("loop { let done = i == 2u; i += 1u; sum += 1u; continuing { break if done; } }", 3),
        ("loop { let n = count(); continuing { sum += n; break if n == 4u; } }", 10),
        ("loop { let n = atomicAdd(&tickets, 2u); continuing { sum += n; break if n == 6u; } }", 12),
        ("loop { let n = workgroupUniformLoad(&board); board += 1u; continuing { sum += n; break if n == 2u; } }", 3),
        ("loop { let pair = array(i, 5u); i += 1u; continuing { sum += pair[i % 2u]; break if i == 4u; } }", 14),
        (
            "var grid: array<vec2u, 4>;
            loop { let p = &grid[i]; let q = &grid[i / 2u]; i += 1u; continuing { (*p).y += i; (*q)[i % 2u] += 1u; break if i == 3u; } }
            sum = grid[0].y * 100u + grid[1].y * 10u + grid[2].y;",
            233,
        ),
        (
            "loop { let outer = i; i += 1u; continuing {
                var j = 0u;
                loop { let inner = j; j += 1u; continuing { if j > 0u { sum += outer * 10u + inner; } break if inner == 1u; } }
                break if outer == 1u;
            } }",
            22,
        ),
        (
            "loop { let before = i; i += 1u; if i == 2u { continue; } sum += 10u; continuing {
                switch before { case 1u: { sum += count(); } default: {} }
                break if i == 3u;
            } }",
            21,
        ),
        ("loop { let n = count(); core_barrier(); continuing { sum += n; break if n == 3u; } }", 6),
        ("sum = total(4u);", 10),
    ];
    for (body, expected) in cases {
        for found in launched(&kernel(helper, body)) {
            assert_eq!(found[..3], [expected; 3], "{body}");
        }
    }
}

#[test]
fn a_constant_of_the_body_stays_a_constant() {
    let texture = "@group(1) @binding(0) var image: texture_2d<f32>; @group(1) @binding(1) var nearest: sampler;";
    let body = "loop {
        const offset = vec2(1, 2);
        sum += u32(textureSampleLevel(image, nearest, vec2f(), 0.0, offset).x);
        continuing { break if textureSampleLevel(image, nearest, vec2f(), 0.0, offset).y == 0.0; }
    }";
    let (module, ..) = rewritten(&kernel(texture, body), &KernelOptions::new());
    let mut locals = module.entry_points[0].function.local_variables.iter();
    assert!(locals.all(|(_, local)| local.name.as_deref() != Some("carried")));
}

/// Both languages have `continuing` above the body, under `if (!loop_init)`.
#[test]
fn hlsl_and_msl_read_a_variable_that_the_body_writes() {
    let wgsl = kernel("", "loop { let ticket = atomicAdd(&tickets, 1u); continuing { break if ticket == 3u; } }");
    let (module, info, _) = rewritten(&wgsl, &KernelOptions::new());
    let options = naga::back::msl::Options { lang_version: (3, 2), ..Default::default() };
    let (msl, _) = naga::back::msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    for text in [translated(&wgsl, &KernelOptions::new()).0.hlsl, msl] {
        let (_, rest) = text.split_once("if (!loop_init)").unwrap();
        let (continuing, body) = rest.split_once("loop_init = false;").unwrap();
        assert!(continuing.contains("= carried;") && body.contains("carried = "), "{text}");
    }
}
