//! A host thread that panics with a communicator's engine leaves no other asleep.

use std::sync::mpsc;
use std::time::Duration;

use crate::front::hcomm::{Communicator, Thread};
use crate::ir::{Action, Profile, ThreadEngine};
use crate::report::Error;
use crate::source::Origin;
use crate::tests::support::device;

/// Only the way to tell a hang from a slow machine.
const FOREVER: Duration = Duration::from_secs(120);
const SLEEPERS: usize = 4;

/// `panics` runs while other host threads wait for a record that never comes.
fn assert_wakes_the_others(panics: impl FnOnce(&Communicator, &Thread) + Send) {
    // A hang must fail the test, not stop it in this one's `drop`.
    let communicator = &*Box::leak(Box::new(Communicator::new(device(), Profile::Generic).unwrap()));
    let [waiter, other] = [(); 2].map(|()| communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap());
    waiter.wait(0, 0).unwrap();
    assert!(matches!(waiter.synchronize_within(Duration::ZERO), Err(Error::StillRunning { .. })));
    let (sender, results) = mpsc::channel();
    for _ in 0..SLEEPERS {
        let (waiter, sender) = (waiter.clone(), sender.clone());
        std::thread::spawn(move || sender.send(waiter.synchronize()));
    }
    drop(sender);
    assert!(std::thread::scope(|scope| scope.spawn(|| panics(communicator, &other)).join()).is_err());

    // One of the sleepers may have been the one to drive.
    let woken: Vec<_> =
        (1..SLEEPERS).map(|_| results.recv_timeout(FOREVER).expect("a host thread still sleeps")).collect();
    let later = [waiter.delay(1), communicator.buffer::<u8>("more", 1).map(drop), communicator.coordinator.close()];
    for result in woken.into_iter().chain(later) {
        assert!(matches!(&result, Err(Error::CutShort(cause)) if cause.contains("panicked")), "{result:?}");
    }
}

#[test]
fn a_panic_while_driving_wakes_the_others() {
    assert_wakes_the_others(|_, thread| {
        // The interpreter has no instruction for a link, so whichever host thread drives next panics.
        thread.enqueue(Origin::Unknown, |_| Ok(Action::Release(0.into()))).unwrap();
        thread.synchronize().unwrap();
    });
}

#[test]
fn a_panic_while_reading_a_buffer_wakes_the_others() {
    assert_wakes_the_others(|communicator, _| {
        let data = communicator.buffer::<u8>("data", 1).unwrap();
        let region = communicator.resolve(Origin::Unknown, |declarations| declarations.resolve(data)).unwrap();
        drop(communicator.read_packed::<()>(region, Origin::Unknown, |_| panic!("the reader fails")));
    });
}
