//! NumPy's `.npy` files as a program's inputs and outputs.
//!
//! An array of any shape is taken in C order. NumPy has no `bf16`, so those are two raw bytes (`V2`), as
//! `ml_dtypes` saves them.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use npyz::{DType, Endianness, NpyHeader, Order, WriterBuilder};

use super::file::write_with;
use crate::api::Prepared;
use crate::ir::{BufferDecl, ElementType, Region, Values};
use crate::report::{Error, Result};
use crate::wording::counted;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const HEADER_BYTES: usize = 10_000;

/// NumPy's code and name for a type.
fn numpy_type(element_type: ElementType) -> (&'static str, &'static str) {
    match element_type {
        ElementType::F32 => ("<f4", "float32"),
        ElementType::I32 => ("<i4", "int32"),
        ElementType::U32 => ("<u4", "uint32"),
        ElementType::F16 => ("<f2", "float16"),
        ElementType::Bf16 => ("|V2", "ml_dtypes.bfloat16"),
        ElementType::I8 => ("|i1", "int8"),
        ElementType::U8 => ("|u1", "uint8"),
    }
}

/// Makes the file the initial values of the buffer `name`. Its type and length must match.
pub fn read_input(prepared: &mut Prepared, name: &str, path: impl AsRef<Path>) -> Result<()> {
    let (path, model) = (path.as_ref(), &prepared.program().0);
    let index = model.buffer_named(name)?;
    let buffer = &model.declarations.buffers[index];
    // The most that a right file can have, and a byte to tell a longer one by.
    let most = (HEADER_BYTES + 16) as u64 + buffer.bytes() + 1;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes));
    read.map_err(|source| Error::Read { path: path.to_owned(), source })?;
    let start = data_start(&bytes, buffer)
        .map_err(|cause| Error::invalid(format!("{} cannot be read into `{name}`: {cause}", path.display())))?;
    bytes.drain(..start);
    prepared.replace_initial(index, Values::List(Arc::new(bytes)));
    Ok(())
}

/// Writes what the buffer `name` holds as a one-dimensional array. A failure leaves no half of a file.
pub fn write_output(prepared: &mut Prepared, name: &str, path: impl AsRef<Path>) -> Result<()> {
    let model = &prepared.program().0;
    let buffer = model.buffer_named(name)?;
    let BufferDecl { element_type, len, .. } = model.declarations.buffers[buffer];
    let bytes = prepared.read_packed(Region { buffer, start: 0, len })?;
    write_with(path.as_ref(), |out| {
        let dtype = DType::Plain(numpy_type(element_type).0.parse().map_err(std::io::Error::other)?);
        let header = npyz::WriteOptions::new_header_only().dtype(dtype).shape(&[len.into()]);
        header.writer(out).write_header_only()?.write_all(bytes)
    })
}

/// Refuses the headers that would make the parser allocate, recurse or multiply without bound.
fn parse_header(bytes: &[u8]) -> Result<(NpyHeader, usize), String> {
    let (start, len) = match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ if bytes.starts_with(b"PK") => {
            return Err("it is a .npz archive; save the one array with `numpy.save`".to_owned());
        }
        _ => return Err("it is no .npy file".to_owned()),
    };
    if len > HEADER_BYTES {
        return Err(format!("its header passes the limit of {HEADER_BYTES} bytes"));
    }
    let text = String::from_utf8_lossy(bytes.get(start..start + len).ok_or("it ends within its header")?);
    if text.matches(['(', '[', '{']).count() > 2 {
        return Err("it holds records, not plain numbers".to_owned());
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers
        .try_fold(1u64, |product, digits| product.checked_mul(digits.parse::<u64>().ok()?.max(1)))
        .ok_or("its shape is impossibly large")?;
    let header = NpyHeader::from_reader(bytes).map_err(|error| format!("its header is damaged: {error}"))?;
    Ok((header, start + len))
}

fn data_start(bytes: &[u8], buffer: &BufferDecl) -> Result<usize, String> {
    let (header, start) = parse_header(bytes)?;
    let (code, name) = numpy_type(buffer.element_type);
    let DType::Plain(found) = header.dtype() else { return Err("it holds records, not plain numbers".to_owned()) };
    let described = found.to_string();
    if described.get(1..) != code.get(1..) {
        return Err(format!(
            "it holds `{described}`, but the buffer holds {}; convert it with `astype({name})`",
            buffer.element_type
        ));
    }
    if found.endianness() == Endianness::Big && buffer.element_type.size() > 1 {
        return Err(format!("it is big-endian; convert it with `astype('{code}')`"));
    }
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&len| len > 1).count() > 1 {
        return Err("it is in Fortran order; convert it with `numpy.ascontiguousarray`".to_owned());
    }
    if header.len() != u64::from(buffer.len) {
        return Err(format!("it has {}, but the buffer has {}", counted(header.len(), "element"), buffer.len));
    }
    match ((bytes.len() - start) as u64).cmp(&buffer.bytes()) {
        std::cmp::Ordering::Less => Err("it is cut short".to_owned()),
        std::cmp::Ordering::Greater => Err("it has more data than its header says".to_owned()),
        std::cmp::Ordering::Equal => Ok(start),
    }
}
