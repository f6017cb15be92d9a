//! The close-up can be read: whole labels, whole cycles, and arrows that stay apart.

use coresync::check;
use coresync::formats::msccl::{Call, Schedule};

use crate::support::{assert_says, parse, project};

fn picture(text: &str) -> String {
    check(&parse(text)).timeline().unwrap()
}

fn ring(threads: usize) -> String {
    picture(&format!("for i in 0..{threads}\nthread t{{i}} notifies 1\nwait 0\nrecord t{{(i + 1) % {threads}}} 0\nend"))
}

/// What a reader sees, which leaves out the tooltips.
fn rows(svg: &str) -> Vec<&str> {
    svg.lines().filter_map(|line| line.strip_suffix("</text>")?.rsplit('>').next()).collect()
}

/// The straight pieces of every arrow: `H` or `V`, the coordinate that stays, and the range of the other.
fn segments(svg: &str) -> Vec<(char, u32, u32, u32)> {
    let mut segments = Vec::new();
    for line in svg.lines().filter(|line| line.contains("class=\"arrow")) {
        let path = line.split(" d=\"M").nth(1).unwrap().trim_end_matches("\"/>");
        let numbers: Vec<u32> = path.split([' ', 'H', 'V']).map(|number| number.parse().unwrap()).collect();
        let (mut x, mut y) = (numbers[0], numbers[1]);
        for (direction, &to) in path.chars().filter(char::is_ascii_alphabetic).zip(&numbers[2..]) {
            let (fixed, moving) = if direction == 'H' { (y, &mut x) } else { (x, &mut y) };
            let from = std::mem::replace(moving, to);
            segments.push((direction, fixed, from.min(to), from.max(to)));
        }
    }
    segments
}

#[test]
fn a_cycle_is_drawn_as_arrows_and_a_long_one_says_what_is_left_out() {
    let arrows = |svg: &str| ["\"arrow cycle\"", "\"arrow cycle unmet\""].map(|class| svg.matches(class).count());
    assert_eq!([1, 2, 12].map(|threads| arrows(&ring(threads))), [[1, 1], [2, 2], [12, 12]]);
    assert_says(&rows(&ring(40)).join(" "), &["Showing 11 of 40 such signals"]);
    let through_a_barrier = "buffer x u8 1\nthread a notifies 1\nwait 0\nbarrier x\nthread b\nbarrier x\nthread c
                             barrier x\nrecord a 0";
    assert_eq!(arrows(&picture(through_a_barrier)), [2, 2]);
    assert_eq!(arrows(&picture("thread a notifies 1\nwait 0\nthread b\ndelay 1")), [0, 0]);
}

#[test]
fn no_two_arrows_run_along_each_other() {
    let all_to_all = "for i in 0..7\nthread t{i} notifies 7\nfor j in 0..7\nrecord t{j} {i}\nend
                      for j in 0..7\nwait {6 - j}\nend\nend";
    for svg in [picture(all_to_all), ring(9)] {
        let segments = segments(&svg);
        assert!(segments.len() > 40);
        for (index, a) in segments.iter().enumerate() {
            for b in &segments[..index] {
                assert!(a.0 != b.0 || a.1.abs_diff(b.1) > 4 || a.3 < b.2 || b.3 < a.2, "{a:?} and {b:?}");
            }
        }
    }
}

#[test]
fn labels_are_whole() {
    let name = "activations_".repeat(9);
    let svg = picture(&format!("buffer {name} u8 900000\nthread {name}_17\nfill {name}[100000..200000] 1"));
    assert!(rows(&svg).contains(&"[100000..200000]"));
    assert_says(&rows(&svg).concat(), &[&format!("{name}_17"), &format!("fill{name}[")]);

    let schedule = Schedule::load(project("tests/schedules/ring.xml")).unwrap();
    let svg = schedule.check(Call::new()).unwrap().timeline().unwrap();
    assert_says(&rows(&svg).join(" "), &["wait for a message from rank 0 on channel 0 line"]);
}

#[test]
fn a_thread_with_nothing_to_show_has_no_lane() {
    let svg = picture(
        "buffer x u8 1\nthread idle\nthread early\ndelay 1\nfor i in 0..2\nthread t{i}\nrepeat 40\ndelay 1\nend\nfill x 1\nend",
    );
    assert_eq!(svg.matches("class=\"lane\"").count(), 2);
    assert_says(&svg, &["Showing 2 of 4 threads"]);
    assert_says(&picture("thread idle"), &["Showing 0 of 1 thread", "No findings"]);
}
