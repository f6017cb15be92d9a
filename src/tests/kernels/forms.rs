//! Which form a kernel gets, and that all forms say the same of it.

use super::{indirect_device, lean, translated};
use crate::api::Device;
use crate::exec::{Kernel, KernelOptions, Outcome};
use crate::gpu::{Handoff, Launch};
use crate::tests::support::{altered_device, device};
use crate::wgsl::Form;

fn kernel(body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
        @compute @workgroup_size(24) fn main(@builtin(local_invocation_index) lane: u32) {{
            cells[core_id() * 24u + lane] += 1u;
            {body}
        }}"
    )
}

#[test]
fn the_form_follows_the_grid_the_calls_and_the_hand_off() {
    let device = altered_device(|gpu| {
        // No census, which could find fewer.
        (gpu.tuning.resident, gpu.tuning.census_polls, gpu.tuning.idle_workgroups) = (4, 0, 10);
    });
    let cells = device.0.storage_buffer("cells", 4);
    let form = |body, handoff, cores| {
        let compiled =
            Kernel::compile(&device, "test.wgsl", &kernel(body), &KernelOptions::new().notifies(1).handoff(handoff));
        compiled.unwrap().bind(cores, &[(0, 0, cells.as_entire_binding())]).unwrap().form()
    };
    let (barrier, notify) = ("core_barrier();", "notify_wait(0u, 0u);");
    assert_eq!(form(barrier, Handoff::Auto, 5), Form::Lean);
    assert_eq!(form(barrier, Handoff::NextDispatch, 1), Form::Lean);
    assert_eq!(form(notify, Handoff::Auto, 10), Form::General);
    assert_eq!(form(notify, Handoff::Auto, 11), Form::Worklist);
    if device.adapter().handoffs().contains(&Handoff::SameDispatch) {
        assert_eq!(form(barrier, Handoff::Auto, 4), Form::General);
        assert_eq!(form(barrier, Handoff::SameDispatch, 5), Form::General);
    }
}

/// The findings, where each core stands, and the cells.
fn account(device: &Device, body: &str, launch: Launch, form: Option<Form>) -> (String, Vec<u8>) {
    let options = KernelOptions::new().notifies(1).handoff(Handoff::NextDispatch);
    let cells = device.0.storage_buffer("cells", 5 * 24 * 4);
    let compiled = Kernel::compile(device, "test.wgsl", &kernel(body), &options).unwrap();
    let mut bound = compiled.bind(5, &[(0, 0, cells.as_entire_binding())]).unwrap();
    assert!(form.is_none_or(|form| form == bound.form()));
    let Outcome { report, threads, stats } = bound.launch_with(launch).unwrap();
    (format!("{report}\n{threads:?}\n{} operations", stats.operations), device.0.read_whole(&cells).unwrap())
}

#[test]
fn the_lean_form_gives_the_diagnoses_of_the_general_one() {
    let step = "core_barrier(); cells[core_id() * 24u + lane] += 1u;";
    let bodies = [
        (format!("{step}\n{step}"), "10 operations"),
        (format!("if core_id() == 3u {{ return; }}\n{step}\n{step}"), "core 3 returned without arriving"),
        // The others would loop for ever if they were let past the barrier.
        (format!("for (var i = 0u; core_id() != 0u || i < 3u; i++) {{\n{step} }}"), "core 0 returned without arriving"),
        (format!("if core_id() < 2u {{\n{step}\n}} else if core_id() < 4u {{\n{step} }}"), "core 4 returned"),
        (format!("if lane <= core_id() * 6u {{ return; }}\n{step}"), "core 4 returned"),
        (format!("if lane <= core_id() {{ return; }}\n{step}\nif lane < 20u {{ return; }}\n{step}"), "10 operations"),
    ];
    for (body, says) in bodies {
        let lean = account(device(), &body, Launch::new(), Some(Form::Lean));
        assert!(lean.0.contains(says), "{}", lean.0);
        assert_eq!(lean, account(device(), &body, Launch::new().seed(1), None));
    }
}

#[test]
fn a_worklist_gives_the_diagnoses_of_the_general_form() {
    let chain = "if core_id() > 0u { notify_wait(0u, 0u); }\n";
    let bodies = [
        (
            format!("{chain} if core_id() < 4u {{ notify_record(core_id() + 1u, 0u); }} core_barrier();"),
            "13 operations",
        ),
        (format!("{chain} if core_id() < 2u {{ notify_record(core_id() + 1u, 0u); }} core_barrier();"), "deadlock"),
        (format!("{chain} notify_record((core_id() + 1u) % 5u, 0u);"), "unpaired-record"),
        ("notify_record(0u, 0u); core_barrier(); notify_wait(0u, 7u);".to_owned(), "timed out after 7 ms"),
        // The core yields after the long loop, with nobody to wake it.
        (
            format!(
                "{chain} for (var i = 0u; i < 5000u + cells[core_id() * 24u + lane]; i++) {{}} if core_id() < 4u {{ notify_record(core_id() + 1u, 0u); }}"
            ),
            "8 op",
        ),
    ];
    for (body, says) in bodies {
        let listed = account(indirect_device(), &body, Launch::new(), Some(Form::Worklist));
        assert!(listed.0.contains(says), "{}", listed.0);
        // Which of several records is the lost one is a race.
        if !listed.0.contains("lost-record") {
            assert_eq!(listed, account(device(), &body, Launch::new(), Some(Form::General)));
        }
    }
}

#[test]
fn the_lean_form_has_no_barrier_no_atomic_and_no_coherent_buffer_of_its_own() {
    let (output, _) = translated(include_str!("../../../examples/kernels/heat.wgsl"), &lean());
    assert_eq!((output.device_fences(), output.coherent_buffers()), ((0, 0), (0, 0)));
    assert!(!output.hlsl.contains("GroupSync") && !output.hlsl.contains("Interlocked"));
}
