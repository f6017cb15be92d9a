//! The command line: arguments and printing only.

mod adapters;
mod arguments;
mod check;
mod destination;
mod differences;
mod expand;
mod input;
mod output;
mod run;
mod sweep;

use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use clap::Parser;

use crate::arguments::{Arguments, Command};
use crate::output::Printer;

fn main() -> ExitCode {
    quieten_wayland();
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("coresync=warn")).init();
    // wgpu reports a lost device by panicking. The library turns that into an error, so only a panic that
    // comes all the way here is worth showing.
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    std::panic::set_hook(Box::new(|panic| {
        log::debug!("{panic}\n{}", std::backtrace::Backtrace::capture());
        *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = panic.to_string();
    }));
    std::panic::catch_unwind(execute).unwrap_or_else(|_| {
        eprintln!("this is a bug in coresync, which {}", LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner));
        ExitCode::from(101)
    })
}

fn execute() -> ExitCode {
    let mut printer = Printer::new();
    let status = match Arguments::parse().command {
        Command::Run(arguments) => run::run(&arguments, &mut printer),
        Command::Check(arguments) => check::check(&arguments, &mut printer),
        Command::Expand(arguments) => expand::expand(&arguments, &mut printer),
        Command::Devices => adapters::devices(&mut printer),
        Command::Selftest(opening) => adapters::selftest(&opening, &mut printer),
    };
    ExitCode::from(printer.finish(status) as u8)
}

/// On a machine with no desktop, Mesa's search for a display prints "error: XDG_RUNTIME_DIR is invalid".
/// An absolute display name needs no such folder. The folder itself must stay unset: Mesa allocates in it.
#[allow(unsafe_code)]
fn quieten_wayland() {
    if cfg!(target_os = "linux")
        && ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"].iter().all(|name| std::env::var_os(name).is_none())
    {
        // SAFETY: this runs first in `main`, so no other thread can be reading the environment.
        unsafe { std::env::set_var("WAYLAND_DISPLAY", "/nonexistent") };
    }
}
