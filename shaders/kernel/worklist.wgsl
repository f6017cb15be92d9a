// The status words by which a kernel's cores tell `schedule.wgsl` who has work in the next round.

const CORESYNC_WORKLIST_ROUND = 21u;
// For the next round: not zero if all cores are to run, and the length of its list.
const CORESYNC_WORKLIST_WAKES_ALL = 22u;
const CORESYNC_WORKLIST_WOKEN = 23u;
// The same for this round, and how many cores that makes.
const CORESYNC_WORKLIST_RUNS_ALL = 24u;
const CORESYNC_WORKLIST_RUNNING = 25u;
// Written by the host: all cores, and the most in one dispatch.
const CORESYNC_WORKLIST_CORES = 26u;
const CORESYNC_WORKLIST_WAVE = 27u;
// For each core, after the records: the last round for which it was listed, and a place in each of two lists.
const CORESYNC_WORKLIST_WORDS = 3u;
