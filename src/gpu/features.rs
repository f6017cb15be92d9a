//! The wgpu features that a kernel may need: which to ask for, and which one a device lacks.

use naga::valid::{ValidationFlags, Validator};
use naga::{ImageClass, Module, StorageAccess, TypeInner};
use wgpu::{DownlevelFlags, Features, TextureFormatFeatureFlags};
use wgpu_naga_bridge::{features_to_naga_capabilities, map_storage_format_from_naga};

use super::Gpu;
use crate::report::Error;
use crate::wording::listed;

/// All that a compute shader or its bindings can depend on.
/// Where either of two would serve, the one that asks for more comes first.
const OF_KERNELS: &[Features] = &[
    Features::MEMORY_DECORATION_COHERENT,
    Features::MEMORY_DECORATION_VOLATILE,
    Features::SHADER_F16,
    Features::SHADER_I16,
    Features::SHADER_F64,
    Features::SHADER_INT64,
    Features::SHADER_INT64_ATOMIC_ALL_OPS,
    Features::SHADER_INT64_ATOMIC_MIN_MAX,
    Features::SHADER_FLOAT32_ATOMIC,
    Features::IMMEDIATES,
    Features::TIMESTAMP_QUERY,
    Features::SUBGROUP,
    Features::SUBGROUP_BARRIER,
    Features::DEBUG_PRINTF,
    Features::TEXTURE_ATOMIC,
    Features::TEXTURE_INT64_ATOMIC,
    Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES,
    Features::TEXTURE_FORMAT_16BIT_NORM,
    Features::BGRA8UNORM_STORAGE,
    Features::FLOAT32_FILTERABLE,
    Features::EXTERNAL_TEXTURE,
    Features::TEXTURE_BINDING_ARRAY,
    Features::BUFFER_BINDING_ARRAY,
    Features::STORAGE_RESOURCE_BINDING_ARRAY,
    Features::UNIFORM_BUFFER_BINDING_ARRAYS,
    Features::PARTIALLY_BOUND_BINDING_ARRAY,
    Features::SAMPLED_TEXTURE_AND_STORAGE_BUFFER_ARRAY_NON_UNIFORM_INDEXING,
    Features::STORAGE_TEXTURE_ARRAY_NON_UNIFORM_INDEXING,
    Features::ACCELERATION_STRUCTURE_BINDING_ARRAY,
    Features::EXPERIMENTAL_RAY_QUERY,
    Features::EXPERIMENTAL_RAY_HIT_VERTEX_RETURN,
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX,
];

fn of_kernels() -> Features {
    OF_KERNELS.iter().fold(Features::empty(), |all, &feature| all | feature)
}

/// What to ask of an adapter that has `offered`. Experimental features take `unsafe` to enable, so they are left out.
pub(super) fn to_request(offered: Features) -> Features {
    (offered & of_kernels()).difference(Features::all_experimental_mask())
}

impl Gpu {
    /// The features that a module needs and this device lacks. None if no feature would make it valid.
    pub(crate) fn missing_features(&self, module: &Module) -> Features {
        let present = self.device.features();
        if suffice(present, module) {
            return Features::empty();
        }
        // naga stops at the first capability that it misses, so start with all and drop each that can go.
        let others = Features::all().difference(of_kernels());
        let mut needed = Features::all();
        if !suffice(needed, module) {
            return Features::empty();
        }
        for feature in others.iter().chain(OF_KERNELS.iter().copied()) {
            if !present.contains(feature) && suffice(needed.difference(feature), module) {
                needed.remove(feature);
            }
        }
        needed.difference(present)
    }

    /// The error for a kernel that needs `missing`, which says whose job it is to provide them.
    pub(crate) fn refuse_for_features(&self, kernel: &str, missing: Features) -> Error {
        let names: Vec<_> = missing.iter_names().map(|(name, _)| format!("`{name}`")).collect();
        let (noun, them) = if names.len() == 1 { ("feature", "it") } else { ("features", "them") };
        let remedy = match self.offered_features {
            Some(offered) if !offered.contains(missing) => {
                let lacked = missing.difference(offered).iter_names().map(|(name, _)| format!("`{name}`"));
                let lacked = if offered.intersects(missing) { listed(lacked) } else { them.to_owned() };
                format!("the adapter {} lacks {lacked}", self.adapter)
            }
            Some(_) => format!(
                "`Device::open` does not request {them}; open a wgpu device that does, and use `Device::from_wgpu`"
            ),
            None => format!(
                "the device given to `Device::from_wgpu` lacks {them}: the application must request {them} in \
                 `required_features`, from an adapter that has {them}"
            ),
        };
        Error::Unsupported(format!("{kernel} needs the wgpu {noun} {}, but {remedy}", names.join(", ")))
    }
}

/// Whether a device with `features` would take a module that has one entry point.
fn suffice(features: Features, module: &Module) -> bool {
    let capabilities = features_to_naga_capabilities(features, DownlevelFlags::all());
    let Ok(info) = Validator::new(ValidationFlags::all(), capabilities).validate(module) else {
        return false;
    };
    let mut used = module.global_variables.iter().filter(|&(handle, _)| !info.get_entry_point(0)[handle].is_empty());
    used.all(|(_, global)| can_bind(features, module, &module.types[global.ty].inner))
}

/// naga does not know which accesses each storage format allows.
fn can_bind(features: Features, module: &Module, variable: &TypeInner) -> bool {
    match *variable {
        TypeInner::BindingArray { base, .. } => can_bind(features, module, &module.types[base].inner),
        TypeInner::Image { class: ImageClass::Storage { format, access }, .. } => {
            let wanted = match access {
                StorageAccess::LOAD => TextureFormatFeatureFlags::STORAGE_READ_ONLY,
                StorageAccess::STORE => TextureFormatFeatureFlags::STORAGE_WRITE_ONLY,
                _ if access.contains(StorageAccess::ATOMIC) => TextureFormatFeatureFlags::STORAGE_ATOMIC,
                _ => TextureFormatFeatureFlags::STORAGE_READ_WRITE,
            };
            let format = map_storage_format_from_naga(format);
            features.contains(format.required_features())
                && (features.contains(Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)
                    || format.guaranteed_format_features(features).flags.contains(wanted))
        }
        _ => true,
    }
}
