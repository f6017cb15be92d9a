//! Every variant, with its number and its name.

use coresync::formats::msccl::Placement;
use coresync::{
    CoreEngine, Element, ElementType, FindingKind, Handoff, Operator, Profile, Server, Severity, ThreadEngine,
    ThreadState, bf16, f16,
};

/// The variants are numbered from 0, and ordered, as they are listed.
macro_rules! assert_variants {
    ($enum:ident: $($variant:ident $name:literal),+) => {
        let name_of: fn($enum) -> &'static str = $enum::name;
        for (number, (variant, name)) in [$(($enum::$variant, $name)),+].into_iter().enumerate() {
            assert_eq!((variant as usize, name_of(variant)), (number, name));
            assert_eq!(variant.to_string(), name);
            assert_eq!(name.parse::<$enum>().unwrap(), variant);
            assert_eq!(name.to_uppercase().parse::<$enum>().unwrap(), variant);
        }
        assert!([$($enum::$variant),+].is_sorted());
    };
}

#[test]
fn variants_keep_their_numbers_and_names() {
    assert_variants!(CoreEngine: Unknown "unknown", Tensor "tensor", Scalar "scalar", Vector "vector",
        Gpsimd "gpsimd", Dma "dma", Sync "sync");
    assert_variants!(ElementType: F32 "f32", I32 "i32", U32 "u32", F16 "f16", Bf16 "bf16", I8 "i8", U8 "u8");
    assert_variants!(FindingKind: Invalid "invalid", Device "device", LostRecord "lost-record",
        BarrierMismatch "barrier-mismatch", Deadlock "deadlock", Timeout "timeout", UnpairedRecord "unpaired-record",
        Race "race", WrongResult "wrong-result", BarrierScope "barrier-scope", UninitialisedRead "uninitialised-read",
        ReductionOrder "reduction-order");
    assert_variants!(Handoff: Auto "auto", SameDispatch "same-dispatch", NextDispatch "next-dispatch");
    assert_variants!(Operator: Sum "sum", Prod "prod", Max "max", Min "min");
    assert_variants!(Placement: InPlace "in place", OutOfPlace "out of place");
    assert_variants!(Server: Atlas800tA2 "800t-a2", Atlas900A2Pod "900-a2-pod", Atlas200tA2Box16 "200t-a2-box16");
    assert_variants!(Severity: Error "error", Warning "warning");
    assert_variants!(ThreadEngine: CpuTs "cpu-ts", AicpuTs "aicpu-ts");
    assert_variants!(ThreadState: Finished "finished", Running "running", Waiting "waiting", AtBarrier "at-barrier",
        Asleep "asleep");
}

#[test]
fn profiles_keep_their_names() {
    for (profile, text) in [
        (Profile::Generic, "generic"),
        (Profile::AtlasA3, "atlas-a3"),
        (Profile::AtlasA2(Server::Atlas900A2Pod), "atlas-a2 server 900-a2-pod"),
        (Profile::Atlas350, "atlas-350"),
        (Profile::Atlas200i500A2, "atlas-200i-500-a2"),
        (Profile::AtlasInference, "atlas-inference"),
        (Profile::AtlasTraining, "atlas-training"),
        (Profile::NeuronCoreV2, "neuroncore-v2"),
        (Profile::NeuronCoreV3 { lnc: 2u32 }, "neuroncore-v3"),
        (Profile::NeuronCoreV4 { lnc: 1u32 }, "neuroncore-v4 lnc 1"),
    ] {
        assert_eq!(text.parse::<Profile>().unwrap(), profile);
        assert_eq!(profile.to_string(), text.split(' ').next().unwrap());
    }
}

#[test]
fn defaults_stay() {
    assert_eq!(CoreEngine::default(), CoreEngine::Unknown);
    assert_eq!(Handoff::default(), Handoff::Auto);
    assert_eq!(Profile::default(), Profile::Generic);
    assert_eq!(Server::default(), Server::Atlas800tA2);
    assert_eq!(ThreadEngine::default(), ThreadEngine::AicpuTs);
}

#[test]
fn elements_keep_their_types() {
    let types = [f32::TYPE, i32::TYPE, u32::TYPE, f16::TYPE, bf16::TYPE, i8::TYPE, u8::TYPE];
    assert_eq!(types.map(ElementType::name), ["f32", "i32", "u32", "f16", "bf16", "i8", "u8"]);
    assert_eq!(types.map(ElementType::size), [4, 4, 4, 2, 2, 1, 1]);
}
