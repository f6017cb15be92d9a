//! What the tests share.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use coresync::formats::sync;
use coresync::{Device, Finding, Options, Outcome, Program, Report, Severity, wgpu};
use serde_json::Value;

/// Without an adapter every test that asks for it fails.
pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::open().unwrap_or_else(|error| panic!("{error}")));
    &DEVICE
}

/// The same adapter with bindings of 64 KiB and buffers of 4 MiB, so that small programs meet those limits.
pub fn cramped_device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter = pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None)).unwrap();
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wgpu::Features::MEMORY_DECORATION_COHERENT,
            required_limits: wgpu::Limits {
                max_storage_buffer_binding_size: 64 << 10,
                max_buffer_size: 4 << 20,
                ..adapter.limits()
            },
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
        Device::from_wgpu(device, queue)
    });
    &DEVICE
}

/// Each of these numbers of workgroups, in every hand-off mode of the adapter.
pub fn mappings(workgroups: &[u32]) -> Vec<Options> {
    let handoffs = device().adapter().handoffs().iter();
    handoffs
        .flat_map(|&handoff| workgroups.iter().map(move |&most| Options::new().handoff(handoff).workgroups(most)))
        .collect()
}

/// One row of `r32uint`.
pub fn storage_texture(width: u32) -> wgpu::Texture {
    device().wgpu_device().create_texture(&wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width, height: 1, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::R32Uint,
        usage: wgpu::TextureUsages::STORAGE_BINDING,
        view_formats: &[],
        texture_binding_view_dimension: None,
    })
}

pub fn parse(text: &str) -> Program {
    sync::parse("test.sync", text, &[]).unwrap_or_else(|error| panic!("{}\n{text}", error.into_report()))
}

pub fn launch(program: &Program, options: Options) -> Outcome {
    device()
        .prepare_with(program, options)
        .and_then(|mut prepared| prepared.launch())
        .unwrap_or_else(|error| panic!("{}", error.into_report()))
}

pub fn kinds(report: &Report, severity: Severity) -> BTreeSet<&'static str> {
    let findings = report.findings().iter().filter(|finding| finding.severity() == severity);
    findings.map(|finding| finding.kind().name()).collect()
}

#[track_caller]
pub fn only(report: &Report) -> &Finding {
    match report.findings() {
        [finding] => finding,
        _ => panic!("one finding is expected, not:\n{report}"),
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A path within the project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A folder that goes away with the test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

pub fn coresync<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_coresync"));
    command.args(arguments);
    command
}

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn from_output(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { status: output.status.code().unwrap_or_else(|| panic!("killed by a signal: {stderr}")), stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.stdout.lines().count(), 1, "{}{}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn expect(self, status: i32, says: &[&str]) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        assert_says(&format!("{}{}", self.stdout, self.stderr), says);
        self
    }
}

/// Runs a command with `input` on a pipe to its standard input.
#[track_caller]
pub fn finish_with(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that is refused may end before it reads.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    Finished::from_output(child.wait_with_output().unwrap())
}

#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    Finished::from_output(command.output().unwrap())
}
