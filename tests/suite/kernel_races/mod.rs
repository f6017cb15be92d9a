//! Compares the check of a kernel with a test of every pair of its accesses, on small random kernels.

mod model;
mod outline;
mod samples;
mod wgsl;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use coresync::{Checked, Kernel, KernelOptions, Launch, wgpu};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use self::model::Model;
use self::outline::{Outline, Space};
use self::wgsl::Wgsl;
use crate::property::for_all;
use crate::support::device;

struct Sample {
    outline: Outline,
    model: Model,
    wgsl: Wgsl,
    seed: u64,
}

impl fmt::Debug for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "grid {:?}, {} notifies, seed {}", self.outline.grid, self.notifies(), self.seed)?;
        (1..).zip(self.wgsl.text.lines()).try_for_each(|(number, line)| writeln!(formatter, "{number:2} {line}"))
    }
}

fn samples() -> impl Strategy<Value = Sample> {
    (samples::outlines(), 0..16u64).prop_map(|(outline, seed)| {
        let model = Model::new(&outline);
        Sample { wgsl: Wgsl::new(&outline, &model), outline, model, seed }
    })
}

/// For each kind of finding, the lines that it may name and the fix that fits them.
type Verdict = BTreeMap<&'static str, BTreeMap<BTreeSet<u32>, &'static str>>;

impl Sample {
    fn notifies(&self) -> u32 {
        wgsl::notifies(&self.outline)
    }

    fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::new();
        for fault in self.model.faults() {
            let lines = [fault.first, fault.second].map(|event| self.wgsl.lines[&event.position]);
            let inside = if fault.first.space == Space::Storage { "storageBarrier()" } else { "workgroupBarrier()" };
            let fix = verdict.entry(fault.kind).or_default().entry(lines.into()).or_insert(inside);
            if fault.is_between_cores() {
                *fix = "core_barrier()";
            }
        }
        for position in &self.model.out_of_bounds {
            verdict.entry("out-of-bounds").or_default().insert([self.wgsl.lines[position]].into(), "");
        }
        verdict
    }

    fn check(&self) -> coresync::Result<Checked> {
        let strides = self.outline.variables.iter().map(|variable| variable.element.stride);
        let buffer = |stride| {
            device().wgpu_device().create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: u64::from(stride * self.outline.length()),
                usage: wgpu::BufferUsages::STORAGE,
                mapped_at_creation: false,
            })
        };
        let buffers: Vec<_> = strides.chain([4]).map(buffer).collect();
        let resources: Vec<_> = (0..).zip(&buffers).map(|(at, buffer)| (0, at, buffer.as_entire_binding())).collect();
        let options = KernelOptions::new().notifies(self.notifies());
        let kernel = Kernel::compile(device(), "random.wgsl", &self.wgsl.text, &options)?;
        kernel.bind_grid(self.outline.grid, &resources)?.check_with(Launch::new().seed(self.seed))
    }

    fn compare(&self) -> TestCaseResult {
        let verdict = self.verdict();
        let Checked { report, explored, .. } =
            self.check().map_err(|error| TestCaseError::fail(error.into_report().to_string()))?;
        let both = format!("the model has {verdict:?}, and the check:\n{report}");
        prop_assert!(explored, "not explored: {both}");
        let kinds: BTreeSet<_> = report.findings().iter().map(|finding| finding.kind().name()).collect();
        prop_assert!(kinds.iter().eq(verdict.keys()), "other kinds: {both}");
        let source: Vec<_> = self.wgsl.text.lines().collect();
        for finding in report.findings() {
            let kind = finding.kind().name();
            let mut lines = BTreeSet::from_iter(finding.lines());
            // A finding may also point at a barrier that was not enough.
            lines.retain(|&line| !source[line as usize - 1].contains("storageBarrier()"));
            prop_assert!(verdict[kind].contains_key(&lines), "other lines: {both}");
            if kind == "race" && verdict[kind].len() == 1 {
                prop_assert!(finding.help().unwrap_or("").contains(verdict[kind][&lines]), "another fix: {both}");
            }
        }
        Ok(())
    }
}

/// `CORESYNC_KERNEL_SEEDS` asks for another number of kernels.
#[test]
fn the_check_of_a_kernel_agrees_with_a_test_of_all_pairs() {
    let cases = std::env::var("CORESYNC_KERNEL_SEEDS").map_or(48, |count| count.parse().unwrap());
    // Shrinking comes to the same kernel many times, and compiling it is slow.
    let results = RefCell::new(HashMap::new());
    for_all(cases, samples(), |sample| {
        results.borrow_mut().entry(format!("{sample:?}")).or_insert_with(|| sample.compare()).clone()
    });
}

#[test]
fn the_random_kernels_have_every_verdict() {
    const CASES: u32 = 1000;
    const FEATURES: [&str; 8] = [
        "core_barrier()",
        "storageBarrier()",
        "workgroupBarrier()",
        "workgroupUniformLoad",
        "notify_wait",
        "return;",
        "round++",
        "fn access",
    ];
    let tally = RefCell::new(BTreeMap::<String, u32>::new());
    for_all(CASES, samples(), |sample| {
        let count = |name: &str| *tally.borrow_mut().entry(name.into()).or_default() += 1;
        let verdict = sample.verdict();
        verdict.keys().for_each(|kind| count(kind));
        if let Some(races) = verdict.get("race").filter(|races| races.len() == 1) {
            races.values().for_each(|fix| count(&format!("one race, for {fix}")));
        }
        if sample.model.faults().next().is_none() && sample.model.conflicts().next().is_some() {
            count("ordered");
            let features = FEATURES.iter().filter(|&feature| sample.wgsl.text.contains(feature));
            features.for_each(|feature| count(&format!("ordered, with {feature}")));
        }
        Ok(())
    });
    let tally = tally.into_inner();
    println!("{tally:#?}");
    // Three kinds of finding, three fixes, and the kernels that share memory in good order.
    let has_all = tally.len() == 7 + FEATURES.len() && tally.values().all(|&count| count >= CASES / 100);
    let is_balanced = ["ordered", "race"].iter().all(|&name| tally.get(name) >= Some(&(CASES / 4)));
    assert!(has_all && is_balanced, "the samples are one-sided: {tally:#?}");
}
