//! A user's code. It depends on nothing else in `tests`.

mod command_line;
mod enums;
mod signatures;
mod traits;
mod usage;

fn stored(name: &str) -> String {
    format!("{}/tests/released/files/{name}", env!("CARGO_MANIFEST_DIR"))
}
