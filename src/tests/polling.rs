//! Polling in vain is bounded. The spells are counted, not timed.

use std::cell::Cell;

use crate::api::Device;
use crate::exec::{Kernel, KernelOptions, Options, Outcome};
use crate::front::sync;
use crate::gpu::{DeviceOptions, Handoff, Launch, LaunchProgress, Tuning};
use crate::report::FindingKind;
use crate::tests::support::{altered_device, device};

/// More than any software driver runs at once.
const WORKGROUPS: u32 = 200;
const LAPS: u32 = 3;
/// The monitor adds it to the device's count of operations for each spell.
const SPELL_MARK: u64 = 1 << 11;

fn counting_device(options: &DeviceOptions) -> Device {
    let spell = "let change = (u32(in_vain) - u32(coresync_is_idle)) * CORESYNC_IDLE;";
    let counted = format!("{spell} atomicAdd(&coresync_state[CORESYNC_OPERATIONS], u32(in_vain) * {SPELL_MARK}u);");
    altered_device(|gpu| {
        gpu.tuning = options.tune(Tuning { patience: 50, reward: 8, ..gpu.tuning }).unwrap();
        for source in [&mut gpu.shaders.interpreter, &mut gpu.shaders.kernel_runtime] {
            assert!(source.contains(spell));
            *source = source.replace(spell, &counted).into();
        }
    })
}

/// The spells and the dispatches of a launch.
fn counts(launch: impl FnOnce(Launch) -> Outcome) -> [u64; 2] {
    let operations = Cell::new(0);
    let note = |progress: LaunchProgress| operations.set(progress.operations);
    let outcome = launch(Launch::new().on_progress(&note));
    assert!(outcome.is_ok(), "{}", outcome.report);
    [operations.get() / SPELL_MARK, outcome.stats.dispatches]
}

/// A token goes round against the order in which the workgroups start, in a program and in a kernel.
fn rings(device: &Device) -> [[u64; 2]; 2] {
    let text = format!(
        "for t in 0..{WORKGROUPS}\nthread t{{t}} notifies 1\nrepeat {LAPS}
        if {{t == 0}}\nrecord t{} 0\nwait 0\nelse\nwait 0\nrecord t{{t - 1}} 0\nend\nend\nend",
        WORKGROUPS - 1
    );
    let mut program = device
        .prepare_with(&sync::parse("ring.sync", &text, &[]).unwrap(), Options::new().workgroups(WORKGROUPS))
        .unwrap();
    let wgsl = format!(
        "@compute @workgroup_size(1) fn main() {{
            for (var lap = 0u; lap < {LAPS}u; lap++) {{
                if core_id() != 0u {{ notify_wait(0u, 0u); }}
                notify_record((core_id() + core_count() - 1u) % core_count(), 0u);
                if core_id() == 0u {{ notify_wait(0u, 0u); }}
            }}
        }}"
    );
    let kernel = Kernel::compile(device, "ring.wgsl", &wgsl, &KernelOptions::new().notifies(1)).unwrap();
    let mut kernel = kernel.bind(WORKGROUPS, &[]).unwrap();
    [counts(|launch| program.launch_with(launch).unwrap()), counts(|launch| kernel.launch_with(launch).unwrap())]
}

#[test]
fn workgroups_that_are_wrongly_taken_to_be_resident_poll_two_spells_a_dispatch() {
    let device = counting_device(&DeviceOptions::new().resident(WORKGROUPS));
    let (patience, polls) =
        (u64::from(device.0.tuning.patience), device.adapter().handoffs()[0] == Handoff::SameDispatch);
    for [spells, dispatches] in rings(&device) {
        assert_eq!(spells > 0, polls);
        // Each hop that polling has ended earns 8 more, and all may borrow at once.
        let allowed = 2 * dispatches + 8 * u64::from(LAPS) + patience;
        assert!(spells <= u64::from(WORKGROUPS) * allowed, "{spells} in {dispatches}");
    }
}

#[test]
fn nothing_polls_if_that_is_turned_off_or_the_workgroups_are_too_many() {
    for options in
        [DeviceOptions::new().resident(WORKGROUPS).polling(false), DeviceOptions::new().resident(WORKGROUPS - 1)]
    {
        assert_eq!(rings(&counting_device(&options)).map(|[spells, _]| spells), [0; 2]);
    }
}

#[test]
fn a_deadlock_ends_although_the_fuel_runs_out_before_the_patience() {
    let tuning = Tuning { fuel: 200, patience: u32::from(u16::MAX), ..device().0.tuning.with_resident(WORKGROUPS) };
    let device = altered_device(|gpu| gpu.tuning = tuning);
    let text = format!(
        "for t in 0..{WORKGROUPS}\nthread t{{t}} notifies 1\nwait 0\nrecord t{{(t + 1) % {WORKGROUPS}}} 0\nend"
    );
    for workgroups in [WORKGROUPS, WORKGROUPS / 2] {
        let program = sync::parse("ring.sync", &text, &[]).unwrap();
        let outcome = device.prepare_with(&program, Options::new().workgroups(workgroups)).unwrap().launch().unwrap();
        assert!(outcome.report.has(FindingKind::Deadlock) && outcome.stats.dispatches < 4, "{:?}", outcome.stats);
    }
}
