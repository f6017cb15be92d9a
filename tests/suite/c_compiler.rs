//! Builds C programs against the shared library, and runs them.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Finished, Scratch, finish, project};

pub const C99: [&str; 3] = ["cc", "-std=c99", "-xc"];
pub const CXX: [&str; 3] = ["c++", "-std=c++11", "-xc++"];

/// Cargo builds the library beside the test's own binary.
pub fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

/// `headers` is the folder of `coresync.h`.
pub fn compile_and_run(language: [&str; 3], headers: &str, source: &str, arguments: &[&str]) -> Finished {
    let scratch = Scratch::new();
    finish(compile(&scratch, language, headers, source).args(arguments))
}

/// The command that runs the program, for as long as `scratch` lasts.
pub fn compile(scratch: &Scratch, language: [&str; 3], headers: &str, source: &str) -> Command {
    let mut compiler = Command::new(language[0]);
    compiler.args(&language[1..]).args(["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", "-pthread"]);
    compiler.arg("-I").arg(project(headers)).arg(project(source)).args(["-o", &scratch.path("program")]);
    finish(compiler.arg("-L").arg(library_folder()).arg("-lcoresync")).expect(0, &[]);
    let mut program = Command::new(scratch.path("program"));
    program.env("LD_LIBRARY_PATH", library_folder()).env_remove("RUST_LOG");
    program
}
