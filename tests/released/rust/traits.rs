//! Every trait that a type has, auto traits too. A loss does not compile.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use coresync::formats::msccl::{Call, Placement, Schedule};
use coresync::hcomm::{Communicator, Stream, Thread};
use coresync::nki::{Core, Tensor, Trace};
use coresync::*;

macro_rules! implement {
    ($($type:ty),+ => $($bounds:tt)+) => {
        const _: fn() = || {
            fn has<T: $($bounds)+>() {}
            $(has::<$type>();)+
        };
    };
}

trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug + 'static {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug + 'static> Plain for T {}

implement!(CoreEngine, ElementType, FindingKind, Handoff, Operator, Placement, Server, Severity, ThreadEngine,
    ThreadState => Plain + Copy + Display + FromStr<Err = Error> + Hash + Ord);
implement!(Profile => Plain + Copy + Display + FromStr<Err = Error> + Eq);
implement!(ThreadId => Plain + Copy + Hash + Eq);
implement!(Buffer<f32>, Slice<u8>, Tensor<f16>, Call, LaunchProgress, Options, Stats => Plain + Copy);
implement!(Adapter, Barrier, Finding, KernelOptions, Label, Outcome, Report, Thread, ThreadStatus, Trial
    => Plain + Clone);
implement!(Communicator, Schedule, Stream => Plain);

implement!(Checked, Device, Kernel, Program => Send + Sync + Unpin + Debug + Clone + 'static);
implement!(BoundKernel, Prepared => Send + Sync + Unpin + Debug + 'static);
implement!(Core<'_>, Operations<'_>, ProgramBuilder, Trace => Send + Sync + Unpin);
implement!(Launch<'_> => Unpin + Debug + Copy);
implement!(Error => Send + Sync + Unpin + std::error::Error + From<Finding> + 'static);

implement!(Call, CoreEngine, Handoff, KernelOptions, Launch<'_>, Options, Profile, Report, Server, Stream, ThreadEngine
    => Default);
implement!(Adapter, Finding, Report => Display);
implement!(Finding, Label => serde::Serialize);
implement!(Report => FromIterator<Finding> + IntoIterator<Item = Finding>);
implement!(f32, i32, u32, f16, bf16, i8, u8, half::f16, half::bf16 => Element);

fn elements<T: Element>(buffer: Buffer<T>, value: &T) -> (Slice<T>, Barrier, &[u8]) {
    (Slice::from(buffer), Barrier::from(buffer), bytemuck::bytes_of(value))
}

fn lifetimes_shorten<'a>(launch: Launch<'static>, core: Core<'static>, on: Operations<'static>) {
    let _: (Launch<'a>, Core<'a>, Operations<'a>) = (launch, core, on);
}
