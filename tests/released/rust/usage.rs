//! The library at work.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use coresync::formats::msccl::{Call, Placement, Schedule};
use coresync::formats::{npy, sync, write_whole};
use coresync::hcomm::{Communicator, Stream};
use coresync::{
    Adapter, Barrier, CoreEngine, Device, ElementType, Error, FindingKind, Handoff, Kernel, KernelOptions, Launch,
    LaunchProgress, Operator, Options, Profile, Program, ProgramBuilder, Report, Result, Severity, ThreadEngine,
    ThreadState, bf16, check, f16, nki, selftest, wgpu,
};

use super::stored;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_program_is_built_checked_and_launched() -> Result<()> {
    let mut builder = ProgramBuilder::new(Profile::Generic);
    let sender = builder.thread_on(ThreadEngine::CpuTs, "sender", 0);
    let receiver = builder.thread("receiver", 1);
    let input = builder.buffer_with("input", &[1, 2, 3]);
    let total = builder.buffer::<i32>("total", 3);
    let own = builder.private_buffer::<i32>(receiver, "own", 3);
    builder.initialise(total, &[10, 20, 30]);
    let meet = Barrier::new(total).cores([sender, receiver]).engine(CoreEngine::Dma).name("meet");
    builder.on(sender).delay(5).fill(input.at(0), 7).record(receiver, 0).barrier(meet.clone());
    builder.on(receiver).wait(0, 10).copy(own, input).reduce(Operator::Sum, total, own).barrier(meet);
    builder.expect(own.slice(..1), &[7]);
    let program = builder.build()?;
    assert_eq!((sender.index(), receiver.index(), total.count()), (0, 1, 3));
    assert_eq!((program.thread_count(), program.operation_count(), program.is_kernel()), (2, 8, false));
    assert_eq!(program.element_type("total")?, ElementType::I32);

    let checked = check(&program);
    assert!(checked.is_ok() && checked.explored && checked.timeline()?.contains("<svg"));

    let options = Options::new().workgroups(2).handoff(Handoff::NextDispatch);
    let mut prepared = Device::open()?.prepare_with(&program, options)?;
    let outcome = prepared.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);
    let stats = outcome.stats;
    assert_eq!((stats.handoff, stats.workgroups), (Handoff::NextDispatch, 2));
    assert_eq!((stats.operations, stats.device_clock_ms), (8, 5));
    assert_eq!(prepared.read(prepared.program().buffer::<i32>("total")?)?, [17, 22, 33]);

    let (stop, last) = (AtomicBool::new(false), Cell::new(None));
    let note = |progress: LaunchProgress| last.set(Some((progress.operations, progress.finished)));
    prepared.set_input(input, &[0, 100, 200])?;
    assert!(
        prepared
            .launch_with(Launch::new().seed(1).deadline(HOUR).stop_on(&stop).on_progress(&note).keep_data())?
            .is_ok()
    );
    assert!(matches!(last.get(), Some((1..=8, 2))), "{last:?}");
    assert_eq!(prepared.read(total.slice(1..))?, [122, 233]);
    prepared.reset()?;
    assert_eq!(prepared.read(total)?, [10, 20, 30]);
    Ok(())
}

#[test]
fn a_hang_is_a_finding() -> Result<()> {
    let program = sync::parse("hang.sync", "const I = 5\nthread a notifies 1\nwait {I}", &[("I", 0)])?;
    let outcome = Device::open()?.run(&program)?;
    assert!(!outcome.is_ok() && !outcome.report.is_ok() && outcome.report.has(FindingKind::Deadlock));
    let thread = &outcome.threads[0];
    assert_eq!((&*thread.name, thread.state, thread.position, thread.line()), ("a", ThreadState::Waiting, 0, Some(3)));

    let finding = outcome.report.findings()[0].clone();
    assert_eq!(
        (finding.kind(), finding.severity(), finding.lines()),
        (FindingKind::Deadlock, Severity::Error, vec![3])
    );
    let label = &finding.labels()[0];
    assert_eq!((label.file(), label.line()), ("hang.sync", 3));
    let json = serde_json::to_value(&finding).unwrap();
    assert_eq!(json["message"], finding.message());
    assert_eq!(json["notes"], serde_json::json!(finding.notes()));
    assert_eq!(json["help"].as_str(), finding.help());
    assert_eq!(json["labels"][0]["text"], label.text());

    let report: Report = outcome.report.into_iter().collect();
    assert!(report.render(true).contains('\x1b') && !report.render(false).contains('\x1b'));
    assert!(report.to_string().contains(finding.message()));
    assert!(matches!(Error::from(finding), Error::Invalid(_)));
    assert!(Report::default().findings().is_empty());
    Ok(())
}

#[test]
fn mistakes_are_errors() {
    let mut builder = Program::builder();
    let thread = builder.thread("t", 1);
    builder.on(thread).wait(1, 0);
    assert!(matches!(builder.build(), Err(Error::Invalid(finding)) if finding.kind() == FindingKind::Invalid));
    assert_eq!(Error::invalid("mine").into_report().findings()[0].message(), "mine");

    let missing = stored("missing/file");
    let error = sync::load(&missing, &[]).unwrap_err();
    assert!(std::error::Error::source(&error).is_some());
    assert!(matches!(error, Error::Read { path, .. } if path.as_os_str() == &*missing));
    assert!(matches!(write_whole(&missing, b""), Err(Error::Write { .. })));
}

#[test]
fn arrays_go_in_and_out() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (text, array) = (folder.path().join("a.sync"), folder.path().join("a.npy"));
    write_whole(&text, b"buffer x f16 4\nbuffer y bf16 4\nthread t\nreduce prod x x")?;
    let program = sync::load(&text, &[])?;
    let mut prepared = Device::open()?.prepare(&program)?;
    npy::read_input(&mut prepared, "x", stored("arrays/f16.npy"))?;
    npy::read_input(&mut prepared, "y", stored("arrays/bf16.npy"))?;
    assert!(prepared.launch()?.is_ok());
    npy::write_output(&mut prepared, "x", &array)?;
    npy::read_input(&mut prepared, "x", &array)?;
    assert!(prepared.launch()?.is_ok());
    assert_eq!(prepared.read(program.buffer::<f16>("x")?)?, [1.0, 16.0, 81.0, 256.0].map(f16::from_f32));
    assert_eq!(prepared.read(program.buffer::<bf16>("y")?)?, [1.0, 2.0, 3.0, 4.0].map(bf16::from_f32));
    Ok(())
}

#[test]
fn a_schedule_is_proved_and_run() -> Result<()> {
    let path = stored("schedules/all-reduce.xml");
    let call =
        Call::new().size(96).element_type(ElementType::I32).operator(Operator::Max).placement(Placement::OutOfPlace);
    let device = Device::open()?;
    for schedule in [Schedule::load(&path)?, Schedule::parse("ring.xml", &std::fs::read_to_string(&path).unwrap())?] {
        assert!(schedule.check(call)?.is_ok());
        assert!(!schedule.describe(call)?.is_empty() && !schedule.describe_check(call)?.is_empty());
        let program = schedule.lower(call)?;
        let mut prepared = device.prepare(&program)?;
        assert!(prepared.launch()?.is_ok());
        let mut read = |name| prepared.read(program.buffer::<i32>(name)?);
        let inputs = [read("rank0.input")?, read("rank1.input")?, read("rank2.input")?];
        let largest: Vec<_> = (0..24).map(|at| inputs[0][at].max(inputs[1][at]).max(inputs[2][at])).collect();
        assert_eq!(read("rank1.output")?, largest);
    }
    Ok(())
}

#[test]
fn streams_pass_a_message() -> Result<()> {
    let device = Device::open()?;
    let communicator = Communicator::with_options(&device, Profile::Generic, Options::new())?;
    communicator.keep_history()?;
    let stream = Stream::new();
    let sender = communicator.acquire(ThreadEngine::AicpuTs, 0)?;
    let receiver = communicator.acquire_with_stream(ThreadEngine::CpuTs, &stream, 1)?;
    let data = communicator.buffer::<u32>("data", 3)?;
    communicator.write(data, &[1, 2, 3])?;
    receiver.wait(0, 0)?;
    assert!(matches!(receiver.synchronize_within(Duration::from_millis(1)), Err(Error::StillRunning { .. })));
    sender.delay(1)?;
    sender.fill(data.at(0), 5)?;
    sender.record(&receiver, 0)?;
    receiver.copy(data.at(1), data.at(0))?;
    receiver.reduce(Operator::Prod, data.at(2), data.at(1))?;
    sender.barrier(data)?;
    receiver.barrier(Barrier::new(data).cores([sender.id(), receiver.id()]))?;
    stream.synchronize()?;
    sender.synchronize()?;
    assert_eq!(communicator.read(data)?, [5, 5, 15]);
    assert!(communicator.check()?.is_ok());
    stream.destroy()?;
    communicator.destroy()?;

    let communicator = Communicator::new(&device, Profile::AtlasA3)?;
    let alone = communicator.acquire(ThreadEngine::AicpuTs, 1)?;
    alone.wait(0, 1)?;
    assert!(matches!(alone.synchronize(), Err(Error::Stream(report)) if report.has(FindingKind::Timeout)));
    Ok(())
}

#[test]
fn two_cores_swap_rows() -> Result<()> {
    let mut trace = nki::Trace::new(Profile::NeuronCoreV3 { lnc: 2 });
    let input = trace.shared_hbm_with("input", [2, 2], &[1.0f32, 2.0, 3.0, 4.0]);
    let output = trace.shared_hbm::<f32>("output", [2, 2]);
    let program = trace.build(|core| {
        let (own, other) = (core.program_id(), core.num_programs() - 1 - core.program_id());
        let tile = core.sbuf::<f32>("tile", input.rows(own..=own).shape());
        core.memset(tile, 10.0);
        core.reduce(Operator::Prod, input.rows(own..=own), tile);
        core.core_barrier(input, &[0, 1]);
        core.dma_copy(output.rows(own..=own).columns(1..), input.rows(other..=other).columns(..1));
        core.core_barrier_with(output, &[0, 1], CoreEngine::Gpsimd, Some("done"));
    })?;
    assert!(check(&program).is_ok());
    let mut prepared = Device::open()?.prepare(&program)?;
    assert!(prepared.launch()?.is_ok());
    assert_eq!(prepared.read(output.buffer())?, [0.0, 30.0, 0.0, 10.0]);
    Ok(())
}

#[test]
fn a_kernel_runs_on_the_applications_device() -> Result<(), Box<dyn std::error::Error>> {
    use wgpu::BufferUsages;
    use wgpu::util::{BufferInitDescriptor, DeviceExt};

    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor::default()))?;
    let device = Device::from_wgpu(gpu.clone(), queue);
    let buffer = |words: [u32; 4], usage| {
        gpu.create_buffer_init(&BufferInitDescriptor { label: None, contents: bytemuck::cast_slice(&words), usage })
    };
    let cells = buffer([0; 4], BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let first = buffer([5; 4], BufferUsages::UNIFORM);
    let readback = buffer([0; 4], BufferUsages::MAP_READ | BufferUsages::COPY_DST);

    let options = KernelOptions::new().notifies(1).handoff(Handoff::Auto).entry_point("main").constant("STEP", 2.0);
    let kernel = Kernel::compile(&device, "k.wgsl", include_str!("../files/kernels/pass on.wgsl"), &options)?;
    let mut bound = kernel.bind(4, &[(0, 0, cells.as_entire_binding()), (1, 3, first.as_entire_binding())])?;
    assert!(bound.launch()?.is_ok() && bound.launch_with(Launch::new().seed(2))?.is_ok());

    let mut encoder = device.wgpu_device().create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&cells, 0, &readback, 0, readback.size());
    encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., |_| {});
    device.wgpu_queue().submit([encoder.finish()]);
    gpu.poll(wgpu::PollType::wait_indefinitely())?;
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, u32>(&readback.get_mapped_range(..)?), [11, 9, 7, 5]);
    Ok(())
}

#[test]
fn the_adapter_is_listed_and_passes_a_trial() -> Result<()> {
    let device = Device::open()?;
    let adapter = device.adapter();
    assert!(Adapter::list()?.iter().any(|listed| listed.info().name == adapter.info().name));
    assert!(adapter.to_string().contains(&adapter.info().name));
    assert!(adapter.is_software() || adapter.info().device_type != wgpu::DeviceType::Cpu);
    assert!(adapter.memory_limit() > 0 && adapter.handoffs().contains(&Handoff::NextDispatch));

    let trial = selftest(&device).next().unwrap();
    assert_eq!(trial.failure, None, "{}", trial.name);
    assert!(trial.launches > 0 && adapter.handoffs().contains(&trial.handoff));
    Ok(())
}
