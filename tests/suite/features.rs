//! Kernels that need features of wgpu.

use coresync::formats::sync;
use coresync::wgpu::{self, Features};
use coresync::{Device, Error, Kernel, KernelOptions};

use crate::device::plain_wgpu_device;
use crate::support::{Scratch, assert_says, device};

const ATOMIC_64: &str = "@group(0) @binding(0) var<storage, read_write> out: atomic<u64>;
    @compute @workgroup_size(1) fn main() { atomicMax(&out, u64(core_id())); core_barrier(); }";
const SUBGROUP_BARRIER: &str = "@group(0) @binding(0) var<storage, read_write> out: atomic<u32>;
    @compute @workgroup_size(8) fn main() { subgroupBarrier(); core_barrier(); atomicMax(&out, core_id()); }";

fn refusal(device: &Device, wgsl: &str) -> String {
    match Kernel::compile(device, "k.wgsl", wgsl, &KernelOptions::new()) {
        Err(Error::Unsupported(message)) => message,
        other => panic!("{other:?}"),
    }
}

fn offered() -> Features {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    adapters.iter().find(|adapter| adapter.get_info() == *device().adapter().info()).unwrap().features()
}

#[test]
fn an_application_is_told_which_features_to_request() {
    let (wgpu_device, queue) = plain_wgpu_device();
    let own = Device::from_wgpu(wgpu_device, queue);
    let double = "enable wgpu_f64;
        @group(0) @binding(0) var<storage, read_write> out: f64;
        @compute @workgroup_size(1) fn main() { out += 1; }";
    assert_eq!(
        refusal(&own, double),
        "k.wgsl needs the wgpu feature `SHADER_F64`, but the device given to `Device::from_wgpu` lacks it: the \
         application must request it in `required_features`, from an adapter that has it"
    );
    let texture = |kind: &str| {
        format!(
            "@group(0) @binding(0) var image: texture_storage_2d<{kind}>;
             @compute @workgroup_size(1) fn main() {{ textureStore(image, vec2(0), vec4(1.0)); }}"
        )
    };
    let needs = [
        (ATOMIC_64.to_owned(), "features `SHADER_INT64`, `SHADER_INT64_ATOMIC_MIN_MAX`, but"),
        (ATOMIC_64.replace("Max", "Add"), "features `SHADER_INT64`, `SHADER_INT64_ATOMIC_ALL_OPS`, but"),
        (SUBGROUP_BARRIER.to_owned(), "features `SUBGROUP`, `SUBGROUP_BARRIER`, but"),
        (texture("bgra8unorm, write"), "feature `BGRA8UNORM_STORAGE`, but"),
    ];
    for (wgsl, says) in needs {
        assert_says(&refusal(&own, &wgsl), &[says]);
    }
    // On OpenGL wgpu goes by the adapter's own formats unasked.
    let read_write = texture("rgba8unorm, read_write");
    if own.adapter().info().backend == wgpu::Backend::Gl {
        Kernel::compile(&own, "k.wgsl", &read_write, &KernelOptions::new()).unwrap();
    } else {
        assert_says(&refusal(&own, &read_write), &["feature `TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES`, but"]);
    }
}

#[test]
fn an_opened_device_runs_what_the_adapter_can_and_names_what_it_lacks() {
    let (scratch, offered) = (Scratch::new(), offered());
    let file = scratch.file("k.sync", "buffer out u32 2\nkernel k.wgsl cores 4\nexpect out = 3 0");
    let needs = [
        (ATOMIC_64, Features::SHADER_INT64 | Features::SHADER_INT64_ATOMIC_MIN_MAX),
        (SUBGROUP_BARRIER, Features::SUBGROUP | Features::SUBGROUP_BARRIER),
    ];
    for (wgsl, needed) in needs {
        if offered.contains(needed) {
            scratch.file("k.wgsl", wgsl);
            let outcome = device().run(&sync::load(&file, &[]).unwrap()).unwrap();
            assert!(outcome.is_ok(), "{}", outcome.report);
        } else {
            let mut says: Vec<_> = needed.difference(offered).iter_names().map(|(name, _)| name).collect();
            let lacks = format!("but the adapter {} lacks", device().adapter());
            says.push(&lacks);
            assert_says(&refusal(device(), wgsl), &says);
        }
    }
}

#[test]
fn an_opened_device_has_every_stable_feature_of_compute_shaders() {
    let words =
        ["ATOMIC", "BINDING_ARRAY", "NON_UNIFORM", "DECORATION", "SHADER_F", "SHADER_I", "_STORAGE", "SUBGROUP"];
    let of_other_stages = Features::SUBGROUP_VERTEX | Features::VERTEX_WRITABLE_STORAGE;
    let of_pipelines = Features::COMPUTE_PIPELINE_SUBGROUP_SIZE;
    let left_out = offered().difference(device().wgpu_device().features() | of_other_stages | of_pipelines);
    let names = left_out.iter_names().map(|(name, _)| name);
    let wanted: Vec<_> = names.filter(|name| words.iter().any(|word| name.contains(word))).collect();
    assert_eq!(wanted, [""; 0]);
}
