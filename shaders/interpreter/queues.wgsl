// Which thread a workgroup runs next. Only lane 0 calls these, and each takes constant time.
//
// A thread is in at most one place: running, on the ready list, on the list for the next dispatch,
// in its workgroup's inbox, or parked.

// There is more than one workgroup.
override PEERS: bool;
// Every workgroup has one thread, which polls for its signal and so needs no waking.
override POLLING: bool;

var<private> own_record: u32;
var<private> inbox_head: u32;
var<private> ready: u32;
var<private> later: u32;
var<private> later_tail: u32;

fn workgroup_record(index: u32) -> u32 {
    return CORESYNC_STATUS_WORDS + index * settings.workgroup_words;
}

fn open_queues(index: u32) {
    own_record = CORESYNC_STATUS_WORDS;
    if PEERS {
        own_record = load(workgroup_record(index) + WORKGROUP_STARTED_HERE);
    }
    ready = load(own_record + WORKGROUP_READY);
    inbox_head = load(own_record + WORKGROUP_INBOX_HEAD);
}

fn close_queues() {
    if later != NO_THREAD {
        store(later_tail + THREAD_NEXT, ready);
        ready = later;
    }
    store(own_record + WORKGROUP_READY, ready);
    store(own_record + WORKGROUP_INBOX_HEAD, inbox_head);
}

fn make_ready(thread: u32) {
    store(thread + THREAD_NEXT, ready);
    ready = thread;
}

// Until the next dispatch.
fn postpone(thread: u32) {
    store(thread + THREAD_NEXT, later);
    later_tail = select(later_tail, thread, later == NO_THREAD);
    later = thread;
}

// A wake-up is only a hint: the woken thread tests its notify or barrier again.
fn wake(thread: u32, owner: u32) {
    let record = workgroup_record(owner);
    if PEERS && record != own_record {
        // The inbox has a slot for each thread of its workgroup, so it cannot overflow.
        let slot = atomicAdd(&coresync_state[record + WORKGROUP_INBOX_TAIL], 1u) & settings.inbox_mask;
        store(record + WORKGROUP_INBOX + slot, thread);
    } else {
        make_ready(thread);
    }
}

fn next_thread() -> u32 {
    var thread = ready;
    if thread != NO_THREAD {
        ready = load(thread + THREAD_NEXT);
    } else if PEERS && !POLLING {
        let slot = own_record + WORKGROUP_INBOX + (inbox_head & settings.inbox_mask);
        thread = atomicExchange(&coresync_state[slot], NO_THREAD);
        inbox_head += u32(thread != NO_THREAD);
    }
    return thread;
}
