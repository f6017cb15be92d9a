//! The parts of `shaders/kernel/runtime.wgsl` that the new entry point uses.

use naga::{Function, GlobalVariable, Handle};

use crate::report::{Error, Result};
use crate::wgsl::link::Linked;

pub(super) struct Runtime {
    pub grid: Handle<Function>,
    pub core_count: Handle<Function>,
    pub position: Handle<Function>,
    pub enter: Handle<Function>,
    pub call: Handle<Function>,
    pub leave: Handle<Function>,
    pub saved_values: Handle<Function>,
    pub state: Handle<GlobalVariable>,
    pub core: Handle<GlobalVariable>,
    pub trips: Handle<GlobalVariable>,
}

fn missing(linked: &Linked) -> Error {
    Error::invalid(format!("{} redefines a name that starts with `coresync_`", linked.source.name))
}

pub(super) fn function_named(linked: &Linked, name: &str) -> Result<Handle<Function>> {
    linked.function(name).ok_or_else(|| missing(linked))
}

impl Runtime {
    pub(super) fn find(linked: &Linked) -> Result<Self> {
        let function = |name| function_named(linked, name);
        let global = |name| linked.global(name).ok_or_else(|| missing(linked));
        Ok(Self {
            grid: function("coresync_grid")?,
            core_count: function("coresync_core_count")?,
            position: function("coresync_position")?,
            enter: function("coresync_enter")?,
            call: function("coresync_call")?,
            leave: function("coresync_leave")?,
            saved_values: function("coresync_saved_values")?,
            state: global("coresync_state")?,
            core: global("coresync_core")?,
            trips: global("coresync_trips")?,
        })
    }
}
