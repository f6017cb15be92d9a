//! Kernels in an application's own encoder and bind groups, launches that are polled, and `expand`.

use coresync::wgpu::util::{BufferInitDescriptor, DeviceExt};
use coresync::wgpu::{self, BufferBindingType, BufferUsages};
use coresync::{
    BoundKernel, Device, Error, FindingKind, Handoff, Kernel, KernelOptions, Launch, LaunchProgress, Outcome, Pending,
    Result, Rounds,
};

use crate::kernels::wgsl;
use crate::support::{Scratch, assert_says, coresync, device, finish, only, project};

/// Few enough to be resident, and so many that no adapter dispatches them idly.
const GRIDS: [u32; 2] = [2, 1100];
/// Each round of the ring moves every value on by one core.
const BY_BARRIERS: &str =
    "let next = data[(id.x + 16) % (16 * core_count())]; core_barrier(); data[id.x] = next + 1; core_barrier();";
const BY_NOTIFIES: &str =
    "let left = (core_id() + core_count() - 1) % core_count(); let right = (core_id() + 1) % core_count();
    let next = data[right * 16 + lane]; notify_record(right, 0); notify_wait(0, 0);
    data[id.x] = next + 1; notify_record(left, 1); notify_wait(1, 0);";

fn gpu() -> &'static wgpu::Device {
    device().wgpu_device()
}

fn buffer(words: &[u32]) -> wgpu::Buffer {
    let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC;
    gpu().create_buffer_init(&BufferInitDescriptor { label: None, contents: bytemuck::cast_slice(words), usage })
}

fn submit<T>(record: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
    let mut encoder = gpu().create_command_encoder(&Default::default());
    let recorded = record(&mut encoder);
    device().wgpu_queue().submit([encoder.finish()]);
    recorded
}

fn read(source: &wgpu::Buffer) -> Vec<u32> {
    let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
    let copy = gpu().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: source.size(),
        usage,
        mapped_at_creation: false,
    });
    let (sender, mapped) = std::sync::mpsc::channel();
    submit(|encoder| {
        encoder.copy_buffer_to_buffer(source, 0, &copy, 0, source.size());
        encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
    });
    gpu().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    mapped.recv().unwrap().unwrap();
    bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..).unwrap())
}

fn until_answered(mut poll: impl FnMut() -> Result<Option<Outcome>>) -> Outcome {
    loop {
        match poll().unwrap() {
            Some(outcome) => return outcome,
            None => std::thread::yield_now(),
        }
    }
}

fn encode(bound: &mut BoundKernel, rounds: Rounds) -> Pending {
    submit(|encoder| bound.encode(encoder, rounds)).unwrap()
}

fn run(bound: &mut BoundKernel, rounds: Rounds) -> Outcome {
    let mut pending = encode(bound, rounds);
    until_answered(|| pending.poll())
}

/// The kernel in each hand-off mode and on each grid, with a buffer of zeros.
fn each_way(body: &str) -> impl Iterator<Item = (BoundKernel, wgpu::Buffer)> {
    let ways = device().adapter().handoffs().iter().flat_map(|&handoff| GRIDS.map(|cores| (handoff, cores)));
    ways.map(move |(handoff, cores)| {
        let options = KernelOptions::new().notifies(2).handoff(handoff);
        let data = buffer(&vec![0; cores as usize * 16]);
        let kernel = Kernel::compile(device(), "k.wgsl", &wgsl("", body), &options).unwrap();
        (kernel.bind(cores, &[(0, 0, data.as_entire_binding())]).unwrap(), data)
    })
}

fn five_times(step: &str) -> String {
    format!("for (var i = 0; i < 5; i++) {{ {step} }}")
}

#[track_caller]
fn assert_all(data: &wgpu::Buffer, value: u32) {
    assert!(read(data).iter().all(|&word| word == value));
}

#[test]
fn frames_in_flight_each_get_their_own_outcome_whatever_rounds_are_left_over() {
    for step in [BY_BARRIERS, BY_NOTIFIES] {
        for (mut bound, data) in each_way(&five_times(step)) {
            for _ in 0..2 {
                let frames = [11, 12, 40].map(|rounds| encode(&mut bound, Rounds::new(rounds)));
                for mut pending in frames {
                    let outcome = until_answered(|| pending.poll());
                    assert!(outcome.is_ok() && outcome.is_finished(), "{bound:?}\n{}", outcome.report);
                    assert_eq!(outcome.threads[1].position, if step == BY_BARRIERS { 10 } else { 20 });
                    assert!(pending.poll().unwrap().unwrap().is_ok(), "it keeps its answer");
                    assert!((1..=11).contains(&pending.rounds_needed().unwrap()));
                }
            }
            assert_all(&data, 6 * 5);
        }
    }
}

#[test]
fn a_kernel_that_runs_out_of_rounds_is_not_ok_and_can_go_on() {
    for step in [BY_BARRIERS, BY_NOTIFIES] {
        let (mut bound, data) = each_way(&five_times(step)).last().unwrap();
        let first = run(&mut bound, Rounds::new(3));
        assert!(!first.is_ok() && first.is_suspended() && !first.is_finished());
        assert_says(only(&first.report).message(), &["3 rounds ran out"]);
        assert_says(&first.report.to_string(), &["`Rounds::more`"]);
        assert!(run(&mut bound, Rounds::more(7)).is_suspended());
        for rounds in [1, 6] {
            assert!(run(&mut bound, Rounds::more(rounds)).is_ok());
        }
        assert_all(&data, 5);

        assert!(bound.launch().unwrap().is_ok());
        assert_refused(submit(|encoder| bound.encode(encoder, Rounds::more(1))), &["no launch to go on with"]);
        assert_refused(submit(|encoder| bound.encode(encoder, 0)), &["1 to 65536"]);
    }
}

#[test]
fn no_part_of_a_launch_is_ok_once_one_has_come_out_of_turn() {
    for step in [BY_BARRIERS, BY_NOTIFIES] {
        for (mut bound, _data) in each_way(step) {
            drop(encode(&mut bound, Rounds::new(2)));
            let mut encoders = [(); 3].map(|()| gpu().create_command_encoder(&Default::default()));
            let parts = encoders.each_mut().map(|encoder| bound.encode(encoder, Rounds::more(1)).unwrap());
            encoders.swap(0, 1);
            device().wgpu_queue().submit(encoders.map(wgpu::CommandEncoder::finish));
            for mut part in parts {
                let answer = std::iter::repeat_with(|| part.poll()).find_map(Result::transpose).unwrap();
                assert_says(&answer.unwrap_err().to_string(), &["in their order"]);
            }
            assert!(run(&mut bound, Rounds::new(3)).is_ok());
        }
    }
}

#[test]
fn a_launch_keeps_the_bind_groups_that_it_began_with() {
    let options = KernelOptions::new().handoff(Handoff::NextDispatch);
    let source = wgsl("", "data[id.x] += 1; core_barrier(); data[id.x] += 10;");
    let (of_data, [ping, pong]) = (layout(WRITABLE), [(); 2].map(|()| buffer(&[0; 32])));
    let kernel = Kernel::compile(device(), "k.wgsl", &source, &options).unwrap();
    let mut bound = kernel.bind_layouts([2, 1, 1], &[Some(&of_data)]).unwrap();
    bound.set_bind_group(0, &group(&of_data, &ping, 128), &[0]).unwrap();
    assert!(run(&mut bound, Rounds::new(1)).is_suspended());
    bound.set_bind_group(0, &group(&of_data, &pong, 128), &[0]).unwrap();
    assert!(run(&mut bound, Rounds::more(1)).is_ok());
    assert_all(&ping, 11);
    assert_all(&pong, 0);
}

#[test]
fn a_panic_in_the_applications_callback_does_not_fail_the_launch() {
    let own = Device::open().unwrap();
    let source = "@compute @workgroup_size(1) fn main() { core_barrier(); }";
    let mut bound = Kernel::compile(&own, "k.wgsl", source, &KernelOptions::new()).unwrap().bind(2, &[]).unwrap();
    let mut encoder = own.wgpu_device().create_command_encoder(&Default::default());
    let mut pending = bound.encode(&mut encoder, 2).unwrap();
    own.wgpu_queue().submit([encoder.finish()]);
    own.wgpu_queue().on_submitted_work_done(|| panic!("{}", "the application's own".to_owned()));
    let error = std::iter::repeat_with(|| pending.poll()).find_map(Result::err).unwrap();
    assert_says(&error.to_string(), &["the application's own"]);
    assert!(until_answered(|| pending.poll()).is_ok());
}

#[test]
fn the_last_progress_report_counts_the_cores_that_finished_in_every_form() {
    for (mut bound, _data) in each_way("core_barrier(); if core_id() == 1 { core_barrier(); }") {
        let last = std::sync::Mutex::new((0, 0));
        let note = |progress: LaunchProgress| *last.lock().unwrap() = (progress.finished, progress.operations);
        let cores = bound.launch_with(Launch::new().on_progress(&note)).unwrap().threads.len();
        assert_eq!(last.into_inner().unwrap(), (cores - 1, cores as u64));
    }
}

#[test]
fn a_hang_in_a_frame_is_a_deadlock_and_stops_the_others() {
    for (mut bound, data) in each_way("if core_id() == 1 { return; }\nloop { data[id.x] += 1; core_barrier(); }") {
        let outcome = run(&mut bound, Rounds::new(20));
        assert_eq!((only(&outcome.report).kind(), only(&outcome.report).lines()), (FindingKind::Deadlock, vec![4, 5]));
        assert!(!outcome.is_suspended() && !outcome.is_finished());
        assert_eq!(read(&data).iter().max(), Some(&1));
    }
}

#[test]
fn encoding_submits_nothing_and_an_encoder_that_is_dropped_is_an_error() {
    let (mut bound, data) = each_way("data[id.x] = 1;").next().unwrap();
    let mut encoder = gpu().create_command_encoder(&Default::default());
    let mut pending = bound.encode(&mut encoder, 1).unwrap();
    assert_all(&data, 0);
    assert!(pending.poll().unwrap().is_none());
    drop(encoder);
    assert_refused(pending.poll(), &["without being submitted"]);
    assert!(pending.poll().is_err());
}

#[test]
fn a_polled_launch_runs_to_its_end_or_to_its_hang() {
    for step in [BY_BARRIERS, BY_NOTIFIES] {
        for (mut bound, data) in each_way(&five_times(&five_times(step))) {
            assert_refused(bound.poll(), &["call `start` first"]);
            for _ in 0..2 {
                bound.start().unwrap();
                assert!(until_answered(|| bound.poll()).is_ok());
            }
            assert_all(&data, 50);
        }
    }
    for (mut bound, _data) in each_way("core_barrier(); notify_wait(0, 9);") {
        bound.start().unwrap();
        assert_eq!(only(&until_answered(|| bound.poll()).report).kind(), FindingKind::Timeout);
    }
}

#[test]
fn timestamps_surround_the_rounds_where_the_adapter_has_them() {
    let (mut bound, _data) = each_way(&five_times(BY_BARRIERS)).last().unwrap();
    if !gpu().features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        return assert!(run(&mut bound, Rounds::new(11)).is_ok());
    }
    let query_set =
        &gpu().create_query_set(&wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 });
    let writes = wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: Some(0),
        end_of_pass_write_index: Some(1),
    };
    assert!(run(&mut bound, Rounds::new(11).timestamp_writes(writes)).is_ok());
    let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
    let ticks =
        gpu().create_buffer(&wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: false });
    submit(|encoder| encoder.resolve_query_set(query_set, 0..2, &ticks, 0));
    let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(&read(&ticks));
    assert!(0 < ticks[0] && ticks[0] < ticks[1], "{ticks:?}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, says: &[&str]) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Invalid(_) | Error::Unsupported(_) | Error::TooLarge { .. }), "{error:?}");
    assert_says(&error.into_report().to_string(), says);
}

/// One buffer, with a dynamic offset.
fn layout(ty: BufferBindingType) -> wgpu::BindGroupLayout {
    let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: true, min_binding_size: None };
    let entries =
        &[wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }];
    gpu().create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

fn group(layout: &wgpu::BindGroupLayout, buffer: &wgpu::Buffer, bytes: u64) -> wgpu::BindGroup {
    let resource =
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size: wgpu::BufferSize::new(bytes) });
    let entries = &[wgpu::BindGroupEntry { binding: 0, resource }];
    gpu().create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
}

const WRITABLE: BufferBindingType = BufferBindingType::Storage { read_only: false };

#[test]
fn own_bind_groups_dynamic_offsets_and_immediates_reach_every_form_and_way_to_launch() {
    let declarations = "@group(2) @binding(0) var<uniform> step: u32; var<immediate> factors: vec2u;";
    let (of_data, of_step) = (layout(WRITABLE), layout(BufferBindingType::Uniform));
    let steps = buffer(&[[3; 64], [5; 64]].concat());
    for wait in ["core_barrier();", "notify_record(core_id(), 0); notify_wait(0, 0);"] {
        let source =
            wgsl(declarations, &format!("let added = step * factors.y; {wait} data[id.x] += added + factors.x;"));
        let kernel = Kernel::compile(device(), "k.wgsl", &source, &KernelOptions::new().notifies(1)).unwrap();
        for cores in GRIDS {
            let data = buffer(&vec![0; 64 + cores as usize * 16]);
            let mut bound = kernel.bind_layouts([cores, 1, 1], &[Some(&of_data), None, Some(&of_step)]).unwrap();
            bound.set_bind_group(0, &group(&of_data, &data, u64::from(cores) * 64), &[256]).unwrap();
            let mut with = |offset, factor: u32, launch: fn(&mut BoundKernel) -> Outcome| {
                bound.set_bind_group(2, &group(&of_step, &steps, 4), &[offset]).unwrap();
                bound.set_immediates(4, &factor.to_ne_bytes()).unwrap();
                assert!(launch(&mut bound).is_ok());
            };
            with(0, 1, |bound| bound.launch().unwrap());
            with(256, 10, |bound| bound.launch_with(Launch::new().seed(1)).unwrap());
            with(0, 100, |bound| run(bound, Rounds::new(9)));
            with(256, 1000, |bound| bound.start().map(|()| until_answered(|| bound.poll())).unwrap());
            assert_eq!(read(&data), [vec![0; 64], vec![5353; cores as usize * 16]].concat());

            let checked = bound.check().unwrap();
            assert!(!checked.explored);
            assert_says(only(&checked.report).message(), &["pass its resources to `Kernel::bind`"]);
        }
        let data = buffer(&[0; 32]);
        let mut bound = kernel.bind(2, &[(0, 0, data.as_entire_binding()), (2, 0, steps.as_entire_binding())]).unwrap();
        bound.set_immediates(0, bytemuck::cast_slice(&[1u32, 2])).unwrap();
        assert_refused(bound.set_immediates(8, &[1]), &["8 bytes of immediates"]);
        assert!(bound.check().unwrap().report.findings().is_empty());
        assert_all(&data, 7);
    }
}

#[test]
fn a_mistake_in_own_bind_groups_is_an_error_and_leaves_the_encoder_valid() {
    let source = wgsl("@group(1) @binding(0) var<uniform> step: u32;", "data[id.x] = step;");
    let kernel = Kernel::compile(device(), "k.wgsl", &source, &KernelOptions::new()).unwrap();
    let (of_data, of_step, data) = (layout(WRITABLE), layout(BufferBindingType::Uniform), buffer(&[0; 64]));
    let bind = |layouts: &[_]| kernel.bind_layouts([1; 3], layouts);
    assert_refused(bind(&[Some(&of_data)]), &["`step` is in group 1, which has no layout", "k.wgsl:2"]);
    assert_refused(bind(&[Some(&of_step), Some(&of_step)]), &["the layouts do not fit"]);
    assert_refused(bind(&vec![Some(&of_data); gpu().limits().max_bind_groups as usize]), &["a bind group of its own"]);

    let mut bound = bind(&[Some(&of_data), Some(&of_step)]).unwrap();
    assert_refused(bound.set_bind_group(2, &group(&of_data, &data, 64), &[0]), &["group 2 has no layout"]);
    bound.set_immediates(0, &[1]).expect("a kernel ignores what it does not use");
    bound.set_bind_group(0, &group(&of_data, &data, 64), &[0]).unwrap();
    assert_refused(bound.launch(), &["group 1 has no bind group yet"]);
    let wrong = [
        (group(&of_step, &buffer(&[0; 4]), 4), &[][..], "dynamic offset"),
        (group(&of_data, &buffer(&[0; 4]), 4), &[0], "do not fit the kernel"),
        (group(&of_step, &data, 4), &[0], "no other use"),
    ];
    for (group, offsets, says) in wrong {
        bound.set_bind_group(1, &group, offsets).unwrap();
        assert_refused(submit(|encoder| bound.encode(encoder, 1)), &[says]);
    }
}

#[test]
fn bind_refuses_to_read_what_the_kernel_writes_under_another_name_and_says_what_to_use() {
    let source = "@group(0) @binding(0) var written: texture_storage_2d<r32uint, write>;
        @group(0) @binding(1) var sampled: texture_2d<u32>;
        @compute @workgroup_size(1) fn main() { textureStore(written, vec2(0), textureLoad(sampled, vec2(0), 0)); }";
    let kernel = Kernel::compile(device(), "k.wgsl", source, &KernelOptions::new()).unwrap();
    let texture = gpu().create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: 2, height: 2, depth_or_array_layers: 1 },
        mip_level_count: 2,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::R32Uint,
        usage: wgpu::TextureUsages::STORAGE_BINDING | wgpu::TextureUsages::TEXTURE_BINDING,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });
    let bind = |levels: [u32; 2]| {
        let view = |base_mip_level| wgpu::TextureViewDescriptor {
            base_mip_level,
            mip_level_count: Some(1),
            ..Default::default()
        };
        let views = levels.map(|level| texture.create_view(&view(level)));
        kernel.bind(1, &[0, 1].map(|at| (0, at, wgpu::BindingResource::TextureView(&views[at as usize]))))
    };
    assert_refused(bind([0, 0]), &["`written` and `sampled` are the same texture", "`read_write` storage texture"]);
    assert!(bind([1, 0]).unwrap().launch().unwrap().is_ok());

    let source = wgsl("@group(0) @binding(1) var<storage> old: array<u32>;", "data[id.x] = old[id.x];");
    let (kernel, data) =
        (Kernel::compile(device(), "k.wgsl", &source, &KernelOptions::new()).unwrap(), buffer(&[0; 16]));
    assert_refused(
        kernel.bind(1, &[0, 1].map(|at| (0, at, data.as_entire_binding()))),
        &["the same buffer", "swap them"],
    );
}

#[test]
fn saved_values_that_do_not_fit_are_named() {
    let body = "var own: array<u32, 40>; own[lane] = 1; tile[lane] = 2; core_barrier(); data[0] = tile[data[1]] + own[data[2]];";
    let kernel = Kernel::compile(
        device(),
        "k.wgsl",
        &wgsl("var<workgroup> tile: array<u32, 2048>;", body),
        &KernelOptions::new(),
    );
    let bound = kernel.unwrap().bind_grid([1024, 1024, 1], &[(0, 0, buffer(&[0; 4]).as_entire_binding())]);
    assert_refused(bound, &["8 KiB for `tile` and 2560 bytes (2.5 KiB) for `own`"]);
}

/// Follows the comment at the top of the output, with wgpu alone.
#[test]
fn an_expanded_kernel_runs_without_coresync() {
    let source = wgsl(
        "var<workgroup> kept: u32;",
        &format!("kept = 1; {}", five_times(&BY_BARRIERS.replace("+ 1;", "+ kept;"))),
    );
    let expanded = coresync::expand("k.wgsl", &source, &KernelOptions::new()).unwrap();
    assert_says(&expanded, &["the lean form", "kept: 4 bytes", "29 + 35 * cores words at group 0, binding 1"]);
    let module = &gpu().create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(expanded.into()),
    });
    let (label, layout, entry_point, compilation_options, cache) = Default::default();
    let pipeline = gpu().create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout,
        module,
        entry_point,
        compilation_options,
        cache,
    });
    let mut words = vec![0; 29 + 35 * 3 + 1];
    (words[5], words[8], words[9]) = (4, u32::MAX, u32::MAX);
    let (data, state) = (buffer(&[0; 48]), buffer(&words));
    submit(|encoder| {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        for round in 0..14 {
            let size = wgpu::BufferSize::new(4 * (134 + round % 2));
            let resources = [
                data.as_entire_binding(),
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &state, offset: 0, size }),
            ];
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let descriptor = wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &entries,
            };
            pass.set_bind_group(0, &gpu().create_bind_group(&descriptor), &[]);
            pass.dispatch_workgroups(3, 1, 1);
        }
    });
    assert_all(&data, 5);
    assert_eq!(read(&state)[8..10], [11, 11]);
}

#[test]
fn expand_prints_valid_wgsl_for_every_kernel_of_the_cases_with_no_adapter() {
    let files = project("tests/cases").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let kernels: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "wgsl")).collect();
    assert!(kernels.len() > 10);
    for path in kernels {
        for handoff in ["next-dispatch", "same-dispatch"] {
            let mut command = coresync(["expand", "--handoff", handoff]);
            let printed =
                finish(command.arg(path.with_extension("sync")).env("WGPU_ADAPTER_NAME", "none")).expect(0, &[]).stdout;
            let module = naga::front::wgsl::parse_str(&printed)
                .unwrap_or_else(|error| panic!("{path:?}: {}", error.emit_to_string(&printed)));
            naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all())
                .validate(&module)
                .unwrap();
        }
    }
}

#[test]
fn expand_names_what_wgsl_has_no_name_for() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<atomic<u32>>;
        fn kept(x: f32) -> f32 { var parts = frexp(x); parts.exp += 1; return parts.fract; }
        @compute @workgroup_size(4) fn step1(@builtin(local_invocation_index) lane: u32) {
            var swap = atomicCompareExchangeWeak(&data[0], 0u, 1u);
            let parts = modf(f32(lane) / 3.0);
            var constant = modf(1.5f);
            if lane == 3u { return; }
            let sum = atomicLoad(&data[1]) + met();
            atomicStore(&data[lane], sum + swap.old_value + u32(kept(parts.fract + constant.whole)));
        }
        fn met() -> u32 { core_barrier(); return 1u; }";
    for handoff in [Handoff::NextDispatch, Handoff::SameDispatch] {
        let expanded = coresync::expand("k.wgsl", source, &KernelOptions::new().handoff(handoff)).unwrap();
        let module = naga::front::wgsl::parse_str(&expanded).unwrap();
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all()).validate(&module).unwrap();
        let entry = format!("To launch `{}`", module.entry_points[0].name);
        assert_says(&expanded, &[&entry, "value_in_line_8: 16 bytes", "lane_has_returned: 16 bytes"]);
    }
}

#[test]
fn expand_takes_a_shaders_options_and_keeps_its_refusals_off_standard_output() {
    let scratch = Scratch::new();
    let file = scratch.file("k.wgsl", wgsl("override N: u32;", "data[0] = N; notify_wait(1, 0);"));
    finish(&mut coresync(["expand", &file, "--set", "N=12345", "--notifies", "2", "--entry", "main"]))
        .expect(0, &["12345u", "general form"]);
    let threads = scratch.file("t.sync", "thread t");
    let refusals =
        [(vec![&*file], "has no default"), (vec![&file, "--set", "N=1,2"], "one value"), (vec![&threads], "no kernel")];
    for (arguments, says) in refusals {
        let output = coresync(["expand"]).args(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert_says(&String::from_utf8_lossy(&output.stderr), &[says]);
    }
}
