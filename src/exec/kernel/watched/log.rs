//! Follows the log of a kernel with notifies, which order its cores in ways that the device cannot tell.

use foldhash::HashSet;

use super::hits::{Fault, Hit, Party};
use super::{garbled, not_explored};
use crate::analysis::{Touch, Trace, lost_record};
use crate::gpu::{Memory, State};
use crate::ir::{NotifyId, ThreadIdx};
use crate::limits;
use crate::report::{Finding, Result};
use crate::wgsl::layout::{BAD_WAIT, GAP_LOG, GAPS, KIND_MASK, LOG_LENGTH, LOGGED_CALL, RECORD, SITE_SHIFT};
use crate::wgsl::{Builtin, Interface, Plan};
use crate::wording::byte_size;

pub(super) struct Log<'a> {
    plan: &'a Plan,
    interface: &'a Interface,
    cores: u32,
    /// `None` if there is no log, or once it has been given up.
    trace: Option<Trace>,
    hits: Vec<Hit>,
    /// The next call in the log gives their round.
    undated: Vec<Fault>,
    findings: Vec<Finding>,
    /// So that a fault in a loop is kept once.
    racing_sites: HashSet<[usize; 2]>,
    losing_sites: HashSet<u32>,
}

impl<'a> Log<'a> {
    pub(super) fn new(plan: &'a Plan, interface: &'a Interface, cores: u32) -> Self {
        Self {
            plan,
            interface,
            cores,
            trace: (!plan.map.log.is_empty()).then(|| Trace::new(cores as usize)),
            hits: Vec::new(),
            undated: Vec::new(),
            findings: Vec::new(),
            racing_sites: HashSet::default(),
            losing_sites: HashSet::default(),
        }
    }

    pub(super) fn into_findings(mut self) -> (Vec<Hit>, Vec<Finding>) {
        self.hits.extend(self.undated.into_iter().map(|fault| Hit { round: u32::MAX, fault }));
        (self.hits, self.findings)
    }

    /// Takes what the last batch has logged, and empties the log.
    pub(super) fn drain(&mut self, state: &mut State, memory: &mut Memory) -> Result<()> {
        let (log, length) = (&self.plan.map.log, state.word(LOG_LENGTH));
        if length == 0 {
            return Ok(());
        }
        state.set_word(LOG_LENGTH, 0);
        let Some(mut trace) = self.trace.take() else { return Ok(()) };
        if state.word(GAPS) & GAP_LOG != 0 {
            self.give_up(format!(
                "the cores' accesses between two calls overflow a log of {}",
                byte_size(log.len() as u64 * 4)
            ));
            return Ok(());
        }
        let words = state.read(log.start..log.start + length.min(log.len() as u32), memory)?;
        let mut rest = &words[..];
        while !rest.is_empty() {
            rest = self.follow(&mut trace, rest).ok_or_else(garbled)?;
            if trace.bytes() > limits::TRACE_BYTES {
                self.give_up(format!(
                    "what the cores have read passes the limit of {}",
                    byte_size(limits::TRACE_BYTES)
                ));
                return Ok(());
            }
        }
        self.trace = Some(trace);
        Ok(())
    }

    fn give_up(&mut self, cause: String) {
        let finding = not_explored(format!("the order that notifies give was not followed to the end: {cause}"));
        self.findings.push(finding.with_help("check with fewer cores or smaller buffers"));
    }

    /// Follows the first entry, and returns the rest.
    fn follow<'w>(&mut self, trace: &mut Trace, words: &'w [u32]) -> Option<&'w [u32]> {
        match *words {
            [head, state, a, b, round, ref rest @ ..] if head >= LOGGED_CALL => {
                self.hits.extend(self.undated.drain(..).map(|fault| Hit { round, fault }));
                self.call(trace, self.core(head - LOGGED_CALL)?, state, [a, b]).map(|()| rest)
            }
            [address, token, ref rest @ ..] => self.access(trace, address, token).map(|()| rest),
            _ => None,
        }
    }

    fn core(&self, core: u32) -> Option<ThreadIdx> {
        (core < self.cores).then(|| (core as usize).into())
    }

    fn access(&mut self, trace: &mut Trace, address: u32, token: u32) -> Option<()> {
        let party = |token| Some(Party::new(self.plan, self.plan.site_at(address, token)?, token));
        let own = party(token)?;
        let usage = self.plan.access_site(own.site)?.usage;
        let touch = Touch { cell: address, overwrites: usage.overwrites(), is_atomic: usage.is_atomic() };
        if let Some(rival) = trace.access(self.core(own.core)?, touch, token) {
            let rival = party(rival)?;
            if self.racing_sites.insert([rival.site, own.site]) {
                self.undated.push(Fault::Conflict { address, parties: [rival, own] });
            }
        }
        Some(())
    }

    fn call(&mut self, trace: &mut Trace, core: ThreadIdx, state: u32, [a, b]: [u32; 2]) -> Option<()> {
        let site = self.interface.sites.get((state >> SITE_SHIFT) as usize)?;
        let is_out_of_range = matches!(state & KIND_MASK, RECORD | BAD_WAIT);
        match site.builtin.filter(|_| !is_out_of_range) {
            None => trace.resume(core),
            Some(Builtin::Barrier) => trace.arrive(core),
            Some(Builtin::Wait) => trace.wait(NotifyId { owner: core, index: a }),
            Some(Builtin::Record) => {
                if trace.record(core, NotifyId { owner: self.core(a)?, index: b }) && self.losing_sites.insert(state) {
                    let (recorder, owner) = (format!("core {}", usize::from(core)), format!("core {a}"));
                    self.findings.push(lost_record(
                        &recorder,
                        &format!("notify {b}"),
                        &owner,
                        site.place.clone().into(),
                        false,
                    ));
                }
            }
        }
        Some(())
    }
}
