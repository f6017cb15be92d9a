//! What the unit tests share.

use std::sync::{Arc, LazyLock};

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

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
        let Shaders { interpreter, kernel_runtime } = &mut gpu.shaders;
        assert!(interpreter.contains(right) || kernel_runtime.contains(right), "{right}");
        for source in [interpreter, kernel_runtime] {
            *source = source.replace(right, wrong).into();
        }
    })
}

pub(crate) struct Translations {
    pub spirv: Vec<u32>,
    pub hlsl: String,
}

/// Validates a module without overrides and translates it for every backend. If `CORESYNC_SPIRV_VAL` names
/// a validator, that checks the SPIR-V.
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
    let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_2, ..Default::default() };
    let translated = hlsl::Writer::new(&mut hlsl, &options, &Default::default()).write(module, &info, None).unwrap();
    assert!(translated.entry_point_names.iter().all(Result::is_ok));
    Translations { spirv, hlsl }
}

impl Translations {
    fn instructions(&self, opcode: u32) -> impl Iterator<Item = &[u32]> {
        let mut rest = &self.spirv[5..];
        let all = std::iter::from_fn(move || rest.split_off(..(*rest.first()? >> 16) as usize));
        all.filter(move |words| words[0] & 0xffff == opcode).map(|words| &words[1..])
    }

    /// The barriers that acquire and release storage at device scope, in SPIR-V and in HLSL.
    pub(crate) fn device_fences(&self) -> (usize, usize) {
        const OP_CONSTANT: u32 = 43;
        const OP_CONTROL_BARRIER: u32 = 224;
        const DEVICE_SCOPE: u32 = 1;
        const ACQUIRE_RELEASE_OF_UNIFORM_MEMORY: u32 = 0x8 | 0x40;
        let constant = |id| self.instructions(OP_CONSTANT).find(|words| words[1] == id).unwrap()[2];
        let is_fence = |words: &&[u32]| {
            (constant(words[1]), constant(words[2])) == (DEVICE_SCOPE, ACQUIRE_RELEASE_OF_UNIFORM_MEMORY)
        };
        (
            self.instructions(OP_CONTROL_BARRIER).filter(is_fence).count(),
            self.hlsl.matches("DeviceMemoryBarrierWithGroupSync()").count(),
        )
    }

    /// The coherent buffers, in SPIR-V and in HLSL.
    pub(crate) fn coherent_buffers(&self) -> (usize, usize) {
        const OP_DECORATE: u32 = 71;
        const COHERENT: u32 = 23;
        assert!(!self.hlsl.contains("globallycoherent ByteAddressBuffer"), "a read-only buffer cannot be coherent");
        let decorated = self.instructions(OP_DECORATE).filter(|words| words[1] == COHERENT).count();
        (decorated, self.hlsl.matches("globallycoherent RWByteAddressBuffer").count())
    }
}
