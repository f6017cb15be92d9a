//! `coresync expand`.

use coresync::formats::{read_text, sync};
use coresync::{Error, KernelOptions, Result};

use crate::arguments::Expand;
use crate::input;
use crate::output::{Printer, Status};
use crate::sweep::Sweep;

/// Only the shader goes to standard output, so that it can be redirected.
pub fn expand(arguments: &Expand, printer: &mut Printer) -> Status {
    match expanded(arguments) {
        Ok(wgsl) => {
            printer.line(wgsl.trim_end());
            Status::Success
        }
        Err(error) => {
            let report = error.into_report();
            anstream::eprintln!("{}", report.render(true));
            Status::of(&report)
        }
    }
}

fn expanded(Expand { file, handoff, constants, entry, notifies }: &Expand) -> Result<String> {
    let sweep = Sweep::new(constants)?;
    let (1, Some(values)) = (sweep.count(), sweep.combinations().next()) else {
        return Err(Error::invalid("`expand` prints one shader, so each --set takes one value"));
    };
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sync")) {
        if entry.is_some() || notifies.is_some() {
            return Err(Error::invalid(
                "--entry and --notifies are for .wgsl files; a .sync file has them on its `kernel` line",
            ));
        }
        let constants: Vec<_> = values.constants.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        return sync::load_with(file, &constants)?.expand(*handoff);
    }
    let name = input::name(file);
    let wgsl = match input::is_standard(file) {
        true => read_text(&name, std::io::stdin().lock())?,
        false => {
            read_text(&name, std::fs::File::open(file).map_err(|source| Error::Read { path: file.clone(), source })?)?
        }
    };
    let options = KernelOptions::new().handoff(*handoff).notifies(notifies.unwrap_or(0));
    let options = entry.iter().fold(options, KernelOptions::entry_point);
    let options =
        values.constants.iter().fold(options, |options, (name, value)| options.constant(name, value.to_f64()));
    coresync::expand(&name, &wgsl, &options)
}
