//! Under SPIR-V's Vulkan memory model the `Coherent` decoration is invalid.

use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, MemoryModel};

use super::rewritten;
use crate::exec::KernelOptions;
use crate::gpu::Handoff;

const MULTIPLY: &str = "
    let a = coopLoad<coop_mat8x8<f32, A>>(&data[0]);
    let b = coopLoad<coop_mat8x8<f32, B>>(&data[64]);
    let c = coopLoad<coop_mat8x8<f32, C>>(&data[128]);
    coopStore(coopMultiplyAdd(a, b, c), &data[128]);";

/// Whether the kernel keeps `same-dispatch`, has the Vulkan memory model, and has a coherent buffer.
fn compiled(helper: &str, body: &str) -> (bool, bool, bool) {
    let wgsl = format!(
        "enable wgpu_cooperative_matrix;
        @group(0) @binding(0) var<storage, read_write> data: array<f32>;
        fn helper() {{ {helper} }}
        @compute @workgroup_size(32) fn main() {{ {body} core_barrier(); data[0] = 1.0; }}"
    );
    let (module, info, interface) = rewritten(&wgsl, &KernelOptions::new().handoff(Handoff::SameDispatch));
    let options = naga::back::spv::Options { lang_version: (1, 3), ..Default::default() };
    let words = naga::back::spv::write_vec(&module, &info, &options, None).unwrap();
    let spirv = rspirv::dr::load_words(&words).unwrap();
    let is_vulkan = spirv.memory_model.unwrap().operands.contains(&Operand::MemoryModel(MemoryModel::Vulkan));
    let is_coherent =
        spirv.annotations.iter().any(|it| it.operands.contains(&Operand::Decoration(Decoration::Coherent)));
    (interface.same_dispatch, is_vulkan, is_coherent)
}

#[test]
fn cooperative_matrices_hand_over_between_dispatches() {
    let in_a_loop = "var i = 0u; loop {
        let c = coopLoad<coop_mat8x8<f32, C>>(&data[i * 64u]);
        i += 1u;
        continuing { coopStore(c, &data[i * 64u]); break if i == 2u; }
    }";
    for helper in [MULTIPLY, "coopStore(coopLoad<coop_mat8x8<f32, C>>(&data[0]), &data[64]);", in_a_loop] {
        assert_eq!(compiled(helper, "helper();"), (false, true, false), "{helper}");
    }
    assert_eq!(compiled("var unused: coop_mat8x8<f32, C>; _ = unused;", "helper();"), (false, true, false));
}

#[test]
fn cooperative_matrices_that_the_kernel_never_reaches_change_nothing() {
    assert_eq!(compiled(MULTIPLY, ""), (true, false, true));
}
