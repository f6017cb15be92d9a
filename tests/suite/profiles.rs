//! The rows of the profile table that HCOMM's interface reaches. `nki.rs` has the NeuronCores.

use coresync::hcomm::{Communicator, Stream};
use coresync::{FindingKind, Profile, ThreadEngine};

use crate::streams::{communicator, fault};
use crate::support::{assert_says, device};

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
