//! Refuses an output path that would destroy something, before any work is done.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use coresync::{Error, Result};

use crate::input::is_standard;

const PROGRAM_EXTENSIONS: [&str; 3] = ["sync", "xml", "wgsl"];

/// One name for a file, through links and `..`, even if it does not exist yet.
fn identity(path: &Path) -> PathBuf {
    let within_its_folder = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Some(folder.canonicalize().ok()?.join(path.file_name()?))
    };
    path.canonicalize().ok().or_else(within_its_folder).unwrap_or_else(|| path.to_owned())
}

fn program_extension(path: &Path) -> Option<&'static str> {
    PROGRAM_EXTENSIONS.into_iter().find(|known| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(known)))
}

/// A trace ends in `.json` too, so only its first keys show a plan. Zeros are dropped for the sake of UTF-16.
fn holds_a_plan(path: &Path) -> bool {
    let mut head = Vec::new();
    // A file that cannot be read is judged when it is written.
    let _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head));
    head.retain(|&byte| byte > b' ');
    ["\"collective\":", "\"gpus\":"].iter().any(|key| String::from_utf8_lossy(&head).contains(key))
}

/// Each of `outputs` comes with the flag that gave it.
pub fn allow(outputs: &[(&str, &Path)], inputs: &[&Path]) -> Result<()> {
    let inputs: Vec<_> = inputs.iter().map(|input| identity(input)).collect();
    let mut taken = Vec::new();
    for &(flag, output) in outputs {
        if is_standard(output) {
            return Err(Error::invalid(format!("{flag} cannot write to `-`, which is standard input; name a file")));
        }
        // A pipe or a terminal loses nothing.
        if output.metadata().is_ok_and(|existing| !existing.is_file()) {
            continue;
        }
        let file = identity(output);
        let problem = if inputs.contains(&file) {
            "would overwrite an input".to_owned()
        } else if let Some(extension) = program_extension(output).or(program_extension(&file)) {
            format!("names a .{extension} file, which is a program")
        } else if holds_a_plan(&file) {
            "would overwrite a plan".to_owned()
        } else if taken.contains(&file) {
            "is given twice, so one output would be lost".to_owned()
        } else {
            taken.push(file);
            continue;
        };
        return Err(Error::invalid(format!("{flag} {} {problem}; choose another path", output.display())));
    }
    Ok(())
}
