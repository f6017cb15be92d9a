// How a program is laid out on the device. src/wgsl/layout.rs is the twin of this file.

struct Instruction {
    // The opcode, and the fields below.
    head: u32,
    // record:   the notify, its thread, that thread's workgroup
    // wait:     the notify
    // barrier:  the semaphore, which the list of leaders follows; a leader's list of followers; the number of members
    // transfer: the destination, the source (or the word to fill with) and the length, in bytes
    // strided:  where in `code` its views are, their number of axes, and the number of elements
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

// `head` has a byte each for the opcode, a transfer's operator and its element type, and then flags.
const FIELD_MASK = 0xffu;
const OPERATOR_SHIFT = 8u;
const TYPE_SHIFT = 16u;
// The instruction signals another workgroup.
const CROSSES = 0x01000000u;
// The destination of a wide transfer starts or ends within a quad.
const RAGGED = 0x02000000u;
// The element type of a strided transfer's source.
const SOURCE_TYPE_SHIFT = 28u;

const OPCODE_END = 0u;
const OPCODE_RECORD = 1u;
const OPCODE_WAIT = 2u;
const OPCODE_BARRIER = 3u;
const OPCODE_DELAY = 4u;
const OPCODE_SMALL_TRANSFER = 5u;
const OPCODE_WIDE_TRANSFER = 6u;
const OPCODE_SKIP = 7u;
const OPCODE_STRIDED_TRANSFER = 8u;

fn opcode_of(instruction: Instruction) -> u32 {
    return instruction.head & FIELD_MASK;
}

fn operator_of(transfer: Instruction) -> u32 {
    return (transfer.head >> OPERATOR_SHIFT) & FIELD_MASK;
}

fn type_of(transfer: Instruction) -> u32 {
    return (transfer.head >> TYPE_SHIFT) & FIELD_MASK;
}

// Status words that only programs use.
const STATUS_WORKGROUP_WORDS = 8u;
const STATUS_INBOX_MASK = 9u;
const STATUS_JOBS = 10u;
const STATUS_JOB_PARITY = 11u;
// Two counters, used in turn, so that one can be cleared while the other is filled.
const STATUS_JOB_COUNTS = 12u;
// The journal lists each thread that stops, with its pc. From it the host starts timers without reading
// every thread's record. The length goes on counting when there is no more room.
const STATUS_JOURNAL = 14u;
const STATUS_JOURNAL_ROOM = 15u;
const STATUS_JOURNAL_LENGTH = 16u;

// A workgroup's record. The records follow the status words.
const WORKGROUP_READY = 0u;
const WORKGROUP_DISPATCH = 1u;
const WORKGROUP_UNFINISHED = 2u;
const WORKGROUP_INBOX_HEAD = 3u;
// The record that the workgroup of this number takes as its own. A seed shuffles these.
const WORKGROUP_STARTED_HERE = 4u;
const WORKGROUP_INBOX_TAIL = 32u;
const WORKGROUP_INBOX = 64u;

// A thread's record. A thread is known by the address of it.
const NO_THREAD = 0u;
const THREAD_PC = 0u;
// How far the thread is within a barrier, or a wide or strided transfer; zero before any.
const THREAD_STEP = 1u;
const THREAD_NEXT = 2u;
// The complement of the first pc whose record was lost; zero for none.
const THREAD_LOST = 3u;
const THREAD_NOTIFIES = 4u;

// A list of a barrier's members has the record and the workgroup of each, and then NO_THREAD.
const NO_FOLLOWERS = 0u;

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

// A wide transfer moves the quads, the aligned 16-byte blocks, that its destination covers whole.
fn first_quad(transfer: Instruction) -> u32 {
    return (transfer.a + 15u) / 16u;
}

fn quad_count(transfer: Instruction) -> u32 {
    return (transfer.a + transfer.c) / 16u - first_quad(transfer);
}
