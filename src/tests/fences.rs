//! Every fence of `same-dispatch` stands where it must.
//!
//! A software driver on x86 gives right results without any. So the real shaders run with a monitor in each
//! lane, which fails the launch if a signal leaves the workgroup before a release, or if memory is touched
//! after a wait and before an acquire. Taking away any one fence must trip it.

use crate::exec::{Kernel, KernelOptions, Options, Outcome};
use crate::front::sync;
use crate::gpu::Handoff;
use crate::report::{Error, Result};
use crate::tests::support::{altered_device, device};
use crate::wgsl::Shaders;

const FENCE: &str = "storageBarrier();";

const MONITOR: &str = "
    var<private> coresync_accessed: bool;
    var<private> coresync_waited: bool;
    var<private> coresync_accessed_early: bool;
    var<private> coresync_signalled_early: bool;
    fn coresync_on_fence() { coresync_accessed = false; coresync_waited = false; }
    fn on_access() { coresync_accessed_early |= coresync_waited; coresync_accessed = true; }
    // Order is transitive, so what a wait has brought must be released too.
    fn coresync_on_signal(crosses: bool) { coresync_signalled_early |= crosses && (coresync_accessed || coresync_waited); }";

/// What the monitor adds after each of these pieces of the protocol.
const HOOKS: [(&str, &str); 5] = [
    ("crosses_workgroups: bool, dispatch: u32) -> u32 {", "coresync_on_signal(crosses_workgroups);"),
    (") -> CoresyncArrival {", "coresync_on_signal(crosses_workgroups);"),
    ("atomicStore(&coresync_state[at], CORESYNC_NOTIFY_CLEAR);", "coresync_waited = true;"),
    (
        "let hold = seen & ~(CORESYNC_BARRIER_COUNT | CORESYNC_BARRIER_GENERATION);",
        "coresync_waited |= (seen & CORESYNC_BARRIER_GENERATION) != ticket;",
    ),
    (
        "fn coresync_prove_completion(lane: u32) {",
        "if coresync_accessed_early || coresync_signalled_early { atomicAdd(&coresync_state[CORESYNC_CUT_SHORT], 1u); }",
    ),
];

/// Kernels have no counters.
const COUNTER_HOOK: [&str; 2] = [
    "return CoresyncCount(",
    "coresync_on_signal(crosses && answer == CORESYNC_PASSED); coresync_waited |= is_wait && answer == CORESYNC_PASSED;",
];

fn monitored(source: &str) -> String {
    let mut source = source.replace(FENCE, &format!("{FENCE} coresync_on_fence();"));
    for (piece, hook) in HOOKS {
        assert_eq!(source.matches(piece).count(), 1, "{piece}");
        source = source.replace(piece, &format!("{piece} {hook}"));
    }
    source = source.replace(COUNTER_HOOK[0], &format!("{} {}", COUNTER_HOOK[1], COUNTER_HOOK[0]));
    for access in ["fn transfer_word(transfer: Instruction, word: u32) {", "quad < transfer.c / 16u; quad += LANES) {"]
    {
        source = source.replace(access, &format!("{access} on_access();"));
    }
    source + MONITOR
}

/// The source without each of its fences in turn.
fn without_a_fence(source: &str, fence: &str) -> Vec<String> {
    source.match_indices(fence).map(|(at, _)| [&source[..at], &source[at + fence.len()..]].concat()).collect()
}

/// `passes` launches with a source in `same-dispatch`, which not every adapter has.
fn assert_each_is_caught(right: &str, wrong: &[String], passes: impl Fn(String) -> Result<Outcome>) {
    if !device().adapter().handoffs().contains(&Handoff::SameDispatch) {
        return assert!(matches!(passes(monitored(right)), Err(Error::Unsupported(_))));
    }
    assert!(passes(monitored(right)).unwrap().is_ok());
    for (index, source) in wrong.iter().enumerate() {
        assert_ne!(source, right);
        let result = passes(monitored(source));
        assert!(matches!(result, Err(Error::CutShort(_))), "fault {index} gave {result:?}");
    }
}

#[test]
fn the_interpreter_releases_before_each_signal_and_acquires_after_each_wait() {
    let text = "const N = 0\nconst W = 0
        buffer x u32 {N * W} = 0
        for t in 0..{N}
          thread t{t} notifies 2
            fill x[{t * W}..{t * W + W}] 1
            record t{N - 1 - t} 0
            wait 0
            record t{N - 1 - t} 1
            wait 1
            barrier x
            fill x[{(N - 1 - t) * W}..{(N - t) * W}] 2
            barrier x
        end";
    let right = Shaders::default().interpreter;
    let unfenced = without_a_fence(&right, " fence();");
    assert_eq!(unfenced.len(), 4);
    // By words with a thread in each workgroup, and by quads with a team in each.
    for ((threads, width), unfenced) in [(2, 1), (4, 4)].into_iter().zip(unfenced.chunks(2)) {
        let program = sync::parse("fences.sync", text, &[("N", threads), ("W", width)]).unwrap();
        // The release is asked for only where it is needed.
        let conditions =
            ["false", "opcode_of(instruction) == OPCODE_RECORD", "opcode_of(instruction) == OPCODE_BARRIER"];
        let unasked = conditions.map(|only| right.replace("&& needs_fence {", &format!("&& needs_fence && {only} {{")));
        assert_each_is_caught(&right, &[unfenced, &unasked].concat(), |source| {
            let device = altered_device(|gpu| gpu.shaders.interpreter = source.into());
            device.prepare_with(&program, Options::new().handoff(Handoff::SameDispatch).workgroups(2))?.launch()
        });
    }
}

#[test]
fn the_interpreter_releases_before_each_change_that_another_workgroup_awaits() {
    // A long wait ends in a fence, which would hide a missing one. So each change follows a wait that passes at once.
    let text = "buffer x u32 2 = 0\ncounter up\ncounter flag\ncounter down = 1\ncounter open = 1
        thread a
          await up 1
          await open 1
          add up 1
          await up 3
          await open 1
          set flag 1
          await up 4
          await open 1
          take down 1
        thread b
          fill x[0] 1
          add up 1
          await up 2
          add up 1
          await flag 1
          add up 1
          await down 0 exactly
          fill x[1] 1";
    let (right, program) = (Shaders::default().interpreter, sync::parse("fences.sync", text, &[]).unwrap());
    let unasked = ["ADD", "SET", "TAKE"].map(|verb| {
        right.replace(
            "&& needs_fence {",
            &format!("&& needs_fence && opcode_of(instruction) != OPCODE_COUNT + CORESYNC_{verb} {{"),
        )
    });
    assert_each_is_caught(&right, &unasked, |source| {
        let device = altered_device(|gpu| gpu.shaders.interpreter = source.into());
        device.prepare_with(&program, Options::new().handoff(Handoff::SameDispatch).workgroups(2))?.launch()
    });
}

#[test]
fn a_kernel_releases_before_each_call_and_acquires_after_it() {
    let wgsl = "@compute @workgroup_size(8) fn main() {
        on_access();
        notify_record(core_id(), 0u);
        notify_wait(0u, 0u);
        on_access();
        core_barrier();
        on_access();
    }";
    let right = Shaders::default().kernel_runtime;
    let wrong = without_a_fence(&right, FENCE);
    assert_eq!(wrong.len(), 3);
    assert_each_is_caught(&right, &wrong, |source| {
        // With no polling, the cores that come first pass the barrier in a later dispatch.
        let device = altered_device(|gpu| (gpu.shaders.kernel_runtime, gpu.tuning.patience) = (source.into(), 0));
        let options = KernelOptions::new().notifies(1).handoff(Handoff::SameDispatch);
        Kernel::compile(&device, "fences.wgsl", wgsl, &options)?.bind(4096, &[])?.launch()
    });
}
