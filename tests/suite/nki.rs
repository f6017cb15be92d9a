//! `coresync::nki`: its rules, and strided views and `sendrecv` against a model of every element.

use std::collections::BTreeSet;

use coresync::nki::{Core, Tensor, Trace};
use coresync::{Element, FindingKind, Operator, Program, Report};
use proptest::prelude::*;

use crate::property::for_all;
use crate::streams::fault;
use crate::support::{assert_says, device, mappings, only};

fn kernel(profile: &str, body: impl Fn(&mut Core, Tensor<f32>)) -> coresync::Result<Program> {
    let mut trace = Trace::new(profile.parse().unwrap());
    let tensor = trace.shared_hbm_with("tensor", [8, 6], &[0.0]);
    trace.build(|core| body(core, tensor))
}

#[track_caller]
fn assert_refused(program: coresync::Result<Program>, says: &str) {
    let finding = fault(program.map(drop), FindingKind::Invalid);
    assert_says(finding.message(), &[says]);
    assert_eq!(finding.labels()[0].file(), file!());
}

#[test]
fn a_core_barrier_needs_two_cores_of_v3_or_v4() {
    let meet = |profile, cores: &'static [usize]| kernel(profile, |core, tensor| core.core_barrier(tensor, cores));
    for profile in ["neuroncore-v3", "neuroncore-v4"] {
        assert!(device().run(&meet(profile, &[0, 1]).unwrap()).unwrap().is_ok());
        assert_refused(meet(profile, &[0]), "exactly the cores (0, 1)");
        assert_refused(meet(profile, &[0, 0]), "exactly the cores (0, 1)");
        assert_refused(meet(profile, &[0, 2]), "no core 2");
    }
    assert_refused(meet("neuroncore-v3 lnc 1", &[0, 1]), "`lnc 2`");
    assert_refused(meet("neuroncore-v2", &[0, 1]), "one core");
    assert_refused(meet("atlas-a3", &[0, 1]), "no NeuronCore");
    assert_eq!(kernel("neuroncore-v2", |core, tensor| core.memset(tensor, 1.0)).unwrap().thread_count(), 1);
}

#[test]
fn a_mistake_in_a_kernel_is_refused_at_its_line() {
    let with = |body: fn(&mut Core, Tensor<f32>)| kernel("neuroncore-v3", body);
    assert_refused(with(|core, tensor| core.memset(tensor.rows(2..6).rows(3..5), 1.0)), "the tensor has 4 rows");
    assert_refused(with(|core, tensor| core.memset(tensor.columns(2..2), 1.0)), "empty");
    assert_refused(
        with(|core, tensor| core.dma_copy(tensor.rows(..3).columns(..2), tensor.rows(6..).columns(..3))),
        "shapes differ",
    );
    assert_refused(
        with(|core, tensor| core.dma_copy(tensor.rows(1..).columns(..2), tensor.rows(..7).columns(..2))),
        "overlap",
    );
    let private_data = with(|core, _| {
        let tile = core.sbuf::<f32>("tile", [1, 1]);
        core.core_barrier(tile, &[0, 1]);
    });
    assert_refused(private_data, "must be shared");
    assert_refused(with(|core, tensor| core.memset(tensor.step_by([1, 0]), 1.0)), "at least 1");
    assert_refused(with(|core, tensor| core.dma_copy(tensor.rows(..6), tensor.rows(..6).transposed())), "overlap");
    assert_refused(with(|core, tensor| core.sendrecv(tensor, tensor, 1, 0)), "`tensor` is in shared HBM");
    assert_refused(with(|core, tensor| core.sendrecv(tensor, tensor, 2, 0)), "no core 2");
}

#[test]
fn a_race_gives_rows_and_columns() {
    let program = kernel("neuroncore-v3", |core, tensor| {
        let own = core.program_id();
        core.memset(tensor.rows(own..7).columns(2 * own..4 + own), 1.0);
    });
    let checked = coresync::check(&program.unwrap());
    assert_says(only(&checked.report).message(), &["rows 1..7, columns 2..4 of `tensor`"]);
    assert_says(&checked.timeline().unwrap(), &["tensor[1:7, 2:5]"]);
}

#[test]
fn interleaved_columns_are_one_operation_each_and_do_not_race() {
    // Several dispatches' worth, and more trips than Mesa 22 lets one make.
    let (mut trace, shape) = (Trace::new("neuroncore-v3".parse().unwrap()), [700, 1001]);
    let tensor = trace.shared_hbm::<u8>("tensor", shape);
    let fill =
        |core: &mut Core| core.memset(tensor.columns(core.program_id()..).step_by([1, 2]), 7 + core.program_id() as u8);
    let program = trace.build(fill).unwrap();
    assert_eq!(program.operation_count(), 2);
    assert!(coresync::check(&program).report.findings().is_empty());
    for options in mappings(&[1, 2]) {
        let mut prepared = device().prepare_with(&program, options).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        let found = prepared.read(tensor.buffer()).unwrap();
        assert!(
            found.iter().enumerate().all(|(at, &value)| usize::from(value) == 7 + at % shape[1] % 2),
            "{options:?}"
        );
    }
}

#[test]
fn a_sendrecv_that_is_not_answered_alike_is_found_by_both_check_and_run() {
    let exchange = |columns: [usize; 2], pipes: [u32; 2]| {
        let program = kernel("neuroncore-v3", |core, _| {
            let own = core.program_id();
            let tile = core.sbuf("tile", [2, columns[own]]);
            core.memset(tile, 1.0);
            core.sendrecv(tile, tile, 1 - own, pipes[own]);
        });
        program.unwrap()
    };
    let apart = exchange([3, 3], [0, 1]);
    for report in [coresync::check(&apart).report, device().run(&apart).unwrap().report] {
        assert_eq!(only(&report).kind(), FindingKind::Deadlock);
        assert_says(only(&report).message(), &["`sendrecv` of 2 x 3 f32 on pipe 0", "will never answer"]);
    }
    let unlike = coresync::check(&exchange([3, 4], [0, 0])).report;
    assert_eq!(only(&unlike).kind(), FindingKind::BarrierMismatch);
}

const SIDE: usize = 12;

/// Rows and columns of one of three tensors: two shared ones, of which only the first has values, and a tile.
#[derive(Clone, Copy, Debug)]
struct Pick {
    tensor: usize,
    first: [usize; 2],
    step: [usize; 2],
    is_transposed: bool,
}

impl Pick {
    fn view<T: Element>(self, tensors: &[Tensor<T>; 3], [rows, columns]: [usize; 2]) -> Tensor<T> {
        let tensor = if self.is_transposed { tensors[self.tensor].transposed() } else { tensors[self.tensor] };
        tensor.rows(self.first[0]..).columns(self.first[1]..).step_by(self.step).rows(..rows).columns(..columns)
    }

    /// Indices into the shared tensors, followed by each core's tile.
    fn cells(self, core: usize, [rows, columns]: [usize; 2]) -> Vec<usize> {
        let cell = |at: usize| {
            let [row, column] =
                [self.first[0] + at / columns * self.step[0], self.first[1] + at % columns * self.step[1]];
            let within = if self.is_transposed { column * SIDE + row } else { row * SIDE + column };
            (self.tensor + if self.tensor == 2 { core } else { 0 }) * SIDE * SIDE + within
        };
        (0..rows * columns).map(cell).collect()
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Fill(Pick, u8),
    Copy(Pick, Pick),
    Sum(Pick, Pick),
}

#[derive(Clone, Copy, Debug)]
enum Meet {
    Barrier(usize),
    Sendrecv(Pick, Pick),
}

/// The shape of every view, each core's steps, and the meeting after them.
type Phase = ([usize; 2], [Vec<Step>; 2], Meet);

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    let pick = |tensors: std::ops::Range<usize>| {
        (tensors, [0..6usize, 0..6], [1..4usize, 1..4], any::<bool>())
            .prop_map(|(tensor, first, step, is_transposed)| Pick { tensor, first, step, is_transposed })
    };
    let pair = || (pick(0..3), pick(0..3)).prop_filter("two tensors", |(a, b)| a.tensor != b.tensor);
    let steps = || {
        let step = prop_oneof![
            (pick(0..3), any::<u8>()).prop_map(|(dst, value)| Step::Fill(dst, value)),
            pair().prop_map(|(dst, src)| Step::Copy(dst, src)),
            pair().prop_map(|(dst, src)| Step::Sum(dst, src)),
        ];
        prop::collection::vec(step, 0..3)
    };
    let exchange = (pick(2..3), pick(2..3)).prop_map(|(dst, src)| Meet::Sendrecv(dst, src));
    let meet = prop_oneof![(0..2usize).prop_map(Meet::Barrier), exchange];
    prop::collection::vec(([1..4usize, 1..4], [steps(), steps()], meet), 1..6)
}

/// The kinds of finding, and the shared tensors after one interleaving.
fn model(phases: &[Phase]) -> (BTreeSet<&'static str>, Vec<u8>) {
    let area = SIDE * SIDE;
    let mut memory: Vec<_> = (0..4 * area).map(|at| if at < area { at as u8 } else { 0 }).collect();
    let (mut kinds, mut history) = (BTreeSet::new(), Vec::new());
    for (phase, &(shape, ref steps, meet)) in phases.iter().enumerate() {
        for (core, step) in (0..2).flat_map(|core| steps[core].iter().map(move |&step| (core, step))) {
            let (Step::Fill(dst, _) | Step::Copy(dst, _) | Step::Sum(dst, _)) = step;
            for (index, to) in dst.cells(core, shape).into_iter().enumerate() {
                let mut read = |cell: usize| {
                    history.push((phase, core, cell, false));
                    memory[cell]
                };
                memory[to] = match step {
                    Step::Fill(_, value) => value,
                    Step::Copy(_, src) => read(src.cells(core, shape)[index]),
                    Step::Sum(_, src) => read(to).wrapping_add(read(src.cells(core, shape)[index])),
                };
                history.push((phase, core, to, true));
            }
        }
        if let Meet::Sendrecv(dst, src) = meet {
            let before = memory.clone();
            for core in 0..2 {
                dst.cells(core, shape)
                    .into_iter()
                    .zip(src.cells(1 - core, shape))
                    .for_each(|(to, from)| memory[to] = before[from]);
            }
        }
    }
    for (at, &(phase, core, cell, writes)) in history.iter().enumerate() {
        let earlier = || history[..at].iter().filter(|other| other.2 == cell);
        for &(since, ..) in earlier().filter(|other| other.1 != core && (other.3 || writes)) {
            let names_it = |between: &Phase| matches!(between.2, Meet::Barrier(data) if data == cell / area);
            if since == phase {
                kinds.insert("race");
            } else if !phases[since..phase].iter().any(names_it) {
                kinds.insert("barrier-scope");
            }
        }
        if !writes && cell / area == 1 && !earlier().any(|other| other.3 && (other.1 == core || other.0 < phase)) {
            kinds.insert("uninitialised-read");
        }
    }
    memory.truncate(2 * area);
    (kinds, memory)
}

fn traced(phases: &[Phase]) -> (Program, [Tensor<u8>; 2]) {
    let mut trace = Trace::new("neuroncore-v3".parse().unwrap());
    let values: Vec<_> = (0..SIDE * SIDE).map(|at| at as u8).collect();
    let shared = [trace.shared_hbm_with("given", [SIDE; 2], &values), trace.shared_hbm("blank", [SIDE; 2])];
    let program = trace.build(|core| {
        let (own, tensors) = (core.program_id(), [shared[0], shared[1], core.sbuf("tile", [SIDE; 2])]);
        core.memset(tensors[2], 0);
        for &(shape, ref steps, meet) in phases {
            let view = |pick: Pick| pick.view(&tensors, shape);
            for &step in &steps[own] {
                match step {
                    Step::Fill(dst, value) => core.memset(view(dst), value),
                    Step::Copy(dst, src) => core.dma_copy(view(dst), view(src)),
                    Step::Sum(dst, src) => core.reduce(Operator::Sum, view(dst), view(src)),
                }
            }
            match meet {
                Meet::Barrier(data) => core.core_barrier(shared[data], &[0, 1]),
                Meet::Sendrecv(dst, src) => core.sendrecv(view(dst), view(src), 1 - own, 0),
            }
        }
    });
    (program.unwrap(), shared)
}

fn kinds(report: &Report) -> BTreeSet<&'static str> {
    report.findings().iter().map(|finding| finding.kind().name()).collect()
}

#[test]
fn random_kernels_get_the_verdict_of_the_model() {
    let seen = std::cell::RefCell::new(BTreeSet::new());
    for_all(3000, phases(), |phases| {
        let found = kinds(&coresync::check(&traced(&phases).0).report);
        prop_assert_eq!(&found, &model(&phases).0);
        seen.borrow_mut().insert(found);
        Ok(())
    });
    assert_eq!(seen.borrow().len(), 8, "every combination of the three kinds occurs");
}

#[test]
fn random_kernels_with_no_race_give_the_models_results_on_the_device() {
    for_all(60, phases().prop_filter("no race", |phases| !model(phases).0.contains("race")), |phases| {
        let (program, shared) = traced(&phases);
        for options in mappings(&[1, 2]) {
            let mut prepared = device().prepare_with(&program, options).unwrap();
            prop_assert!(prepared.launch().unwrap().is_ok());
            prop_assert_eq!(shared.map(|tensor| prepared.read(tensor.buffer()).unwrap()).concat(), model(&phases).1);
        }
        Ok(())
    });
}
