//! The numbers of the header's enumerations. They are fixed, whatever order the Rust ones come to have.

use crate::ir::{CoreEngine, ElementType, Operator, ThreadEngine};
use crate::report::{Error, Result};

fn unknown_value<T>(value: i32, what: &str) -> Result<T> {
    Err(Error::invalid(format!("{value} is an unknown {what}")))
}

pub(super) fn thread_engine(value: i32) -> Result<ThreadEngine> {
    match value {
        1 => Ok(ThreadEngine::CpuTs),
        2 => Ok(ThreadEngine::AicpuTs),
        _ => unknown_value(value, "engine; use COMM_ENGINE_CPU_TS or COMM_ENGINE_AICPU_TS"),
    }
}

pub(super) fn element_type(value: i32) -> Result<ElementType> {
    match value {
        0 => Ok(ElementType::F32),
        1 => Ok(ElementType::I32),
        2 => Ok(ElementType::U32),
        3 => Ok(ElementType::F16),
        4 => Ok(ElementType::Bf16),
        5 => Ok(ElementType::I8),
        6 => Ok(ElementType::U8),
        _ => unknown_value(value, "element type"),
    }
}

pub(super) fn operator(value: i32) -> Result<Operator> {
    match value {
        0 => Ok(Operator::Sum),
        1 => Ok(Operator::Prod),
        2 => Ok(Operator::Max),
        3 => Ok(Operator::Min),
        _ => unknown_value(value, "operator"),
    }
}

pub(super) fn core_engine(value: i32) -> Result<CoreEngine> {
    match value {
        0 => Ok(CoreEngine::Unknown),
        1 => Ok(CoreEngine::Tensor),
        2 => Ok(CoreEngine::Scalar),
        3 => Ok(CoreEngine::Vector),
        4 => Ok(CoreEngine::Gpsimd),
        5 => Ok(CoreEngine::Dma),
        6 => Ok(CoreEngine::Sync),
        _ => unknown_value(value, "barrier engine"),
    }
}
