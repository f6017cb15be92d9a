//! Finds the barrier that a shader lacks, on the application's own buffer, and shows that adding it is enough.

use coresync::{Checked, Device, FindingKind, Kernel, KernelOptions, wgpu};

const BLUR: &str = include_str!("kernels/blur.wgsl");
const CORES: u32 = 16;

pub(crate) fn main() -> coresync::Result<()> {
    let device = Device::open()?;
    let samples = device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
        label: Some("samples"),
        size: u64::from(CORES) * 64 * 4,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    let check = |source: &str| -> coresync::Result<Checked> {
        let kernel = Kernel::compile(&device, "blur.wgsl", source, &KernelOptions::new())?;
        kernel.bind(CORES, &[(0, 0, samples.as_entire_binding())])?.check()
    };

    let faulty = check(BLUR)?;
    println!("{}", faulty.report);
    assert!(faulty.report.has(FindingKind::Race));

    let fixed = check(&BLUR.replace("storageBarrier()", "core_barrier()"))?;
    assert!(fixed.explored && fixed.report.findings().is_empty(), "{}", fixed.report);
    println!("With `core_barrier()` in its place there is no race.");
    Ok(())
}
