//! Text files as people save them, brought to UTF-8 with `\n` line ends.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::program::Source;
use crate::wording::byte_size;
use crate::{Error, Result, limits};

pub(crate) fn read(path: &Path) -> Result<Arc<Source>> {
    let failed = |source| Error::Read { path: path.to_owned(), source };
    let name = path.display().to_string();
    let file = File::open(path).map_err(failed)?;
    check_size(&name, file.metadata().map_err(failed)?.len())?;
    // A pipe or a device has no length to go by.
    let mut bytes = Vec::new();
    file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    check_size(&name, bytes.len() as u64)?;
    source(&name, &decode(bytes))
}

pub(crate) fn source(name: &str, text: &str) -> Result<Arc<Source>> {
    check_size(name, text.len() as u64)?;
    // Ctrl-Z ends files that DOS tools have written.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    Ok(Source::new(name, text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")))
}

fn check_size(name: &str, bytes: u64) -> Result<()> {
    if bytes > limits::FILE_BYTES {
        return Err(Error::invalid(format!("{name} passes the limit of {} for a file", byte_size(limits::FILE_BYTES))));
    }
    Ok(())
}

fn decode(bytes: Vec<u8>) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    // Every format here starts with ASCII, which gives UTF-16 away even without a byte-order mark.
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, _, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).unwrap_or_else(|error| {
            let mut text = String::new();
            for chunk in error.as_bytes().utf8_chunks() {
                text.push_str(chunk.valid());
                // Latin-1, except for the one control that WGSL would take for a line break.
                text.extend(
                    chunk.invalid().iter().map(|&byte| if byte == 0x85 { '\u{2026}' } else { char::from(byte) }),
                );
            }
            text
        }),
    }
}
