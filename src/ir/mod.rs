//! What a front end builds and the device or the checker takes: buffers, threads and operations.

// A new action must not pass the lints until every match has said what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod action;
mod buffer;
mod builder;
mod counter;
mod declarations;
mod element;
mod footprint;
mod grid;
mod groups;
mod handles;
mod ids;
mod operations;
mod profile;
mod program;
mod rules;
mod tensor_op;
mod terms;
mod values;

pub(crate) use action::{Access, Action, Blocker, Meeting, Region, Signal};
pub(crate) use buffer::{BufferDecl, Shape};
pub use builder::ProgramBuilder;
pub(crate) use counter::{AsyncCopy, CounterDecl, CounterOp, Verb};
pub(crate) use declarations::{Declarations, ThreadDecl};
pub use element::{Element, ElementType, Operator};
pub(crate) use footprint::{Axis, Footprint};
pub(crate) use grid::Grid;
pub use handles::{Barrier, Buffer, Counter, Slice, ThreadId};
pub(crate) use ids::{
    BufferIdx, CopyIdx, CounterIdx, GroupIdx, LinkIdx, NotifyId, OpId, PerBuffer, PerCounter, PerGroup, PerThread,
    ThreadIdx,
};
pub use operations::Operations;
pub use profile::{CoreEngine, Profile, Server, ThreadEngine};
pub use program::Program;
pub(crate) use program::{Expectation, KernelDecl, Model};
pub(crate) use rules::Operation;
pub(crate) use tensor_op::{TensorAccess, TensorOp, View};
pub(crate) use terms::{Phrases, Terms, WaitPhrases};
pub(crate) use values::Values;
