//! A kernel that is checked computes what it would unchecked, and its detector translates to every language.

use super::generator::Waits;
use super::{CORES, as_compiled, for_random_kernels, half_of_the_kernels, indirect_device, output};
use crate::exec::{Kernel, KernelOptions};
use crate::source::Source;
use crate::tests::support::{device, translate};
use crate::wgsl::{BoundBytes, Shaders, Target, rewrite_watched};

fn translate_watched(wgsl: &str) {
    let binding = naga::ResourceBinding { group: 0, binding: 0 };
    let bound = vec![BoundBytes { binding, buffer: 0, bytes: 0..4096 }];
    let target = Target { grid: [CORES, 1, 1], bound, most_in_a_wave: 2, room: 4096..1 << 24 };
    let settings = as_compiled(&KernelOptions::new().notifies(1).settings);
    let watched = rewrite_watched(&Source::new("test.wgsl", wgsl), &settings, &Shaders::default(), &target);
    let ((module, _), plan) = watched.unwrap_or_else(|error| panic!("{}", error.into_report()));
    assert!(plan.gaps.is_empty() && plan.site(0).is_some());
    translate(&module);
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
        for_random_kernels(waits, 30, seed, |random| translate_watched(&random.wgsl));
    }
}
