//! The rewrite: its results against a plain dispatch, and its output in every shader language.

mod continuing;
mod forms;
mod generator;
mod memory_model;
mod outline;
mod random_tiles;
mod saved_values;
mod spare_lanes;
mod strict_compilers;
mod watched;
mod workgroup_memory;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::generator::{Generator, LANES, RandomKernel, Waits};
use crate::api::Device;
use crate::exec::{Kernel, KernelOptions};
use crate::gpu::{Handoff, Launch};
use crate::source::Source;
use crate::tests::support::{Translations, altered_device, device, translate};
use crate::wgsl::{Form, Interface, Reader, Settings, Shaders, rewrite};

const CORES: u32 = 3;
/// FXC takes minutes over some random kernels that are longer.
const FXC_BYTES: usize = 3200;

/// The built-ins for a kernel whose cores share nothing, so that it runs as it is written.
const PLAIN: &str = "
    fn core_id() -> u32 { return core; }
    fn core_count() -> u32 { return 3u; }
    fn core_barrier() { workgroupBarrier(); }
    fn notify_record(to: u32, index: u32) { workgroupBarrier(); }
    fn notify_wait(index: u32, timeout: u32) {}";

/// On Windows a kernel is translated as DX12 gets it, since that HLSL may go on to DXC.
fn as_compiled(settings: &Settings) -> Settings {
    Settings { reader: if cfg!(windows) { Reader::Hlsl } else { settings.reader }, ..settings.clone() }
}

fn rewritten(wgsl: &str, options: &KernelOptions) -> (naga::Module, ModuleInfo, Interface) {
    let settings =
        Settings { same_dispatch: options.handoff == Handoff::SameDispatch, ..as_compiled(&options.settings) };
    let rewritten = rewrite(&Source::new("test.wgsl", wgsl), &settings, &Shaders::default());
    let (module, interface) = rewritten.unwrap_or_else(|error| panic!("{}", error.into_report()));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
    (module, info, interface)
}

fn translated(wgsl: &str, options: &KernelOptions) -> (Translations, Interface) {
    let (module, _, interface) = rewritten(wgsl, options);
    (translate(&module), interface)
}

/// What `run` leaves in a zeroed buffer with a word for each lane.
fn output(run: impl FnOnce(wgpu::BindingResource)) -> Vec<u32> {
    let gpu = &device().0;
    let out = gpu.storage_buffer("out", u64::from(CORES) * LANES as u64 * 4);
    run(out.as_entire_binding());
    bytemuck::pod_collect_to_vec(&gpu.read_whole(&out).unwrap())
}

/// A device on which a kernel with notifies always has a worklist, and idle rounds are always indirect.
fn indirect_device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| altered_device(|gpu| gpu.tuning.idle_workgroups = 0));
    &DEVICE
}

/// The output of the rewritten kernel in each form and hand-off mode. `NextDispatch` suspends at every wait.
fn launched(wgsl: &str) -> Vec<Vec<u32>> {
    launched_for(wgsl, Reader::Trusting)
}

/// On DX12 the reader is always `Hlsl`.
fn launched_for(wgsl: &str, reader: Reader) -> Vec<Vec<u32>> {
    let mut outputs = Vec::new();
    for &handoff in device().adapter().handoffs() {
        let mut options = KernelOptions::new().notifies(1).handoff(handoff);
        options.settings.reader = reader;
        let interface = translated(wgsl, &options).1;
        let shuffled = Launch::new().seed(wgsl.len() as u64);
        let mut ways = vec![(device(), shuffled, Form::General)];
        if interface.uses_notifies() {
            ways.push((indirect_device(), shuffled, Form::Worklist));
        } else if handoff == Handoff::NextDispatch {
            translated(wgsl, &lean());
            ways.push((device(), Launch::new(), Form::Lean));
        }
        outputs.extend(ways.into_iter().map(|(device, launch, form)| {
            output(|resource| {
                let kernel = Kernel::compile(device, "test.wgsl", wgsl, &options).unwrap();
                let mut bound = kernel.bind(CORES, &[(0, 0, resource)]).unwrap();
                assert!(form == Form::General || bound.form() == form);
                let outcome = bound.launch_with(launch).unwrap();
                assert!(outcome.is_ok(), "{}", outcome.report);
                let waits = outcome.threads.iter().map(|core| core.position / 2).max().unwrap();
                assert!(handoff == Handoff::SameDispatch || outcome.stats.dispatches > waits);
            })
        }));
    }
    outputs
}

/// For `translated`: the lean form, as DX12 has it.
fn lean() -> KernelOptions {
    let settings = Settings { form: Form::Lean, reader: Reader::Hlsl, ..Settings::default() };
    KernelOptions { settings, ..KernelOptions::new() }
}

/// The output of a plain dispatch.
fn plain_output(plain: &str) -> Vec<u32> {
    let gpu = &device().0;
    let module = naga::front::wgsl::parse_str(&format!("{plain}{PLAIN}")).unwrap();
    let plain = gpu.compile(module, "main", None, Default::default()).unwrap();
    let expected = output(|resource| {
        let mut encoder = gpu.encoder();
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&plain);
        pass.set_bind_group(0, &gpu.bind_group(&plain, 0, &[wgpu::BindGroupEntry { binding: 0, resource }]), &[]);
        pass.dispatch_workgroups(CORES, 1, 1);
        drop(pass);
        gpu.queue.submit([encoder.finish()]);
    });
    assert!(expected.iter().any(|&word| word != 0));
    expected
}

/// Compares the rewritten `wgsl` with a plain dispatch of `plain`.
fn assert_same_as_plain(wgsl: &str, plain: &str) {
    let expected = plain_output(plain);
    for found in launched(wgsl) {
        assert_eq!(found, expected);
    }
}

/// Tests the same kernels on every run, and shrinks one that fails.
fn for_random_kernels(waits: Waits, cases: u32, seed: u64, test: impl Fn(RandomKernel)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        // FXC takes seconds for each attempt.
        max_shrink_iters: if cfg!(windows) { 0 } else { 200 },
        ..Config::default()
    };
    let kernels = outline::outline().prop_map(|outline| Generator::kernel(&outline, waits));
    let kernels = kernels.prop_filter("too long for FXC", |kernel| !cfg!(windows) || kernel.wgsl.len() <= FXC_BYTES);
    let result = TestRunner::new(config).run(&kernels, |kernel| {
        test(kernel);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Half of the kernels that are run. `CORESYNC_KERNEL_SEEDS` asks for another number of them.
fn half_of_the_kernels() -> u32 {
    std::env::var("CORESYNC_KERNEL_SEEDS").map_or(24, |count| count.parse::<u32>().unwrap()).div_ceil(2)
}

#[test]
fn random_kernels_with_barriers_give_the_results_of_a_plain_dispatch() {
    for_random_kernels(Waits::Barriers, half_of_the_kernels(), 0, |it| assert_same_as_plain(&it.wgsl, &it.plain));
}

#[test]
fn random_kernels_with_notifies_give_the_results_of_a_plain_dispatch() {
    for_random_kernels(Waits::Notifies, half_of_the_kernels(), 1, |it| assert_same_as_plain(&it.wgsl, &it.plain));
}

#[test]
fn random_kernels_with_early_returns_give_the_results_of_a_plain_dispatch() {
    for_random_kernels(Waits::EarlyReturns, half_of_the_kernels(), 4, |it| assert_same_as_plain(&it.wgsl, &it.plain));
}

#[test]
fn many_more_random_kernels_validate_and_translate() {
    let options = KernelOptions::new().notifies(1).handoff(Handoff::SameDispatch);
    for (waits, seed) in [(Waits::Barriers, 2), (Waits::Notifies, 3), (Waits::EarlyReturns, 5)] {
        for_random_kernels(waits, 150, seed, |kernel| {
            let interface = translated(&kernel.wgsl, &options).1;
            assert!(interface.warnings.is_empty(), "{}", interface.warnings[0]);
            if interface.allows_the_lean_form() {
                translated(&kernel.wgsl, &lean());
            }
        });
    }
}

#[test]
fn unusual_values_survive_a_wait() {
    let wgsl = "
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        struct Shared { count: atomic<i32>, rows: array<array<vec3f, 3>, 20>, last: mat3x2f, done: bool }
        var<workgroup> both: Shared;
        var<workgroup> ticket: atomic<u32>;
        var<private> core: u32;
        var<private> turns: array<vec2<bool>, 2>;
        fn guarded(divisor: u32, index: u32, list: array<u32, 2>, all: ptr<private, array<vec2<bool>, 2>>, which: u32) -> bool {
            var calls = 1u;
            let turn = &(*all)[which];
            core_barrier();
            calls += 1u;
            (*turn).y = !(*turn).y;
            if divisor != 0u && index < 2u { return list[index] / divisor == calls; }
            return calls == 2u;
        }
        @compute @workgroup_size(16) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
            core = group.x;
            let mine = &out[group.x * 16u + lane];
            *mine = lane + 1u;
            let before = *mine;
            let parts = frexp(f32(lane) + 0.5);
            let swap = atomicCompareExchangeWeak(&ticket, 1u, 2u);
            var late = array(1u, 2u, 3u);
            var turning = mat2x2f(1.0, 2.0, 3.0, f32(lane));
            let column = &turning[lane % 2u];
            both.rows[lane + 4u][2].y = f32(lane);
            atomicSub(&both.count, 2);
            if lane == 9u { both.last[2].y = 7.0; both.done = true; }
            *mine += 100u;
            if guarded(0u, 7u, array(4u, 6u), &turns, lane % 2u) && guarded(3u, 1u, array(4u, 6u), &turns, 1u) { *mine += 1000u; }
            (*column).x += 5.0;
            late[lane % 3u] += u32(workgroupUniformLoad(&both.done));
            core_barrier();
            *mine += before * 10000u + u32(parts.exp + 1) + u32(swap.exchanged) + late[0] + u32(turning[1].x + turning[1].y)
                + u32(both.rows[19u - lane][2].y + both.last[2].y) + u32(-atomicLoad(&both.count)) + u32(turns[0].y) + 2u * u32(turns[1].y);
        }";
    // FXC cannot store to a computed column.
    let columns = "array(vec2f(1.0, 2.0), vec2f(3.0, f32(lane)))";
    assert_same_as_plain(wgsl, &wgsl.replace("mat2x2f(1.0, 2.0, 3.0, f32(lane))", columns));
}

#[test]
fn wide_and_narrow_scalars_and_subgroups_translate() {
    let wgsl = "enable f16;
        @group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(8) fn main(@builtin(subgroup_invocation_id) lane: u32) {
            let half = vec2h(f16(out[lane]));
            let long = i64(out[lane + 1u]) << 33u;
            let sum = subgroupAdd(out[lane]);
            core_barrier();
            out[lane] = u32(half.y) + u32(long >> 32u) + sum;
        }";
    assert_eq!(translated(wgsl, &KernelOptions::new()).1.saved_words, (5 * 8u64).next_multiple_of(32));
}

fn kernel_files() -> Vec<PathBuf> {
    let folders = ["tests/cases", "examples/kernels"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let files = files.chain([Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders/selftest.wgsl")]);
    let kernels: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "wgsl")).collect();
    assert!(kernels.len() >= 7);
    kernels
}

#[test]
fn the_kernels_of_the_cases_the_examples_and_the_selftest_translate() {
    for path in kernel_files() {
        for handoff in [Handoff::SameDispatch, Handoff::NextDispatch] {
            let mut options =
                KernelOptions::new().notifies(2).handoff(handoff).constant("DEGREE", 2.0).constant("ROUNDS", 2.0);
            options.settings.ignore_unknown_constants = true;
            translated(&std::fs::read_to_string(&path).unwrap(), &options);
        }
    }
}

/// `same-dispatch` rests on more than WGSL promises.
#[test]
fn the_fences_and_coherence_of_a_kernel_are_pinned() {
    let pipeline = include_str!("../../../examples/kernels/pipeline.wgsl");
    let (output, _) = translated(pipeline, &KernelOptions::new().notifies(2).handoff(Handoff::SameDispatch));
    // After the test on entry, and before and after a call.
    assert_eq!(output.device_fences(), (3, 3));
    // The state and the two writable buffers, but not the input.
    assert_eq!(output.coherent_buffers(), (3, 3));
}
