//! What the Python package needs beyond the public interface. It may change in any release.
//!
//! Python knows a buffer's type only at run time, so values travel as packed little-endian bytes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use crate::api::Prepared;
use crate::ir::{Buffer, ElementType, Program, ProgramBuilder, Region, Shape, Slice, ThreadId, Values};
use crate::report::{Error, Result};
pub use crate::source::Frame;
use crate::source::Origin;
use crate::wording::counted;

/// The element of a handle to a buffer of any type. `fill` takes a value's bits, in the low end.
pub type Bits = u32;

/// A file's name as findings keep it. Each distinct name is leaked once.
fn intern(file: &str) -> &'static str {
    static FILES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    files.get(file).copied().unwrap_or_else(|| {
        let file = &*file.to_owned().leak();
        files.insert(file);
        file
    })
}

/// A line with the calls that led to it, the innermost first. Each distinct one is leaked once.
pub fn frame(stack: &[(String, u32)]) -> Option<&'static Frame> {
    static FRAMES: Mutex<BTreeSet<&'static Frame>> = Mutex::new(BTreeSet::new());
    let mut frames = FRAMES.lock().unwrap_or_else(PoisonError::into_inner);
    stack.iter().rfold(None, |caller, (file, line)| {
        let frame = Frame { file: intern(file), line: *line, caller };
        let frame = frames.get(&frame).copied().unwrap_or_else(|| Box::leak(Box::new(frame)));
        frames.insert(frame);
        Some(frame)
    })
}

/// Makes the calls of `step` as if from `file` and `line`. Their mistake is returned now, and not by `build`.
pub fn called_from<T>(
    builder: &mut ProgramBuilder,
    file: &str,
    line: u32,
    step: impl FnOnce(&mut ProgramBuilder) -> T,
) -> Result<T> {
    builder.call_site = Some(Origin::Call { file: intern(file), line, column: 0 });
    let made = step(builder);
    builder.call_site = None;
    builder.mistake.take().map_or(Ok(made), Err)
}

/// [`ProgramBuilder::buffer`], or with an owner [`ProgramBuilder::private_buffer`].
pub fn buffer(
    builder: &mut ProgramBuilder,
    element_type: ElementType,
    name: &str,
    count: usize,
    owner: Option<ThreadId>,
) -> Buffer<Bits> {
    builder.buffer_of(element_type, name, count, owner, Shape::Flat)
}

/// [`ProgramBuilder::initialise`].
pub fn initialise(builder: &mut ProgramBuilder, buffer: Buffer<Bits>, bytes: &[u8]) {
    builder.initialise_packed(buffer, bytes);
}

/// [`ProgramBuilder::expect`].
pub fn expect(builder: &mut ProgramBuilder, range: Slice<Bits>, bytes: &[u8]) {
    builder.expect_packed(range, bytes);
}

/// The name and the number of elements of every buffer, in the order of declaration.
pub fn buffers(program: &Program) -> impl Iterator<Item = (&str, u32)> {
    program.0.declarations.buffers.iter().map(|buffer| (&*buffer.name, buffer.len))
}

/// [`Prepared::set_input`].
pub fn set_input(prepared: &mut Prepared, name: &str, bytes: Vec<u8>) -> Result<()> {
    let model = &prepared.program().0;
    let index = model.buffer_named(name)?;
    let buffer = &model.declarations.buffers[index];
    if bytes.len() as u64 != buffer.bytes() {
        let (len, given) = (counted(buffer.len, "element"), bytes.len() / buffer.element_type.size());
        return Err(Error::invalid(format!("`{name}` has {len}, but the input has {given}")));
    }
    prepared.replace_initial(index, Values::List(Arc::new(bytes)));
    Ok(())
}

/// [`Prepared::read`], of a whole buffer.
pub fn read<'a>(prepared: &'a mut Prepared, name: &str) -> Result<&'a [u8]> {
    let model = &prepared.program().0;
    let buffer = model.buffer_named(name)?;
    let len = model.declarations.buffers[buffer].len;
    prepared.read_packed(Region { buffer, start: 0, len })
}
