//! The numbers that differ between a GPU and a CPU that stands in for one. None affects a result.

use wgpu::DeviceType;

#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// The workgroups that run at once or, if there is a census, the most that it looks for.
    pub resident: u32,
    /// How long a census waits for more workgroups to start. Zero where `resident` is known.
    pub census_polls: u32,
    /// The most workgroups that a program gets unless it asks.
    pub workgroups: u32,
    /// Idle workgroups of a kernel that cost about as much as one or two dispatches more.
    pub idle_workgroups: u32,
    /// A submit waits for the one before it, as on lavapipe. Such a driver has no watchdog.
    pub submits_block: bool,
    pub lanes: u32,
    /// Loop trips in one orchestration dispatch. Mesa 22 stops loops at 65,535.
    pub fuel: u32,
    /// The polls of a spell, which should take a small part of a dispatch's time: in a program, and in a kernel, whose
    /// polls are cheaper. `presence.wgsl` explains.
    pub spell: u32,
    pub kernel_spell: u32,
    /// The spells that a workgroup may borrow in a dispatch.
    pub patience: u32,
    /// What a dispatch costs, in spells and in fuel.
    pub reward: u32,
    pub dispatch_fuel: u32,
    /// The largest transfer that a thread's own workgroup does.
    pub small_transfer_bytes: u32,
    /// The smallest copy that is worth a round trip, to be done by the copy engine.
    pub bulk_copy_bytes: u64,
    pub wide_workgroups: u32,
    pub wide_lanes: u32,
    /// Quads that a lane moves in one wide dispatch.
    pub wide_trips: u32,
    /// Words from one thread's flags to the next one's when workgroups share them: a cache line.
    pub line_words: u32,
}

impl Tuning {
    pub(crate) fn for_adapter(device_type: DeviceType) -> Self {
        match device_type {
            DeviceType::Cpu => Self::software(),
            DeviceType::DiscreteGpu => Self { idle_workgroups: 1_024, ..Self::hardware() },
            _ => Self::hardware(),
        }
    }

    pub(crate) fn hardware() -> Self {
        Self {
            resident: 1_024,
            census_polls: 1_024,
            workgroups: 1_024,
            idle_workgroups: 256,
            submits_block: false,
            lanes: 128,
            fuel: 16_384,
            spell: 4,
            kernel_spell: 8,
            patience: 128,
            reward: 8,
            dispatch_fuel: 64,
            small_transfer_bytes: 16 << 10,
            bulk_copy_bytes: 32 << 20,
            wide_workgroups: 1_024,
            wide_lanes: 128,
            wide_trips: 32,
            line_words: 32,
        }
    }

    fn software() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let driver_threads = std::env::var("LP_NUM_THREADS").ok().and_then(|count| count.parse().ok());
        Self {
            resident: driver_threads.unwrap_or(cores).clamp(1, cores),
            // The system starts the driver's threads too late for one.
            census_polls: 0,
            // A signal between two CPU threads costs more than the work that they would share.
            workgroups: 1,
            idle_workgroups: 32,
            submits_block: true,
            // One SIMD register of lavapipe.
            lanes: 8,
            fuel: 40_000,
            spell: 16,
            kernel_spell: 64,
            // The system may start a second thread of the driver only at its next tick, 4 ms later.
            patience: 1_400,
            // Polling succeeds only across two processors, and a dispatch that wakes both is a slow one.
            reward: 40,
            dispatch_fuel: 512,
            small_transfer_bytes: 8 << 10,
            bulk_copy_bytes: 256 << 10,
            wide_workgroups: 32,
            wide_lanes: 8,
            wide_trips: 8_192,
            line_words: 16,
        }
    }

    /// Takes a user's word for the workgroups that run at once.
    pub(crate) fn with_resident(self, resident: u32) -> Self {
        Self {
            resident,
            census_polls: 0,
            workgroups: resident,
            idle_workgroups: self.idle_workgroups.max(resident),
            ..self
        }
    }

    /// `None` if it takes a census.
    pub(crate) fn known_resident(&self) -> Option<u32> {
        (self.census_polls == 0).then_some(self.resident)
    }

    /// To poll for a workgroup that cannot be running is pure loss.
    pub(crate) fn allows_polling(&self, workgroups: u32, resident: u32) -> bool {
        (2..=resident).contains(&workgroups) && self.patience > 0
    }
}
