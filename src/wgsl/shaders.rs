//! The project's own WGSL.

use std::borrow::Cow;

macro_rules! files {
    ($($file:literal),+) => {
        concat!($(include_str!(concat!("../../shaders/", $file)),)+)
    };
}

macro_rules! after_the_protocol {
    ($($file:literal),+) => {
        files!("protocol/status.wgsl", "protocol/state.wgsl", "protocol/notify.wgsl", "protocol/barrier.wgsl", "protocol/census.wgsl", "protocol/presence.wgsl", $($file),+)
    };
}

/// Only tests change these, to plant faults.
pub(crate) struct Shaders {
    pub interpreter: Cow<'static, str>,
    pub bulk: Cow<'static, str>,
    /// What is appended to a user's kernel, in the general form and in the lean one.
    pub kernel_runtime: Cow<'static, str>,
    pub lean_runtime: Cow<'static, str>,
    /// What follows the general one when the kernel is checked.
    pub watch: Cow<'static, str>,
    /// Sizes a kernel's indirect dispatches.
    pub schedule: Cow<'static, str>,
}

impl Default for Shaders {
    fn default() -> Self {
        let interpreter = after_the_protocol!(
            "protocol/counter.wgsl",
            "interpreter/program.wgsl",
            "interpreter/settings.wgsl",
            "transfers/elements.wgsl",
            "transfers/quads.wgsl",
            "transfers/transfer.wgsl",
            "transfers/strided.wgsl",
            "transfers/wide.wgsl",
            "interpreter/jobs.wgsl",
            "interpreter/queues.wgsl",
            "interpreter/counters.wgsl",
            "interpreter/orchestrate.wgsl"
        );
        let bulk = files!(
            "protocol/status.wgsl",
            "protocol/state.wgsl",
            "interpreter/program.wgsl",
            "transfers/elements.wgsl",
            "transfers/quads.wgsl",
            "transfers/bulk.wgsl"
        );
        let kernel_runtime = after_the_protocol!(
            "kernel/settings.wgsl",
            "kernel/interface.wgsl",
            "kernel/worklist.wgsl",
            "kernel/runtime.wgsl"
        );
        Self {
            interpreter: interpreter.into(),
            bulk: bulk.into(),
            kernel_runtime: kernel_runtime.into(),
            lean_runtime: files!("protocol/status.wgsl", "kernel/interface.wgsl", "kernel/lean.wgsl").into(),
            watch: files!("kernel/watch.wgsl").into(),
            schedule: files!("protocol/status.wgsl", "kernel/worklist.wgsl", "kernel/schedule.wgsl").into(),
        }
    }
}

/// Makes writes to storage buffers visible to other workgroups within a dispatch. Read-only storage
/// is left alone, since a coherent one is invalid HLSL.
pub(crate) fn make_coherent(module: &mut naga::Module) {
    for (_, global) in module.global_variables.iter_mut() {
        if matches!(global.space, naga::AddressSpace::Storage { access } if access.contains(naga::StorageAccess::STORE))
        {
            global.memory_decorations |= naga::MemoryDecorations::COHERENT;
        }
    }
}
