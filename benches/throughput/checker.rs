//! The time and the memory of `check`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use coresync::Device;
use coresync::formats::msccl::{Call, Schedule};

use crate::harness::{Table, duration, parse, race, timed};

/// Counts only when asked to, so that it slows no timing.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static COUNTS: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

fn count(change: isize) {
    if COUNTS.load(Relaxed) {
        PEAK.fetch_max(HELD.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

// SAFETY: every call goes to the system's allocator unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Prints and returns the seconds and the peak MiB of heap that `work` takes.
fn row(name: &str, work: impl Fn()) -> (f64, f64) {
    let [seconds] = race([&mut || timed(&work)]);
    HELD.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    COUNTS.store(true, Relaxed);
    work();
    COUNTS.store(false, Relaxed);
    let mebibytes = PEAK.load(Relaxed) as f64 / f64::from(1 << 20);
    println!("| {name} | {} | {mebibytes:.1} MiB |", duration(seconds));
    (seconds, mebibytes)
}

fn check_text(name: &str, text: &str) -> (f64, f64) {
    row(name, || assert!(coresync::check(&parse(text)).report.findings().is_empty()))
}

/// Every thread sends to its right neighbour and returns a credit, in every round.
fn exchange(threads: usize, rounds: usize) -> String {
    format!(
        "const N = {threads}\nbuffer inbox u32 {{N}}\nbuffer total u32 {{N}} = 0\nfor t in 0..{{N}}\nthread t{{t}} notifies 2\nrepeat {rounds}
         fill inbox[{{(t+1)%N}}] 1\nrecord t{{(t+1)%N}} 0\nwait 0\nreduce sum total[{{t}}] inbox[{{t}}]\nrecord t{{(t-1)%N}} 1\nwait 1\nend\nend"
    )
}

fn schedules_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { schedules_in(&path) } else { vec![path] };
    entries.flat_map(within).filter(|path| path.extension().is_some_and(|extension| extension == "xml")).collect()
}

pub fn measure(_: &Device, _: &mut Table) {
    println!("\n| Read and checked | Time | Peak heap |\n| --- | --: | --: |");
    if let Some(folder) = std::env::var_os("CORESYNC_SCHEDULES") {
        let check = |path: &Path| Schedule::load(path).and_then(|schedule| schedule.check(Call::new())).is_ok();
        let schedules = schedules_in(Path::new(&folder));
        let largest = schedules.iter().max_by_key(|path| path.metadata().unwrap().len());
        let slowest = schedules.iter().max_by_key(|path| (timed(|| _ = check(path)) * 1e6) as u64);
        for (which, path) in [("Largest", largest), ("Slowest", slowest)] {
            let path = path.expect("CORESYNC_SCHEDULES holds no schedule");
            row(&format!("{which} schedule, `{}`", path.file_name().unwrap().display()), || assert!(check(path)));
        }
    }
    let few = check_text("256 threads, 153,600 operations", &exchange(256, 100));
    let many = check_text("256 threads, 1,536,000 operations", &exchange(256, 1000));
    println!("| Ten times the operations | {:.1}x | {:.1}x |", many.0 / few.0, many.1 / few.1);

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
