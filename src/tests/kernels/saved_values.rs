//! What is saved across a wait, and that it comes back.

use std::time::Duration;

use wgpu::util::DeviceExt;

use super::{launched, output, translated};
use crate::exec::{Kernel, KernelOptions};
use crate::gpu::{Launch, LaunchProgress};
use crate::tests::support::device;

const INPUTS: &str = "
    struct Inputs { index: u32, list: array<vec4u, 9> }
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<uniform> inputs: Inputs;
    @group(0) @binding(2) var<storage> table: array<u32>;";

fn one_texel(value: u32) -> wgpu::Texture {
    let descriptor = wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d::default(),
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::R32Uint,
        usage: wgpu::TextureUsages::TEXTURE_BINDING | wgpu::TextureUsages::COPY_DST,
        view_formats: &[],
        texture_binding_view_dimension: None,
    };
    let gpu = &device().0;
    gpu.device.create_texture_with_data(&gpu.queue, &descriptor, Default::default(), &value.to_ne_bytes())
}

#[test]
fn a_let_keeps_its_value_when_the_host_writes_what_it_was_loaded_from() {
    // Every word of the inputs is 1 at first, and 2 once the host has written them.
    let wgsl = "
        @group(0) @binding(3) var image: texture_2d<u32>;
        fn after_the_write(argument: u32) -> u32 {
            while inputs.index == 1u { core_barrier(); }
            return argument;
        }
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) lane: u32) {
            let scalar = inputs.index;
            let whole = inputs;
            let own = table[lane] + lane;
            let of_the_core = table[core_id()] + core_id();
            var marks = array(0u, 1u, 2u);
            let chosen = &marks[table[0]];
            let texel = textureLoad(image, vec2(0, 0), 0).x;
            let pointer = &inputs.index;
            let sum = table[1] + after_the_write(table[2]) * 2u;
            let kept = array(scalar, whole.list[8].w, own - lane, of_the_core - core_id(), *chosen, texel, sum, *pointer);
            var digits = 0u;
            for (var i = 0; i < 8; i++) { digits = digits * 10u + kept[i]; }
            out[lane] = digits;
        }";
    let gpu = &device().0;
    for &handoff in gpu.adapter.handoffs() {
        let inputs = gpu.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(&[1u32; 40]),
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST,
        });
        let texture = one_texel(1);
        // The loads come before the first barrier.
        let write = |progress: LaunchProgress| {
            if progress.operations > 0 {
                gpu.queue.write_buffer(&inputs, 0, bytemuck::cast_slice(&[2u32; 40]));
                let texel = 2u32.to_ne_bytes();
                gpu.queue.write_texture(texture.as_image_copy(), &texel, Default::default(), texture.size());
            }
        };
        let options = KernelOptions::new().handoff(handoff);
        let kernel = Kernel::compile(device(), "test.wgsl", &format!("{INPUTS}{wgsl}"), &options).unwrap();
        let view = texture.create_view(&Default::default());
        let found = output(|out| {
            let resources = [
                (0, 0, out),
                (0, 1, inputs.as_entire_binding()),
                (0, 2, inputs.as_entire_binding()),
                (0, 3, wgpu::BindingResource::TextureView(&view)),
            ];
            let launch = Launch::new().on_progress(&write).deadline(Duration::from_secs(60));
            let outcome = kernel.bind(1, &resources).unwrap().launch_with(launch).unwrap();
            assert!(outcome.is_ok(), "{}", outcome.report);
        });
        assert_eq!(found[..3], [11_111_132; 3], "{handoff}");
    }
}

#[test]
fn only_what_is_live_and_cannot_be_computed_again_is_saved() {
    let heat = include_str!("../../../examples/kernels/heat.wgsl");
    assert_eq!(translated(heat, &KernelOptions::new()).1.saved_variables, [("step".to_owned(), 1)]);

    let saved = |before: &str, after: &str| {
        let wgsl = format!(
            "{INPUTS} var<private> own: u32;
            fn bump(by: u32) {{ own += by; }}
            fn clear(target_: ptr<private, u32>) {{ *target_ = 0u; }}
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) lane: u32) {{
                var local = 0u; {before} core_barrier(); {after}
            }}"
        );
        translated(&wgsl, &KernelOptions::new()).1.saved_variables.iter().map(|(_, words)| words).sum::<u64>()
    };
    assert_eq!(saved("bump(lane); out[lane] = own;", ""), 0);
    assert_eq!(saved("bump(lane);", "own = 1u; bump(1u); out[lane] = own;"), 0);
    assert_eq!(saved("bump(lane);", "bump(1u); out[lane] = own;"), 64);
    assert_eq!(saved("bump(core_id());", "out[lane] = own;"), 1);
    assert_eq!(saved("own = 3u; if lane == 1u { clear(&own); }", "out[lane] = own;"), 64);
    assert_eq!(saved("local = lane; local = inputs.index;", "out[lane] = local;"), 1);
    assert_eq!(saved("for (var i = 0u; i < lane; i++) { local++; }", "out[lane] = local;"), 64);
    assert_eq!(saved("local = lane;", "if lane < 3u { local = 1u; } else { local = 2u; } out[lane] = local;"), 0);
    assert_eq!(saved("local = lane;", "if lane < 3u { local = 1u; } out[lane] = local;"), 64);
    // Lanes can read different values from an address that something writes.
    assert_eq!(saved("if out[0] == 0u { local = 1u; }", "out[lane] = local;"), 64);
    // And a word for each lane says whether it has returned.
    assert_eq!(saved("if lane == 0u { return; } local = inputs.index;", "out[lane] = local;"), 1 + 64);
}

#[test]
fn an_input_that_is_the_same_in_all_lanes_is_saved_once() {
    let saved_words = |value: &str, reading: &str| {
        let wgsl = format!(
            "{INPUTS}
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) lane: u32, @builtin(workgroup_id) group: vec3u) {{
                let value = {value};
                core_barrier();
                out[lane] = {reading};
            }}"
        );
        translated(&wgsl, &KernelOptions::new()).1.saved_words
    };
    assert_eq!(saved_words("table[group.x + core_id() * inputs.index]", "value"), 1);
    // A larger size is rounded up to 32 words.
    assert_eq!(saved_words("inputs", "value.list[lane % 9u].x"), 64);
    assert_eq!(saved_words("table[lane]", "value"), 64);
    assert_eq!(saved_words("out[0]", "value"), 64);
}

#[test]
fn of_a_large_input_only_the_members_in_use_are_saved() {
    let saved_words = |body: &str, inputs_are_fixed| {
        let wgsl = format!(
            "{INPUTS}
            fn late(copy: Inputs) -> u32 {{ core_barrier(); return copy.index + copy.list[8].x + copy.index; }}
            @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) lane: u32) {{ {body} }}"
        );
        let mut options = KernelOptions::new();
        options.settings.inputs_are_fixed = inputs_are_fixed;
        translated(&wgsl, &options).1.saved_words
    };
    // Of the struct's 37 words, the index and one vector.
    assert_eq!(saved_words("let copy = inputs; core_barrier(); out[lane] = copy.index * copy.list[3].y;", false), 5);
    assert_eq!(saved_words("out[lane] = late(inputs);", false), 5);
    let indexed = "let copy = inputs; let own = table[lane]; core_barrier(); out[own] = copy.list[lane % 9u].x;";
    assert_eq!(saved_words(indexed, false), 128);
    assert_eq!(saved_words(indexed, true), 0);
}

#[test]
fn each_core_gets_back_its_own_value_in_every_lane() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        fn late(half: f32) -> u32 { core_barrier(); return u32(half * 2.0); }
        @compute @workgroup_size(5, 2) fn main(@builtin(local_invocation_index) lane: u32) {
            let of_the_core = f32(core_id()) * 10.0;
            let doubled = late(f32(lane) * 0.5);
            out[core_id() * 10u + lane] = u32(of_the_core) + doubled;
        }";
    for found in launched(wgsl) {
        assert_eq!(found[..30], Vec::from_iter(0..30));
    }
}

/// The lean form deals them out to the lanes, as far as those go.
#[test]
fn values_that_all_lanes_share_come_back_however_few_the_lanes_are() {
    for lanes in [1, 2, 3, 6, 10] {
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
            struct Mixed {{ is_odd: bool, pair: vec2f, list: array<i32, 2> }}
            @compute @workgroup_size({lanes}) fn main(@builtin(local_invocation_index) lane: u32) {{
                var mixed = Mixed(false, vec2(0.5, f32(core_id())), array(-1, 7));
                var total = core_id();
                for (var step = 0u; step < 3u; step++) {{
                    mixed = Mixed(!mixed.is_odd, mixed.pair * 2.0, array(mixed.list[1], mixed.list[0] - 1));
                    total += step;
                    core_barrier();
                }}
                let small = u32(mixed.is_odd) + u32(mixed.pair.x) * 10u + u32(mixed.list[0] - mixed.list[1]) * 100u;
                out[core_id() * {lanes}u + lane] = small + total * 1000u + u32(mixed.pair.y) * 10000u;
            }}"
        );
        let expected = [3941, 84_941, 165_941].iter().flat_map(|&value| vec![value; lanes]);
        for found in launched(&wgsl) {
            assert_eq!(found[..3 * lanes], Vec::from_iter(expected.clone()), "{lanes} lanes");
        }
    }
}
