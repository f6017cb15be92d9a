//! Reads the cores' records in the state binding, as `shaders/kernel/runtime.wgsl` leaves them.

use crate::exec::semaphore::Semaphore;
use crate::ir::{NotifyId, ThreadIdx};
use crate::source::Place;
use crate::wgsl::layout::*;
use crate::wgsl::{Interface, core_words};

/// Where a core has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// It can go on.
    Ready,
    /// `ticket` is the barrier's generation when it arrived.
    Barrier {
        ticket: u32,
    },
    Wait {
        index: u32,
        timeout_ms: u32,
    },
    Returned,
    /// At a call whose arguments are out of range.
    BadWait {
        index: u32,
    },
    BadRecord {
        core: u32,
        index: u32,
    },
}

pub(super) struct Records<'a> {
    pub words: &'a [u32],
    pub interface: &'a Interface,
    pub count: u32,
}

impl Records<'_> {
    pub(super) fn cores(&self) -> impl Iterator<Item = ThreadIdx> + use<> {
        (0..self.count as usize).map(ThreadIdx::from)
    }

    fn address(&self, core: ThreadIdx) -> u32 {
        CORES + usize::from(core) as u32 * core_words(self.interface.notifies)
    }

    fn word(&self, core: ThreadIdx, offset: u32) -> u32 {
        self.words[(self.address(core) + offset) as usize]
    }

    /// Word 0 of a notify is its state; 1 and 2 are the site and the core of its last record.
    fn notify_word(&self, notify: NotifyId, word: u32) -> u32 {
        self.word(notify.owner, CORE_NOTIFIES + notify.index * NOTIFY_WORDS + word)
    }

    pub(super) fn place_of(&self, site: u32) -> Option<Place> {
        if site & PARTED != 0 {
            return self.interface.barriers.get((site - PARTED) as usize)?.clone();
        }
        self.interface.sites.get(site as usize)?.place.clone()
    }

    /// The number of the call at which the core has stopped.
    pub(super) fn site(&self, core: ThreadIdx) -> u32 {
        self.word(core, CORE_STATE) >> SITE_SHIFT
    }

    pub(super) fn stop(&self, core: ThreadIdx) -> Stop {
        let (a, b) = (self.word(core, CORE_A), self.word(core, CORE_B));
        match self.word(core, CORE_STATE) & KIND_MASK {
            BARRIER => Stop::Barrier { ticket: a },
            WAIT => Stop::Wait { index: a, timeout_ms: b },
            RETURN => Stop::Returned,
            BAD_WAIT => Stop::BadWait { index: a },
            RECORD => Stop::BadRecord { core: a, index: b },
            _ => Stop::Ready,
        }
    }

    pub(super) fn semaphore(&self) -> Semaphore {
        Semaphore(self.words[SEMAPHORE as usize])
    }

    pub(super) fn calls(&self, core: ThreadIdx) -> u32 {
        self.word(core, CORE_CALLS)
    }

    pub(super) fn is_set(&self, notify: NotifyId) -> bool {
        self.notify_word(notify, 0) >= NOTIFY_SET
    }

    /// The core and the site of a notify's last record.
    pub(super) fn last_record(&self, notify: NotifyId) -> (ThreadIdx, u32) {
        ((self.notify_word(notify, 2) as usize).into(), self.notify_word(notify, 1))
    }

    /// A site that only some of the core's lanes came to.
    pub(super) fn divergence(&self, core: ThreadIdx) -> Option<u32> {
        Some(self.word(core, CORE_DIVERGED)).filter(|&site| site != 0)
    }

    /// The site and the notify of a record of the core that was lost.
    pub(super) fn lost_record(&self, core: ThreadIdx) -> Option<(u32, NotifyId)> {
        let site = Some(self.word(core, CORE_LOST)).filter(|&site| site != 0)?;
        let address = self.word(core, CORE_LOST + 1);
        let owner = ThreadIdx::from((address.checked_sub(CORES)? / core_words(self.interface.notifies)) as usize);
        let index = (address - self.address(owner)).checked_sub(CORE_NOTIFIES)? / NOTIFY_WORDS;
        Some((site, NotifyId { owner, index }))
    }
}
