//! Every function and field, with its exact type. A change does not compile.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use coresync::formats::msccl::{Call, Placement, Schedule};
use coresync::formats::{npy, sync, write_whole};
use coresync::hcomm::{Communicator, Stream, Thread};
use coresync::nki::{Core, Tensor, Trace};
use coresync::{
    Adapter, Barrier, BoundKernel, Buffer, Checked, CoreEngine, Device, Element, ElementType, Error, Finding,
    FindingKind, Handoff, Kernel, KernelOptions, Label, Launch, LaunchProgress, Operations, Operator, Options, Outcome,
    Prepared, Profile, Program, ProgramBuilder, Report, Result, Severity, Slice, Stats, ThreadEngine, ThreadId,
    ThreadState, ThreadStatus, Trial, check, selftest,
};

fn programs<'a, T: Element, S: Into<Slice<T>>, B: Into<Barrier>>() {
    let _: fn() -> ProgramBuilder = Program::builder;
    let _: fn(&Program, &str) -> Result<Buffer<T>> = Program::buffer::<T>;
    let _: fn(&Program, &str) -> Result<ElementType> = Program::element_type;
    let _: fn(&Program) -> usize = Program::thread_count;
    let _: fn(&Program) -> u64 = Program::operation_count;
    let _: fn(&Program) -> bool = Program::is_kernel;

    let _: fn(Profile) -> ProgramBuilder = ProgramBuilder::new;
    let _: fn(&mut ProgramBuilder, &str, u32) -> ThreadId = ProgramBuilder::thread;
    let _: fn(&mut ProgramBuilder, ThreadEngine, &str, u32) -> ThreadId = ProgramBuilder::thread_on;
    let _: fn(&mut ProgramBuilder, &str, usize) -> Buffer<T> = ProgramBuilder::buffer::<T>;
    let _: fn(&mut ProgramBuilder, &str, &[T]) -> Buffer<T> = ProgramBuilder::buffer_with::<T>;
    let _: fn(&mut ProgramBuilder, ThreadId, &str, usize) -> Buffer<T> = ProgramBuilder::private_buffer::<T>;
    let _: fn(&mut ProgramBuilder, Buffer<T>, &[T]) = ProgramBuilder::initialise::<T>;
    let _: fn(&mut ProgramBuilder, S, &[T]) = ProgramBuilder::expect::<T>;
    let _: fn(&mut ProgramBuilder, ThreadId) -> Operations<'_> = ProgramBuilder::on;
    let _: fn(ProgramBuilder) -> Result<Program> = ProgramBuilder::build;

    type On<'r, 'a> = &'r mut Operations<'a>;
    let _: for<'r> fn(On<'r, 'a>, S, T) -> On<'r, 'a> = Operations::fill::<T>;
    let _: for<'r> fn(On<'r, 'a>, S, Buffer<T>) -> On<'r, 'a> = Operations::copy::<T>;
    let _: for<'r> fn(On<'r, 'a>, Operator, Buffer<T>, S) -> On<'r, 'a> = Operations::reduce::<T>;
    let _: for<'r> fn(On<'r, 'a>, ThreadId, u32) -> On<'r, 'a> = Operations::record;
    let _: for<'r> fn(On<'r, 'a>, u32, u32) -> On<'r, 'a> = Operations::wait;
    let _: for<'r> fn(On<'r, 'a>, B) -> On<'r, 'a> = Operations::barrier;
    let _: for<'r> fn(On<'r, 'a>, u32) -> On<'r, 'a> = Operations::delay;
}

fn handles<T: Element, R: std::ops::RangeBounds<usize>, I: IntoIterator<Item = ThreadId>, N: Into<String>>() {
    let _: ElementType = T::TYPE;
    let _: fn(ElementType) -> usize = ElementType::size;
    let _: fn(ThreadId) -> usize = ThreadId::index;
    let _: fn(Buffer<T>) -> usize = Buffer::count;
    let _: fn(Buffer<T>, R) -> Slice<T> = Buffer::slice;
    let _: fn(Buffer<T>, usize) -> Slice<T> = Buffer::at;
    let _: fn(Buffer<T>) -> Barrier = Barrier::new::<T>;
    let _: fn(Barrier, I) -> Barrier = Barrier::cores;
    let _: fn(Barrier, CoreEngine) -> Barrier = Barrier::engine;
    let _: fn(Barrier, N) -> Barrier = Barrier::name;
}

fn devices<'a, T: Element, S: Into<Slice<T>>>(device: &Device) {
    let _: fn() -> Result<Vec<Adapter>> = Adapter::list;
    let _: fn(&Adapter) -> &wgpu::AdapterInfo = Adapter::info;
    let _: fn(&Adapter) -> bool = Adapter::is_software;
    let _: fn(&Adapter) -> u64 = Adapter::memory_limit;
    let _: fn(&Adapter) -> &'static [Handoff] = Adapter::handoffs;

    let _: fn() -> Result<Device> = Device::open;
    let _: fn(coresync::wgpu::Device, coresync::wgpu::Queue) -> Device = Device::from_wgpu;
    let _: fn(&Device) -> &Adapter = Device::adapter;
    let _: fn(&Device) -> &wgpu::Device = Device::wgpu_device;
    let _: fn(&Device) -> &wgpu::Queue = Device::wgpu_queue;
    let _: fn(&Device, &Program) -> Result<Prepared> = Device::prepare;
    let _: fn(&Device, &Program, Options) -> Result<Prepared> = Device::prepare_with;
    let _: fn(&Device, &Program) -> Result<Outcome> = Device::run;

    let _: fn() -> Options = Options::new;
    let _: fn(Options, Handoff) -> Options = Options::handoff;
    let _: fn(Options, u32) -> Options = Options::workgroups;

    let _: fn() -> Launch<'a> = Launch::new;
    let _: fn(Launch<'a>, u64) -> Launch<'a> = Launch::seed;
    let _: fn(Launch<'a>, Duration) -> Launch<'a> = Launch::deadline;
    let _: fn(Launch<'a>, &'a AtomicBool) -> Launch<'a> = Launch::stop_on;
    let _: fn(Launch<'a>, &'a dyn Fn(LaunchProgress)) -> Launch<'a> = Launch::on_progress;
    let _: fn(Launch<'a>) -> Launch<'a> = Launch::keep_data;

    let _: fn(&Prepared) -> &Program = Prepared::program;
    let _: fn(&mut Prepared, Buffer<T>, &[T]) -> Result<()> = Prepared::set_input::<T>;
    let _: fn(&mut Prepared) -> Result<Outcome> = Prepared::launch;
    let _: fn(&mut Prepared, Launch<'_>) -> Result<Outcome> = Prepared::launch_with;
    let _: fn(&mut Prepared) -> Result<()> = Prepared::reset;
    let _: fn(&mut Prepared, S) -> Result<Vec<T>> = Prepared::read::<T>;

    let _: Box<dyn Iterator<Item = Trial> + Send + Sync + Unpin + '_> = Box::new(selftest(device));
}

fn kernels<N: Into<String>>() {
    let _: fn() -> KernelOptions = KernelOptions::new;
    let _: fn(KernelOptions, u32) -> KernelOptions = KernelOptions::notifies;
    let _: fn(KernelOptions, Handoff) -> KernelOptions = KernelOptions::handoff;
    let _: fn(KernelOptions, N) -> KernelOptions = KernelOptions::entry_point;
    let _: fn(KernelOptions, N, f64) -> KernelOptions = KernelOptions::constant;
    let _: fn(&Device, &str, &str, &KernelOptions) -> Result<Kernel> = Kernel::compile;
    let _: fn(&Kernel, u32, &[(u32, u32, wgpu::BindingResource<'_>)]) -> Result<BoundKernel> = Kernel::bind;
    let _: fn(&mut BoundKernel) -> Result<Outcome> = BoundKernel::launch;
    let _: fn(&mut BoundKernel, Launch<'_>) -> Result<Outcome> = BoundKernel::launch_with;
}

fn reports<N: Into<String>>() {
    let _: fn(&Program) -> Checked = check;
    let _: fn(&Checked) -> bool = Checked::is_ok;
    let _: fn(&Checked) -> Result<String> = Checked::timeline;
    let _: fn(&Outcome) -> bool = Outcome::is_ok;
    let _: fn(&ThreadStatus) -> Option<u32> = ThreadStatus::line;

    let _: fn(&Report) -> &[Finding] = Report::findings;
    let _: fn(&Report) -> bool = Report::is_ok;
    let _: fn(&Report, FindingKind) -> bool = Report::has;
    let _: fn(&Report, bool) -> String = Report::render;
    let _: fn(Report) -> std::vec::IntoIter<Finding> = Report::into_iter;

    let _: fn(&Finding) -> FindingKind = Finding::kind;
    let _: fn(&Finding) -> Severity = Finding::severity;
    let _: fn(&Finding) -> &str = Finding::message;
    let _: fn(&Finding) -> &[Label] = Finding::labels;
    let _: fn(&Finding) -> Vec<u32> = Finding::lines;
    let _: fn(&Finding) -> &[String] = Finding::notes;
    let _: fn(&Finding) -> Option<&str> = Finding::help;

    let _: fn(&Label) -> &str = Label::file;
    let _: fn(&Label) -> u32 = Label::line;
    let _: fn(&Label) -> &str = Label::text;

    let _: fn(N) -> Error = Error::invalid;
    let _: fn(Error) -> Report = Error::into_report;
    let _: Result<u8> = std::result::Result::<u8, Error>::Ok(0);
    let _: Result<u8, String> = std::result::Result::<u8, String>::Ok(0);
}

fn fields(checked: Checked, outcome: Outcome, thread: ThreadStatus, progress: LaunchProgress, trial: Trial) {
    let _: (Report, bool) = (checked.report, checked.explored);
    let _: (Report, Vec<ThreadStatus>, Stats) = (outcome.report, outcome.threads, outcome.stats);
    let _: (String, ThreadState, u64) = (thread.name, thread.state, thread.position);
    let _: (u64, usize) = (progress.operations, progress.finished);
    let Stats { handoff, workgroups, dispatches, operations, device_clock_ms, run_time, .. } = outcome.stats;
    let _: (Handoff, u32, u64, u64, u64, Duration) =
        (handoff, workgroups, dispatches, operations, device_clock_ms, run_time);
    let Trial { name, handoff, launches, duration, failure, .. } = trial;
    let _: (&'static str, Handoff, u32, Duration, Option<String>) = (name, handoff, launches, duration, failure);
}

fn errors(finding: Box<Finding>, report: Report, path: fn() -> PathBuf, source: fn() -> std::io::Error) -> [Error; 12] {
    [
        Error::Invalid(finding),
        Error::Read { path: path(), source: source() },
        Error::Write { path: path(), source: source() },
        Error::NoAdapter(String::new()),
        Error::Unsupported(String::new()),
        Error::TooLarge { what: String::new(), needed: 2u64, limit: 1u64 },
        Error::OutOfMemory(String::new()),
        Error::DeviceLost(String::new()),
        Error::CutShort(String::new()),
        Error::Backend(String::new()),
        Error::Stream(report),
        Error::StillRunning { limit: Duration::ZERO, diagnosis: String::new() },
    ]
}

fn formats<P: AsRef<std::path::Path>>() {
    let _: fn(P, &[u8]) -> Result<()> = write_whole;
    let _: fn(&mut Prepared, &str, P) -> Result<()> = npy::read_input;
    let _: fn(&mut Prepared, &str, P) -> Result<()> = npy::write_output;
    let _: fn(P, &[(&str, i64)]) -> Result<Program> = sync::load;
    let _: fn(&str, &str, &[(&str, i64)]) -> Result<Program> = sync::parse;

    let _: fn() -> Call = Call::new;
    let _: fn(Call, u64) -> Call = Call::size;
    let _: fn(Call, ElementType) -> Call = Call::element_type;
    let _: fn(Call, Operator) -> Call = Call::operator;
    let _: fn(Call, Placement) -> Call = Call::placement;

    let _: fn(P) -> Result<Schedule> = Schedule::load;
    let _: fn(&str, &str) -> Result<Schedule> = Schedule::parse;
    let _: fn(&Schedule, Call) -> Result<Program> = Schedule::lower;
    let _: fn(&Schedule, Call) -> Result<String> = Schedule::describe;
    let _: fn(&Schedule, Call) -> Result<Checked> = Schedule::check;
    let _: fn(&Schedule, Call) -> Result<String> = Schedule::describe_check;
}

fn streams<T: Element, S: Into<Slice<T>>, B: Into<Barrier>>() {
    let _: fn(&Device, Profile) -> Result<Communicator> = Communicator::new;
    let _: fn(&Device, Profile, Options) -> Result<Communicator> = Communicator::with_options;
    let _: fn(&Communicator, ThreadEngine, u32) -> Result<Thread> = Communicator::acquire;
    let _: fn(&Communicator, ThreadEngine, &Stream, u32) -> Result<Thread> = Communicator::acquire_with_stream;
    let _: fn(&Communicator, &str, usize) -> Result<Buffer<T>> = Communicator::buffer::<T>;
    let _: fn(&Communicator, S, &[T]) -> Result<()> = Communicator::write::<T>;
    let _: fn(&Communicator, S) -> Result<Vec<T>> = Communicator::read::<T>;
    let _: fn(&Communicator) -> Result<()> = Communicator::keep_history;
    let _: fn(&Communicator) -> Result<Checked> = Communicator::check;
    let _: fn(Communicator) -> Result<()> = Communicator::destroy;

    let _: fn() -> Stream = Stream::new;
    let _: fn(&Stream) -> Result<()> = Stream::synchronize;
    let _: fn(Stream) -> Result<()> = Stream::destroy;

    let _: fn(&Thread) -> ThreadId = Thread::id;
    let _: fn(&Thread, &Thread, u32) -> Result<()> = Thread::record;
    let _: fn(&Thread, u32, u32) -> Result<()> = Thread::wait;
    let _: fn(&Thread, S, T) -> Result<()> = Thread::fill::<T>;
    let _: fn(&Thread, S, Buffer<T>) -> Result<()> = Thread::copy::<T>;
    let _: fn(&Thread, Operator, Buffer<T>, S) -> Result<()> = Thread::reduce::<T>;
    let _: fn(&Thread, B) -> Result<()> = Thread::barrier;
    let _: fn(&Thread, u32) -> Result<()> = Thread::delay;
    let _: fn(&Thread) -> Result<()> = Thread::synchronize;
    let _: fn(&Thread, Duration) -> Result<()> = Thread::synchronize_within;
}

fn nki<'a, T: Element, K: FnMut(&mut Core<'_>)>() {
    let _: fn(Profile) -> Trace = Trace::new;
    let _: fn(&mut Trace, &str, [usize; 2]) -> Tensor<T> = Trace::shared_hbm::<T>;
    let _: fn(&mut Trace, &str, [usize; 2], &[T]) -> Tensor<T> = Trace::shared_hbm_with::<T>;
    let _: fn(Trace, K) -> Result<Program> = Trace::build;

    let _: fn(Tensor<T>) -> [usize; 2] = Tensor::shape;
    let _: fn(Tensor<T>) -> Buffer<T> = Tensor::buffer;
    let _: fn(Tensor<T>, Range<usize>) -> Tensor<T> = Tensor::rows;
    let _: fn(Tensor<T>, std::ops::RangeFull) -> Tensor<T> = Tensor::columns;

    let _: fn(&Core<'a>) -> usize = Core::program_id;
    let _: fn(&Core<'a>) -> usize = Core::num_programs;
    let _: fn(&mut Core<'a>, &str, [usize; 2]) -> Tensor<T> = Core::sbuf::<T>;
    let _: fn(&mut Core<'a>, Tensor<T>, T) = Core::memset::<T>;
    let _: fn(&mut Core<'a>, Tensor<T>, Tensor<T>) = Core::dma_copy::<T>;
    let _: fn(&mut Core<'a>, Operator, Tensor<T>, Tensor<T>) = Core::reduce::<T>;
    let _: fn(&mut Core<'a>, Tensor<T>, &[usize]) = Core::core_barrier::<T>;
    let _: fn(&mut Core<'a>, Tensor<T>, &[usize], CoreEngine, Option<&str>) = Core::core_barrier_with::<T>;
}
