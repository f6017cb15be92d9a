//! A kernel that is checked computes what it would unchecked, and its detector translates to every language.

use super::generator::Waits;
use super::{CORES, as_compiled, for_random_kernels, half_of_the_kernels, indirect_device, output};
use crate::exec::{Kernel, KernelOptions};
use crate::source::Source;
use crate::tests::support::{device, translate};
use crate::wgsl::{BoundBytes, Plan, Settings, Shaders, Target, rewrite_watched};

pub(super) fn translate_watched(wgsl: &str, settings: &Settings) -> Plan {
    let binding = |binding| naga::ResourceBinding { group: 0, binding };
    let bound = (0..8).map(|at| BoundBytes { binding: binding(at), buffer: at as usize, bytes: 0..4096 }).collect();
    let target = Target { grid: [CORES, 1, 1], bound, most_in_a_wave: 2, room: 4096..1 << 24 };
    let watched =
        rewrite_watched(&Source::new("test.wgsl", wgsl), &as_compiled(settings), &Shaders::default(), &target);
    let ((module, _), plan) = watched.unwrap_or_else(|error| panic!("{}", error.into_report()));
    translate(&module);
    plan
}

#[test]
fn random_kernels_leave_the_same_results_when_they_are_checked() {
    for (waits, seed, device) in
        [(Waits::Barriers, 4, device()), (Waits::Notifies, 5, device()), (Waits::Notifies, 8, indirect_device())]
    {
        for_random_kernels(waits, half_of_the_kernels().div_ceil(4), seed, |random| {
            let options = KernelOptions::new().notifies(1);
            let kernel = Kernel::compile(device, "test.wgsl", &random.wgsl, &options).unwrap();
            let launched = output(|out| assert!(kernel.bind(CORES, &[(0, 0, out)]).unwrap().launch().unwrap().is_ok()));
            let checked = output(|out| {
                let checked = kernel.bind(CORES, &[(0, 0, out)]).unwrap().check().unwrap();
                assert!(checked.explored && checked.is_ok(), "{}", checked.report);
            });
            assert_eq!(checked, launched);
        });
    }
}

#[test]
fn many_more_random_kernels_translate_with_the_detector() {
    for (waits, seed) in [(Waits::Barriers, 6), (Waits::Notifies, 7)] {
        for_random_kernels(waits, 30, seed, |random| {
            let plan = translate_watched(&random.wgsl, &KernelOptions::new().notifies(1).settings);
            assert!(plan.gaps.is_empty() && plan.site(0).is_some());
        });
    }
}
