// How a program is laid out on the device. src/wgsl/layout.rs is the twin of this file.

struct Instruction {
    // The opcode, and the fields below.
    head: u32,
    // record:   the notify, its thread, that thread's workgroup
    // wait:     the notify
    // barrier:  the semaphore; the team's word; the members, or those of the team if it arrives as one
    // count:    the counter, the amount, and its waiter or the list of them, if it may have to wake any
    // start:    the copy's thread
    // lag:      the copy's counter
    // end:      1 for a copy, which is not counted among the threads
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

// `head` has a byte each for the opcode, a transfer's operator and its element type, and then flags. A barrier has its
// number of teams in those two bytes, and a count its waiter's workgroup.
const FIELD_MASK = 0xffu;
const OPERATOR_SHIFT = 8u;
const TYPE_SHIFT = 16u;
const TEAMS_SHIFT = 8u;
// The instruction signals another workgroup.
const CROSSES = 0x01000000u;
// The destination of a wide transfer starts or ends within a quad.
const RAGGED = 0x02000000u;
// The instruction after this transfer signals another workgroup, and so needs a fence.
const PUBLISHES = 0x04000000u;
// The thread is its team's leader at this barrier.
const LEADS = 0x08000000u;
// The counter has a list of waiters.
const HAS_LIST = 0x10000000u;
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
const OPCODE_BULK_TRANSFER = 9u;
const OPCODE_START = 10u;
const OPCODE_LAG = 11u;
// Plus the verb. These come last.
const OPCODE_COUNT = 12u;

fn opcode_of(instruction: Instruction) -> u32 {
    return instruction.head & FIELD_MASK;
}

fn operator_of(transfer: Instruction) -> u32 {
    return (transfer.head >> OPERATOR_SHIFT) & FIELD_MASK;
}

fn type_of(transfer: Instruction) -> u32 {
    return (transfer.head >> TYPE_SHIFT) & FIELD_MASK;
}

fn teams_of(barrier: Instruction) -> u32 {
    return (barrier.head >> TEAMS_SHIFT) & 0xffffu;
}

fn workgroup_of(count: Instruction) -> u32 {
    return teams_of(count);
}

// Status words that only programs use.
//
// The journal lists each thread that stops, with its pc. From it the host starts timers without reading
// every thread's record. The length goes on counting when there is no more room.
const STATUS_JOURNAL_LENGTH = 16u;
// The bulk queue has the pc of each transfer that the host is to encode. It has room for all threads that have one.
const STATUS_BULK_LENGTH = 8u;
// The number of a dispatch for which threads have work left. Even and odd dispatches have a word each, so that none is
// read and written in the same one.
const STATUS_GOING_ON = 9u;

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
// How far the thread is within a barrier, a list of waiters, or a wide or strided transfer; zero before any.
const THREAD_STEP = 1u;
// Where the second count of a copy's lag lies in that word.
const PATIENCE_SHIFT = 8u;
const THREAD_NEXT = 2u;
// The complement of the first pc whose record was lost or whose `add` overflowed; zero for none.
const THREAD_LOST = 3u;
const THREAD_NOTIFIES = 4u;
// Where counters have lists, two words lie before the record: its bell, and the value up to which it rings others.
const THREAD_BACK_TO_BELL = 1u;
const THREAD_BACK_TO_REACHED = 2u;

// A list of queued wide transfers. It starts with the size of the dispatch that serves it.
const JOBS_WORKGROUPS = 0u;
const JOBS_COUNT = 3u;
// The workgroups that all of them could keep busy.
const JOBS_WANTED = 4u;
const JOBS_FIRST = 5u;
const JOB_THREAD = 0u;
const JOB_PC = 1u;
const JOB_CURSOR = 2u;
const JOB_WORDS = 3u;

// The most workgroups in a wide transfer dispatch, and so the most jobs that it serves.
override WIDE_WORKGROUPS: u32;
override WIDE_LANES: u32;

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

// The bits of a destination word that lie within the transfer.
fn covered_bits(transfer: Instruction, word: u32) -> u32 {
    let before = max(transfer.a, word * 4u) - word * 4u;
    let after = word * 4u + 4u - min(transfer.a + transfer.c, word * 4u + 4u);
    return select(0u, (0xffffffffu << (before * 8u)) & (0xffffffffu >> (after * 8u)), max(before, after) < 4u);
}
