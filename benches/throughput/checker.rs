//! The time and the memory of `check`.

use std::path::{Path, PathBuf};

use coresync::Device;
use coresync::formats::msccl::{Call, Schedule};

use crate::harness::{Table, parse, race, timed};
use crate::heap::peak_mebibytes;

/// Prints the time and the peak heap that `work` takes.
fn row(name: &str, work: impl Fn()) {
    let [seconds] = race([&mut || timed(&work)]);
    println!("| {name} | {seconds} | {:.1} MiB |", peak_mebibytes(work));
}

fn check_text(name: &str, text: &str) {
    row(name, || assert!(coresync::check(&parse(text)).report.findings().is_empty()))
}

/// Every thread sends to its right neighbour and returns a credit, in every round.
pub fn exchange(threads: usize, rounds: usize) -> String {
    format!(
        "const N = {threads}\nbuffer inbox u32 {{N}}\nbuffer total u32 {{N}} = 0\nfor t in 0..{{N}}\nthread t{{t}} notifies 2\nrepeat {rounds}
         fill inbox[{{(t+1)%N}}] 1\nrecord t{{(t+1)%N}} 0\nwait 0\nreduce sum total[{{t}}] inbox[{{t}}]\nrecord t{{(t-1)%N}} 1\nwait 1\nend\nend"
    )
}

fn schedules_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { schedules_in(&path) } else { vec![path] };
    entries
        .flat_map(within)
        .filter(|path| path.extension().is_some_and(|extension| extension == "xml" || extension == "json"))
        .collect()
}

pub fn measure(_: &Device, _: &mut Table) {
    println!("\n| Read and checked | Time | Peak heap |\n| --- | --: | --: |");
    for (noun, variable) in [("schedule", "CORESYNC_SCHEDULES"), ("plan", "CORESYNC_PLANS")] {
        let Some(folder) = std::env::var_os(variable) else { continue };
        let check = |path: &Path| Schedule::load(path).and_then(|schedule| schedule.check(Call::new())).is_ok();
        let schedules = schedules_in(Path::new(&folder));
        let largest = schedules.iter().max_by_key(|path| path.metadata().unwrap().len());
        let slowest = schedules.iter().max_by_key(|path| (timed(|| _ = check(path)) * 1e6) as u64);
        for (which, path) in [("Largest", largest), ("Slowest", slowest)] {
            let path = path.unwrap_or_else(|| panic!("{variable} holds no {noun}"));
            row(&format!("{which} {noun}, `{}`", path.file_name().unwrap().display()), || assert!(check(path)));
        }
    }
    let threads =
        "const N = 16384\nbuffer x u32 {N} = 0\nbuffer seen u32 {N}\nfor t in 0..{N}\nthread t{t} notifies 1\n";
    let token = "repeat 3\nrepeat {(t+N-1)/N}\nwait 0\nend\nfill x[0] 1\nrecord t{(t+1)%N} 0\nrepeat {1-(t+N-1)/N}\nwait 0\nend\nend\nend";
    check_text("16,384 threads, a token three times round", &format!("{threads}{token}"));
    check_text("16,384 threads in a ring with credits, 10 rounds", &exchange(16384, 10));
    check_text(
        "16,384 threads at one barrier",
        &format!("{threads}fill x[{{t}}] 1\nbarrier x\ncopy seen[{{t}}] x[{{N-1-t}}]\nend"),
    );
}
