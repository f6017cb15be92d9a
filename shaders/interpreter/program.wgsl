// How a program is laid out on the device. src/wgsl/layout.rs is the twin of this file.

struct Instruction {
    // The kind, and for a transfer its element type and operator.
    head: u32,
    // record:   the notify, its thread, that thread's workgroup
    // wait:     the notify
    // barrier:  the semaphore, the list of members, their number
    // transfer: the destination, the source (or the word to fill with) and the length, in bytes
    a: u32,
    b: u32,
    c: u32,
}

// Read as vectors, which is one load on every driver.
@group(0) @binding(1) var<storage, read> code: array<vec4u>;

fn fetch(pc: u32) -> Instruction {
    let words = code[pc];
    return Instruction(words.x, words.y, words.z, words.w);
}

const KIND_MASK = 7u;
const KIND_END = 0u;
const KIND_RECORD = 1u;
const KIND_WAIT = 2u;
const KIND_BARRIER = 3u;
const KIND_DELAY = 4u;
const KIND_SMALL_TRANSFER = 5u;
const KIND_WIDE_TRANSFER = 6u;
const KIND_SKIP = 7u;
// The instruction signals another workgroup.
const CROSSES = 8u;
const OPERATOR_SHIFT = 4u;
const TYPE_SHIFT = 8u;

// Status words that only programs use.
const STATUS_WORKGROUP_WORDS = 8u;
const STATUS_INBOX_MASK = 9u;
const STATUS_JOBS = 10u;
const STATUS_JOB_PARITY = 11u;
// Two counters, used in turn, so that one can be cleared while the other is filled.
const STATUS_JOB_COUNTS = 12u;

// A workgroup's record. The records follow the status words.
const WORKGROUP_READY = 0u;
const WORKGROUP_DISPATCH = 1u;
const WORKGROUP_UNFINISHED = 2u;
const WORKGROUP_INBOX_HEAD = 3u;
const WORKGROUP_INBOX_TAIL = 32u;
const WORKGROUP_INBOX = 64u;

// A thread's record. A thread is known by the address of it.
const NO_THREAD = 0u;
const THREAD_PC = 0u;
// How far the thread is within a barrier or a wide transfer; zero before either.
const THREAD_STEP = 1u;
const THREAD_NEXT = 2u;
// The complement of the first pc whose record was lost; zero for none.
const THREAD_LOST = 3u;
const THREAD_NOTIFIES = 4u;

// A queued wide transfer.
const JOB_THREAD = 0u;
const JOB_PC = 1u;
const JOB_CURSOR = 2u;
const JOB_WORDS = 3u;

// Workgroups in a wide transfer dispatch, and so the most jobs that it serves.
override WIDE_WORKGROUPS: u32;

fn load(at: u32) -> u32 {
    return atomicLoad(&coresync_state[at]);
}

fn store(at: u32, value: u32) {
    atomicStore(&coresync_state[at], value);
}

// A wide transfer advances in quads: the aligned 16-byte blocks that its destination touches.
fn quad_count(transfer: Instruction) -> u32 {
    return ((transfer.a & 15u) + transfer.c + 15u) / 16u;
}
