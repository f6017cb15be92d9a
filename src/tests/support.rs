//! What the unit tests share.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rspirv::dr;
use rspirv::spirv::{Decoration, MemorySemantics, Op, Scope};

use crate::api::Device;
use crate::gpu::Gpu;
use crate::wgsl::Shaders;

pub(crate) fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::open().unwrap_or_else(|error| panic!("{error}")));
    &DEVICE
}

/// The same device, with its tuning or its shaders changed.
pub(crate) fn altered_device(alter: impl FnOnce(&mut Gpu)) -> Device {
    let mut gpu = Gpu::new(device().0.device.clone(), device().0.queue.clone());
    alter(&mut gpu);
    Device(Arc::new(gpu))
}

/// A device whose own WGSL has `right` replaced.
pub(crate) fn broken_device(right: &str, wrong: &str) -> Device {
    altered_device(|gpu| {
        let Shaders { interpreter, bulk, kernel_runtime, lean_runtime, watch, schedule } = &mut gpu.shaders;
        let sources = [interpreter, bulk, kernel_runtime, lean_runtime, watch, schedule];
        assert!(sources.iter().any(|source| source.contains(right)), "{right}");
        for source in sources {
            *source = source.replace(right, wrong).into();
        }
    })
}

pub(crate) struct Translations {
    pub spirv: Vec<u32>,
    pub hlsl: String,
}

/// Validates a module without overrides and translates it for every backend. If `CORESYNC_SPIRV_VAL` names
/// a validator, that checks the SPIR-V. If `CORESYNC_HLSL` names a folder, the HLSL is left there.
pub(crate) fn translate(module: &naga::Module) -> Translations {
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module).unwrap();
    let spirv =
        spv::write_vec(module, &info, &spv::Options { lang_version: (1, 3), ..Default::default() }, None).unwrap();
    if let Some(validator) = std::env::var_os("CORESYNC_SPIRV_VAL") {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytemuck::cast_slice(&spirv)).unwrap();
        let output = std::process::Command::new(validator)
            .args(["--target-env", "vulkan1.1"])
            .arg(file.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    let options = msl::Options { lang_version: (3, 2), ..Default::default() };
    let (_, translated) = msl::write_string(module, &info, &options, &Default::default()).unwrap();
    assert!(translated.entry_point_names.iter().all(Result::is_ok));

    let mut hlsl = String::new();
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_2,
        // Where `num_workgroups` comes from.
        special_constants_binding: Some(hlsl::BindTarget { space: 9, ..Default::default() }),
        ..Default::default()
    };
    let translated = hlsl::Writer::new(&mut hlsl, &options, &Default::default()).write(module, &info, None).unwrap();
    assert!(translated.entry_point_names.iter().all(Result::is_ok));
    if let Some(folder) = std::env::var_os("CORESYNC_HLSL") {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&hlsl);
        for entry_point in translated.entry_point_names.iter().flatten() {
            std::fs::write(Path::new(&folder).join(format!("{hash:016x}.{entry_point}.hlsl")), &hlsl).unwrap();
        }
    }
    Translations { spirv, hlsl }
}

impl Translations {
    fn parsed(&self) -> dr::Module {
        dr::load_words(&self.spirv).unwrap()
    }

    /// The barriers that acquire and release storage at device scope, in SPIR-V and in HLSL.
    pub(crate) fn device_fences(&self) -> (usize, usize) {
        let module = self.parsed();
        let constant = |operand: &dr::Operand| {
            let declared = module.types_global_values.iter().find(|value| value.result_id == operand.id_ref_any());
            declared.unwrap().operands[0].unwrap_literal_bit32()
        };
        let wanted =
            (Scope::Device as u32, (MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY).bits());
        let barriers = module.all_inst_iter().filter(|instruction| instruction.class.opcode == Op::ControlBarrier);
        let fences =
            barriers.filter(|barrier| (constant(&barrier.operands[1]), constant(&barrier.operands[2])) == wanted);
        (fences.count(), self.hlsl.matches("DeviceMemoryBarrierWithGroupSync()").count())
    }

    /// The coherent buffers, in SPIR-V and in HLSL.
    pub(crate) fn coherent_buffers(&self) -> (usize, usize) {
        assert!(!self.hlsl.contains("globallycoherent ByteAddressBuffer"), "a read-only buffer cannot be coherent");
        let is_coherent = |annotation: &&dr::Instruction| {
            annotation.class.opcode == Op::Decorate && annotation.operands[1] == Decoration::Coherent.into()
        };
        let decorated = self.parsed().annotations.iter().filter(is_coherent).count();
        (decorated, self.hlsl.matches("globallycoherent RWByteAddressBuffer").count())
    }
}
