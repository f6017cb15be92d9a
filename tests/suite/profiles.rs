//! Every row of the profile table, through the vendors' interfaces, and the rest of `coresync::nki`.

use coresync::hcomm::{Communicator, Stream};
use coresync::nki::{Core, Tensor, Trace};
use coresync::{FindingKind, Profile, Program, ThreadEngine};

use crate::streams::{communicator, fault};
use crate::support::{assert_says, device, only};

fn named(profile: &str) -> Profile {
    profile.parse().unwrap()
}

/// Only a refusal says no. Any other error fails the test.
fn is_allowed<T>(result: coresync::Result<T>) -> bool {
    match result {
        Ok(_) => true,
        Err(coresync::Error::Invalid(_)) => false,
        Err(error) => panic!("{error:?}"),
    }
}

#[test]
fn notifies_and_barriers_are_allowed_as_each_product_has_them() {
    let rows = [
        ("generic", true, true),
        ("atlas-a3", true, false),
        ("atlas-a2", true, false),
        ("atlas-a2 server 800t-a2", true, false),
        ("atlas-a2 server 900-a2-pod", true, false),
        ("atlas-a2 server 200t-a2-box16", true, false),
        ("atlas-350", true, false),
        ("atlas-200i-500-a2", false, false),
        ("atlas-inference", false, false),
        ("atlas-training", false, false),
    ];
    for (profile, notifies, barriers) in rows {
        let (communicator, [first, second]) = communicator(named(profile));
        let data = communicator.buffer::<u8>("data", 1).unwrap();
        assert_eq!([first.record(&second, 1), second.wait(1, 1)].map(is_allowed), [notifies; 2], "{profile}");
        assert_eq!([first.barrier(data), second.barrier(data)].map(is_allowed), [barriers; 2], "{profile}");
        communicator.destroy().unwrap();
    }
    fault("atlas-a2 server 300t-a2".parse::<Profile>().map(drop), FindingKind::Invalid);
}

#[test]
fn the_atlas_350_lets_only_aicpu_threads_wait_and_always_for_18_minutes() {
    for timeout in [0, 1] {
        let (communicator, [aicpu]) = communicator(Profile::Atlas350);
        let host = communicator.acquire_with_stream(ThreadEngine::CpuTs, &Stream::new(), 1).unwrap();
        assert_says(fault(host.wait(0, timeout), FindingKind::Invalid).message(), &["only an `aicpu-ts` thread"]);
        aicpu.wait(0, timeout).unwrap();
        host.delay(1_080_000).unwrap();
        host.record(&aicpu, 0).unwrap();
        aicpu.wait(1, timeout).unwrap();
        assert_says(fault(communicator.destroy(), FindingKind::Timeout).message(), &["after 1080000 ms", "notify 1"]);
    }
}

#[test]
fn a_neuron_core_has_no_notifies_and_few_threads() {
    for (profile, cores) in
        [("neuroncore-v2", 1), ("neuroncore-v3", 2), ("neuroncore-v4", 2), ("neuroncore-v4 lnc 1", 1)]
    {
        let communicator = Communicator::new(device(), named(profile)).unwrap();
        assert_says(&communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap_err().to_string(), &["no notifies"]);
        assert_eq!((0..3).filter(|_| is_allowed(communicator.acquire(ThreadEngine::AicpuTs, 0))).count(), cores);
    }
}

fn kernel(profile: &str, body: impl Fn(&mut Core, Tensor<f32>)) -> coresync::Result<Program> {
    let mut trace = Trace::new(named(profile));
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
}

#[test]
fn a_race_gives_rows_and_columns() {
    let program = kernel("neuroncore-v3", |core, tensor| {
        let own = core.program_id();
        core.memset(tensor.rows(own..7).columns(2 * own..4 + own), 1.0);
    });
    let checked = coresync::check(&program.unwrap());
    assert_says(only(&checked.report).message(), &["rows 1..7, columns 2..4 of `tensor`"]);
    assert_says(&checked.timeline().unwrap(), &["tensor[1, 2:5]"]);
}
