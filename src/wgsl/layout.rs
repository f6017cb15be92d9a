//! The constants that the host shares with the shaders, where they are explained.
//!
//! A test compares every one of them with its twin, through naga.

use bytemuck::{Pod, Zeroable};

macro_rules! shared_constants {
    ($($name:ident = $value:expr;)+) => {
        $(pub(crate) const $name: u32 = $value;)+
        #[cfg(test)]
        pub(crate) const SHARED: &[(&str, u32)] = &[$((stringify!($name), $name)),+];
    };
}

shared_constants! {
    // status.wgsl
    RECEIPT = 0;
    CUT_SHORT = 1;
    BUSY_AFTER = 2;
    FINISHED = 3;
    OPERATIONS = 4;
    CANARY_TRIPS = 5;
    MARKS = 7;
    LAUNCH = 19;
    SCHEDULED = 20;
    STATUS_WORDS = 32;
    CANARY_LENGTH = 4;
    // notify.wgsl
    NOTIFY_SET = 2;
    // barrier.wgsl
    BARRIER_COUNT = 0x001f_ffff;
    BARRIER_GENERATION = 0x0020_0000;
    // counter.wgsl and counters.wgsl
    COUNTER_VALUE = crate::limits::COUNTER_VALUE;
    ADD = 0;
    SET = 1;
    AWAIT_AT_LEAST = 2;
    AWAIT_EXACTLY = 3;
    TAKE = 4;
    WAITER_WORDS = 3;
    // census.wgsl
    RESIDENT = 30;
    CENSUS_POLLS = 31;
    // presence.wgsl
    SPELL = 6;
    CREDIT = 18;
    PATIENCE = 28;
    REWARD = 14;
    // orchestrate.wgsl
    STEP_ARRIVED = 0x8000_0000;
    // program.wgsl
    FIELD_MASK = 0xff;
    OPERATOR_SHIFT = 8;
    TYPE_SHIFT = 16;
    TEAMS_SHIFT = 8;
    CROSSES = 0x0100_0000;
    RAGGED = 0x0200_0000;
    PUBLISHES = 0x0400_0000;
    LEADS = 0x0800_0000;
    HAS_LIST = 0x1000_0000;
    OPCODE_END = 0;
    OPCODE_RECORD = 1;
    OPCODE_WAIT = 2;
    OPCODE_BARRIER = 3;
    OPCODE_DELAY = 4;
    OPCODE_SMALL_TRANSFER = 5;
    OPCODE_WIDE_TRANSFER = 6;
    OPCODE_SKIP = 7;
    OPCODE_STRIDED_TRANSFER = 8;
    OPCODE_BULK_TRANSFER = 9;
    OPCODE_START = 10;
    OPCODE_LAG = 11;
    OPCODE_COUNT = 12;
    SOURCE_TYPE_SHIFT = 28;
    STATUS_BULK_LENGTH = 8;
    STATUS_JOURNAL_LENGTH = 16;
    WORKGROUP_READY = 0;
    WORKGROUP_UNFINISHED = 2;
    WORKGROUP_STARTED_HERE = 4;
    WORKGROUP_INBOX_TAIL = 32;
    WORKGROUP_INBOX = 64;
    NO_THREAD = 0;
    THREAD_PC = 0;
    THREAD_STEP = 1;
    PATIENCE_SHIFT = 8;
    THREAD_NEXT = 2;
    THREAD_LOST = 3;
    THREAD_NOTIFIES = 4;
    THREAD_BACK_TO_REACHED = 2;
    JOBS_WORKGROUPS = 0;
    JOBS_FIRST = 5;
    JOB_WORDS = 3;
    // interface.wgsl and runtime.wgsl
    SEMAPHORE = 32;
    CORES = 64;
    CORE_STARTED_HERE = 0;
    CORE_STATE = 2;
    CORE_A = 3;
    CORE_B = 4;
    CORE_CALLS = 5;
    CORE_DIVERGED = 6;
    CORE_LOST = 7;
    CORE_NOTIFIES = 10;
    NOTIFY_WORDS = 3;
    BARRIER = 1;
    WAIT = 2;
    RECORD = 3;
    RETURN = 4;
    BAD_WAIT = 5;
    KIND_MASK = 7;
    SITE_SHIFT = 3;
    GO = 0x8000_0000;
    PARTED = 0x8000_0000;
    SAVE = 0x4000_0000;
    // worklist.wgsl
    WORKLIST_WAKES_ALL = 22;
    WORKLIST_CORES = 26;
    WORKLIST_WAVE = 27;
    WORKLIST_WORDS = 3;
    // lean.wgsl and schedule.wgsl
    LEAN_ENDED = 8;
    LEAN_GOING = 0xffff_ffff;
    LEAN_GRID = 10;
    LEAN_RECORDS = 29;
    LEAN_RECORD_WORDS = 3;
    LEAN_DIVERGED = 2;
    LEAN_ROUND_SHIFT = 12;
    LEAN_SITE_MASK = 0xfff;
    LEAN_DEALT = 2;
    FOLLOWS = 13;
    // watch.wgsl
    HITS = 8;
    LOG_LENGTH = 9;
    GAPS = 10;
    GAP_LOG = 1;
    GAP_INTERVALS = 2;
    HIT_WORDS = 5;
    MOST_HITS = 1024;
    FOREIGN = 0x8000_0000;
    LOGGED_CALL = 0x8000_0000;
    WRITES = 1;
    ATOMIC = 2;
    IN_WORKGROUP = 4;
    // elements.wgsl
    TYPE_F32 = 0;
    TYPE_I32 = 1;
    TYPE_U32 = 2;
    TYPE_F16 = 3;
    TYPE_BF16 = 4;
    TYPE_I8 = 5;
    TYPE_U8 = 6;
    OPERATOR_SUM = 0;
    OPERATOR_PROD = 1;
    OPERATOR_MAX = 2;
    OPERATOR_MIN = 3;
    OPERATOR_COPY = 0x80;
    OPERATOR_FILL = 0x81;
}

/// `Instruction` in `program.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Instruction {
    pub head: u32,
    pub a: u32,
    pub b: u32,
    pub c: u32,
}
