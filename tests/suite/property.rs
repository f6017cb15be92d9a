//! Runs a property on generated samples, the same ones every time.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

/// A failure panics with the smallest sample found that still fails.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, samples: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        // The default grows with the cases, and is too low where they are few.
        max_shrink_iters: 20_000,
        ..Config::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&samples, property) {
        panic!("{failure}");
    }
}
