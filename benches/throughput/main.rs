//! Measures coresync against what people would use instead, on whatever adapter is present.
//!
//! Every result is verified. Arguments choose sections by name. The binary needs no checkout.

mod across;
mod all_reduce;
mod checker;
mod counters;
mod growth;
mod harness;
mod heap;
mod kernels;
mod plain;
mod shadows;
mod signals;
mod streams;
mod transfers;

use coresync::Device;

use crate::harness::Table;

type Section = fn(&Device, &mut Table);

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let sections: [(&str, Section); 10] = [
        ("check", checker::measure),
        ("growth", growth::measure),
        ("kernels", kernels::measure),
        ("shadows", shadows::measure),
        ("signals", signals::measure),
        ("counters", counters::measure),
        ("across", across::measure),
        ("streams", streams::measure),
        ("transfers", transfers::measure),
        ("all-reduce", all_reduce::measure),
    ];
    let device = Device::open().unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(3);
    });
    let mut table = Table::default();
    for (name, measure) in sections {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            measure(&device, &mut table);
        }
    }
    table.print(&device);
}
