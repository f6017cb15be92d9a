//! Faults of the device and of the machine around it, and inputs past the limits.

#[cfg(target_os = "linux")]
use std::process::{Command, Stdio};

use coresync::hcomm::Communicator;
use coresync::{Device, Error, FindingKind, Launch, Profile, Severity, ThreadEngine};

use crate::device::plain_wgpu_device;
#[cfg(target_os = "linux")]
use crate::schedules::xml;
use crate::streams::fault;
#[cfg_attr(not(target_os = "linux"), allow(unused_imports))]
use crate::support::{
    Finished, Scratch, assert_says, coresync, device, finish, kinds, launch, mappings, parse, project,
};

#[test]
fn selftest_passes_and_names_the_adapter() {
    let trials = 17 * device().adapter().handoffs().len();
    finish(&mut coresync(["selftest"]))
        .expect(0, &[&device().adapter().info().name, &format!("{trials} of {trials} trials passed")]);
}

#[test]
fn a_device_destroyed_in_mid_launch_is_an_error() {
    let program = parse("buffer x u32 100000\nthread t\nrepeat 1000\nfill x 1\nend");
    let (wgpu_device, queue) = plain_wgpu_device();
    for doomed in [Device::open().unwrap(), Device::from_wgpu(wgpu_device, queue)] {
        let communicator = Communicator::new(&doomed, Profile::Generic).unwrap();
        let [first, second] = [(); 2].map(|()| communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap());
        first.wait(0, 0).and(second.wait(0, 0)).unwrap();
        let mut prepared = doomed.prepare(&program).unwrap();
        let destroy = |_| doomed.wgpu_device().destroy();
        let errors = [
            prepared.launch_with(Launch::new().on_progress(&destroy)).unwrap_err(),
            prepared.read(program.buffer::<u32>("x").unwrap()).unwrap_err(),
            doomed.run(&program).unwrap_err(),
            first.synchronize().unwrap_err(),
        ];
        errors.iter().for_each(|error| assert!(matches!(error, Error::DeviceLost(_)), "{error:?}"));
        // The loss has failed the other threads too.
        assert_says(fault(second.synchronize(), FindingKind::Device).message(), &["the device was lost"]);
    }
}

#[test]
fn host_threads_share_a_device_with_programs_that_fail() {
    let right = parse(&std::fs::read_to_string(project("examples/ring-all-reduce.sync")).unwrap());
    let hung = parse("thread a notifies 1\nwait 0");
    std::thread::scope(|scope| {
        for options in mappings(&[1, 2, 8]) {
            let (right, hung) = (&right, &hung);
            scope.spawn(move || {
                for _ in 0..20 {
                    assert_eq!(kinds(&launch(hung, options).report, Severity::Error), ["deadlock"].into());
                    assert!(launch(right, options).is_ok());
                }
            });
        }
    });
}

/// Runs with a cap on the address space. The one on CPU time only ends a run that would never stop.
#[cfg(target_os = "linux")]
pub fn capped(kibibytes: u32, arguments: &[&str]) -> Finished {
    let script = format!("ulimit -v {kibibytes}; ulimit -t 20; exec \"$0\" \"$@\"");
    finish(
        Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_coresync")])
            .args(arguments)
            .env("MALLOC_ARENA_MAX", "1"),
    )
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_allocation_is_an_error() {
    let scratch = Scratch::new();
    scratch.file("k.wgsl", "@compute @workgroup_size(1) fn main() {}");
    let small = scratch.file("small.sync", "kernel k.wgsl cores 1");
    let huge = scratch.file("huge.sync", "for i in 0..40\nbuffer b{i} u32 30000000\nend\nkernel k.wgsl cores 1");
    let [small, huge] = [small, huge].map(|file| capped(4 << 20, &["run", "--json", &file]));
    let findings = huge.expect(3, &[]).json()["findings"].clone();
    assert_eq!(findings[0]["kind"], "device");
    if small.status == 0 || device().adapter().is_software() {
        let is_tried = device().adapter().total_limit().is_none_or(|limit| limit >= 40 * 120_000_000);
        assert_says(
            findings[0]["message"].as_str().unwrap(),
            &[if is_tried { "out of memory" } else { "holds at most" }],
        );
    } else {
        // A GPU's driver may not even start under the cap. Then the size makes no difference.
        assert_eq!(findings, small.json()["findings"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn input_past_a_limit_is_refused_by_name() {
    let custom = |chunks: u64| format!("coll='custom' nchunksperloop='{chunks}' inplace='1'");
    let doubling: String = (1..40).map(|level| format!("fn f{level}() {{ f{0}(); f{0}(); }}\n", level - 1)).collect();
    let scratch = Scratch::new();
    scratch.file(
        "doubling.wgsl",
        format!("fn f0() {{ core_barrier(); }}\n{doubling}@compute @workgroup_size(1) fn main() {{ f39(); }}"),
    );
    let inputs = [
        ("a.sync", "thread t\nrepeat 4000000000\ndelay 1\nend".to_owned(), "7000000 operations"),
        ("a.sync", "thread t\nfor a in 0..99999\nfor b in 0..{a}\ndelay 1\nend\nend".to_owned(), "7000000 operations"),
        ("a.sync", "for a in 0..4000000000\nrepeat 0\nend\nend".to_owned(), "10000000 statements"),
        ("a.sync", format!("buffer x u8 9999\nrepeat 9000000\nexpect x = {}\nend", "1 ".repeat(9999)), "1 GiB of text"),
        ("a.sync", "for t in 0..2000000\nthread t{t}\nend".to_owned(), "1048576 threads"),
        ("a.sync", "thread t notifies 4000000000".to_owned(), "65536 for one thread"),
        ("a.sync", "for t in 0..999\nthread t{t} notifies 65536\nend".to_owned(), "16777216 notifies"),
        ("a.sync", "buffer x u8 5000000000".to_owned(), "limit of 4294967295"),
        ("a.sync", "repeat 1\n".repeat(100_000), "nesting limit of 64"),
        ("a.sync", format!("repeat {{{}1}}\nend", "(".repeat(100_000)), "nesting limit of 64"),
        ("a.sync", format!("thread {}", "n".repeat(999)), "256 bytes"),
        ("a.sync", "kernel doubling.wgsl cores 1024 1025".to_owned(), "limit of 1048576"),
        ("a.sync", "kernel doubling.wgsl cores 1".to_owned(), "200000 statements"),
        ("a.xml", format!("<algo ngpus='1' nchunksperloop='1'>{}", "<a>".repeat(100_000)), "nesting limit of 64"),
        ("a.xml", "<!DOCTYPE algo [<!ENTITY a 'aa'><!ENTITY b '&a;&a;'>]><algo name='&b;'/>".to_owned(), "entities"),
        ("a.xml", "<algo ngpus='4000000000'/>".to_owned(), "limit of 16384"),
        ("a.xml", xml(&custom(4_000_000_000), &["gpu", "tb -1 -1"]), "33554432 chunks"),
        ("a.xml", xml(&custom(1), &["gpu", "tb 0 0", "s i0 i0 cnt='4000000000'"]), "7000000 operations"),
    ];
    for (name, text, says) in inputs {
        capped(1 << 20, &["check", &scratch.file(name, text)]).expect(2, &[says]);
    }
    capped(1 << 20, &["check", "/dev/zero"]).expect(2, &["256 MiB for a file"]);
}

#[cfg(target_os = "linux")]
#[test]
fn lost_output_is_no_panic() {
    let file = project("examples/mailbox-race.sync");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let into = |stdout: Stdio| finish(coresync(["check"]).args([&file, &file]).stdout(stdout));
    assert_eq!(into(closed.into()).expect(1, &[]).stderr, "");
    into(std::fs::File::create("/dev/full").unwrap().into()).expect(2, &["cannot write to standard output"]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_to_standard_output_is_added_to_the_log_behind_it() {
    let log = Scratch::new();
    let stdout = std::fs::File::options().append(true).open(log.file("log", "earlier\n")).unwrap();
    finish(coresync(["check", "--timeline", "/dev/stdout"]).arg(project("examples/mailbox-race.sync")).stdout(stdout))
        .expect(1, &[]);
    let text = std::fs::read_to_string(log.path("log")).unwrap();
    assert!(text.starts_with("earlier\n<svg") && text.contains("</svg>\nerror[race]"), "{text}");
}

#[test]
fn an_unwritable_output_is_an_error_beside_the_findings() {
    let (scratch, file) = (Scratch::new(), project("examples/mailbox-race.sync"));
    for path in [scratch.path("missing/out"), scratch.path("")] {
        finish(coresync(["check", "--timeline", &path]).arg(&file)).expect(2, &["cannot write", "error[race]"]);
        finish(coresync(["run", "--output", &format!("result={path}")]).arg(&file)).expect(2, &["cannot write"]);
    }
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}
