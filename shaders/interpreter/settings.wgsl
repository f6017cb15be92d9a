// What the host has decided for a program. In the state, every lane would read these through atomics, and from the cache
// line of the counters. src/exec/interpreter/settings.rs is the twin of this file.

struct Settings {
    canary_trips: u32,
    spell: u32,
    patience: u32,
    reward: u32,
    census_polls: u32,
    // The length of a workgroup's record, and the slots of its inbox less one.
    workgroup_words: u32,
    inbox_mask: u32,
    // Where the journal is in the state, and how many entries it holds.
    journal: u32,
    journal_room: u32,
    bulk_queue: u32,
    // The length of each of the two job lists.
    job_list_words: u32,
}

@group(0) @binding(4) var<uniform> settings: Settings;

// `name` is always a constant, so this is one load.
fn coresync_setting(name: u32) -> u32 {
    var value = settings.canary_trips;
    value = select(value, settings.spell, name == CORESYNC_SPELL);
    value = select(value, settings.patience, name == CORESYNC_PATIENCE);
    value = select(value, settings.reward, name == CORESYNC_REWARD);
    return select(value, settings.census_polls, name == CORESYNC_CENSUS_POLLS);
}
