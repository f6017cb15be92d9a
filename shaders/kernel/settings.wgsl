// A kernel's settings lie among its status words, so that it takes only one of the user's bindings.

fn coresync_setting(at: u32) -> u32 {
    return atomicLoad(&coresync_state[at]);
}
