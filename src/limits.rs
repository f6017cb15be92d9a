//! The most that any input may ask for. `docs/limits.md` lists these for users.

/// Bytes in a `.sync`, XML, JSON or WGSL file.
pub(crate) const FILE_BYTES: u64 = 256 << 20;
pub(crate) const THREADS: usize = 1 << 20;
pub(crate) const NOTIFIES_PER_THREAD: u32 = 1 << 16;
pub(crate) const NOTIFIES: u64 = 1 << 24;
pub(crate) const BUFFERS: usize = 1 << 20;
pub(crate) const COUNTERS: usize = 1 << 20;
/// On the device a counter shares its word with some flags.
pub(crate) const COUNTER_VALUE: u32 = (1 << 24) - 1;
pub(crate) const ASYNC_COPIES: usize = 1 << 20;
/// At 16 bytes each, with an end for every thread, these fit the smallest binding that wgpu allows.
pub(crate) const OPERATIONS: u64 = 7_000_000;
/// Members of all distinct barrier groups together.
pub(crate) const GROUP_MEMBERS: u64 = 1 << 24;
/// Statements of a `.sync` file, with its loops written out.
pub(crate) const STATEMENTS: u64 = 10_000_000;
/// Text of a `.sync` file, with its loops written out.
pub(crate) const EXPANDED_BYTES: u64 = 1 << 30;
/// Loops and conditions in each other, brackets in brackets, and XML elements or JSON values in each other.
pub(crate) const NESTING: usize = 64;
pub(crate) const NAME_BYTES: usize = 256;
/// The vector clocks that `check` holds at one time.
pub(crate) const CLOCK_BYTES: u64 = 768 << 20;
/// Steps of the search among interleavings, and as many for finding which signals a wait can do without.
/// Passing this is `not-explored`.
pub(crate) const SEARCH_STEPS: u64 = 1 << 26;
pub(crate) const SEARCH_STEPS_FOR_AN_OPERATION: u64 = 1 << 8;
/// The accesses and the clocks that the host holds while it checks a kernel with notifies.
pub(crate) const TRACE_BYTES: u64 = 1 << 30;
/// Keys and values of a plan.
pub(crate) const JSON_TOKENS: usize = 1 << 24;
pub(crate) const RANKS: u32 = 1 << 14;
/// Input, output and scratch chunks of all ranks of a schedule.
pub(crate) const CHUNKS: u64 = 1 << 25;
/// Messages of a schedule, over all the sizes and placements that `check` covers. What each step adds is more
/// than a step of 71 chunks, the most that a runtime loads, can need.
pub(crate) const MESSAGES_CHECKED: u64 = 1 << 20;
pub(crate) const MESSAGES_CHECKED_FOR_A_STEP: u64 = 1 << 10;
/// Ranges of chunks with a history of their own that the proof of a schedule follows.
pub(crate) const PIECES_PROVED: u64 = 1 << 22;
pub(crate) const PIECES_PROVED_FOR_A_STEP: u64 = 1 << 8;
/// The portable limit on workgroups in one dimension of a dispatch.
pub(crate) const WORKGROUPS: u32 = 65_535;
pub(crate) const CORES: u32 = 1 << 20;
/// Statements of a kernel, with every call written out.
pub(crate) const KERNEL_STATEMENTS: u64 = 200_000;
/// Blocks in blocks of a kernel, with every call written out.
pub(crate) const KERNEL_NESTING: usize = 512;
/// Rounds that one call records into an application's encoder.
pub(crate) const ENCODED_ROUNDS: u32 = 1 << 16;
/// Steps of the search for workgroup variables that need not be saved. A step handles one lane's number or one element.
/// Passing this is no error: the variables that are still in doubt are saved.
pub(crate) const TILE_STEPS: usize = 1 << 24;
