//! The project's own WGSL.

use std::borrow::Cow;

macro_rules! after_the_protocol {
    ($($file:literal),+) => {
        concat!(
            include_str!("../../shaders/protocol/status.wgsl"),
            include_str!("../../shaders/protocol/notify.wgsl"),
            include_str!("../../shaders/protocol/barrier.wgsl"),
            $(include_str!(concat!("../../shaders/", $file)),)+
        )
    };
}

/// The first two start with the protocol of notifies and barriers. Only tests change them, to plant faults.
pub(crate) struct Shaders {
    pub interpreter: Cow<'static, str>,
    /// What is appended to a user's kernel.
    pub kernel_runtime: Cow<'static, str>,
    /// What follows that when the kernel is checked.
    pub watch: Cow<'static, str>,
}

impl Default for Shaders {
    fn default() -> Self {
        let interpreter = after_the_protocol!(
            "interpreter/program.wgsl",
            "transfers/elements.wgsl",
            "transfers/transfer.wgsl",
            "transfers/strided.wgsl",
            "transfers/wide.wgsl",
            "interpreter/queues.wgsl",
            "interpreter/orchestrate.wgsl"
        );
        Self {
            interpreter: interpreter.into(),
            kernel_runtime: after_the_protocol!("kernel/runtime.wgsl").into(),
            watch: include_str!("../../shaders/kernel/watch.wgsl").into(),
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
