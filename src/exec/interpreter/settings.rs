//! The twin of `settings.wgsl`, which explains the fields.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Settings {
    pub canary_trips: u32,
    pub spell: u32,
    pub patience: u32,
    pub reward: u32,
    pub census_polls: u32,
    pub workgroup_words: u32,
    pub inbox_mask: u32,
    pub journal: u32,
    pub journal_room: u32,
    pub bulk_queue: u32,
    pub job_list_words: u32,
}
