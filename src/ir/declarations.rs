//! The threads, buffers, counters and barrier groups of a program, within its limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::groups::Groups;
use super::terms::PlainTerms;
use super::{
    BufferDecl, BufferIdx, CounterDecl, CounterIdx, GroupIdx, PerBuffer, PerCounter, PerThread, Profile, Terms,
    ThreadEngine, ThreadIdx,
};
use crate::limits;
use crate::report::{Error, Finding, FindingKind, Site};
use crate::source::{Loops, Origin, Place, Source, Trip};
use crate::wording::{quoted, unknown};

#[derive(Clone)]
pub(crate) struct ThreadDecl {
    pub name: String,
    pub notifies: u32,
    pub engine: ThreadEngine,
    pub origin: Origin,
    /// It stands for a host, which neither records nor waits.
    pub is_host: bool,
    /// For an asynchronous copy, the thread that starts it.
    pub starter: Option<ThreadIdx>,
    /// In a collective whose threads can touch the buffers of other ranks.
    pub rank: Option<u32>,
}

impl ThreadDecl {
    pub(crate) fn new(name: impl Into<String>, notifies: u32, engine: ThreadEngine, origin: Origin) -> Self {
        Self { name: name.into(), notifies, engine, origin, is_host: false, starter: None, rank: None }
    }
}

#[derive(Clone)]
pub(crate) struct Declarations {
    /// Tells this program's handles from another's.
    pub id: u64,
    pub profile: Profile,
    pub source: Option<Arc<Source>>,
    pub loops: Arc<Loops>,
    pub terms: Arc<dyn Terms>,
    pub threads: PerThread<ThreadDecl>,
    pub buffers: PerBuffer<BufferDecl>,
    pub counters: PerCounter<CounterDecl>,
    pub groups: Groups,
    thread_names: HashMap<String, ThreadIdx>,
    buffer_names: HashMap<String, BufferIdx>,
    counter_names: HashMap<String, CounterIdx>,
    notify_count: u64,
}

impl Declarations {
    pub(crate) fn new(profile: Profile, source: Option<Arc<Source>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            profile,
            source,
            loops: Arc::default(),
            terms: Arc::new(PlainTerms),
            threads: PerThread::new(),
            buffers: PerBuffer::new(),
            counters: PerCounter::new(),
            groups: Groups::default(),
            thread_names: HashMap::default(),
            buffer_names: HashMap::default(),
            counter_names: HashMap::default(),
            notify_count: 0,
        }
    }

    /// Whether `count` more threads, with so many notifies each, would be accepted.
    pub(crate) fn allow_threads(&self, count: usize, notifies: u32) -> Result<(), String> {
        let total = self.threads.len().saturating_add(count);
        if total > limits::THREADS {
            return Err(format!("the program passes the limit of {} threads", limits::THREADS));
        }
        self.profile.allow_threads(total, notifies)?;
        self.allow_notifies(notifies, count as u64 * u64::from(notifies))
    }

    /// Whether a kernel may have so many cores.
    pub(crate) fn allow_cores(&self, cores: u32, notifies: u32) -> Result<(), String> {
        self.allow_threads(cores as usize, notifies)
    }

    fn allow_notifies(&self, on_one_thread: u32, added: u64) -> Result<(), String> {
        let limit = limits::NOTIFIES_PER_THREAD;
        if on_one_thread > limit {
            return Err(format!("{on_one_thread} notifies pass the limit of {limit} for one thread"));
        }
        if self.notify_count + added > limits::NOTIFIES {
            return Err(format!("the program passes the limit of {} notifies", limits::NOTIFIES));
        }
        Ok(())
    }

    pub(crate) fn add_thread(&mut self, thread: ThreadDecl) -> Result<ThreadIdx, String> {
        self.allow_threads(1, thread.notifies)?;
        allow_name(&self.thread_names, "thread", &thread.name)?;
        self.thread_names.insert(thread.name.clone(), self.threads.next_key());
        Ok(self.add_described_thread(thread))
    }

    /// Adds a thread that `allow_threads` has allowed. Its name only describes it, and others may have the same.
    pub(crate) fn add_described_thread(&mut self, thread: ThreadDecl) -> ThreadIdx {
        self.notify_count += u64::from(thread.notifies);
        self.threads.push_and_get_key(thread)
    }

    /// Gives a thread a name, which others may have too.
    pub(crate) fn rename_thread(&mut self, thread: ThreadIdx, name: &str) -> Result<(), String> {
        allow_name(&HashMap::<_, ()>::default(), "thread", name)?;
        name.clone_into(&mut self.threads[thread].name);
        Ok(())
    }

    /// Gives a thread at least `notifies` notifies.
    pub(crate) fn grow_notifies(&mut self, thread: ThreadIdx, notifies: u32) -> Result<(), String> {
        let added = notifies.saturating_sub(self.threads[thread].notifies);
        self.profile.allow_threads(self.threads.len(), notifies)?;
        self.allow_notifies(notifies, added.into())?;
        self.notify_count += u64::from(added);
        self.threads[thread].notifies += added;
        Ok(())
    }

    pub(crate) fn allow_buffer(&self, name: &str) -> Result<(), String> {
        self.allow_another_buffer()?;
        allow_name(&self.buffer_names, "buffer", name)
    }

    fn allow_another_buffer(&self) -> Result<(), String> {
        if self.buffers.len() == limits::BUFFERS {
            return Err(format!("the program passes the limit of {} buffers", limits::BUFFERS));
        }
        Ok(())
    }

    /// Adds a buffer whose name only describes it. Others may have the same.
    pub(crate) fn add_described_buffer(&mut self, buffer: BufferDecl) -> Result<BufferIdx, String> {
        self.allow_another_buffer().map(|()| self.buffers.push_and_get_key(buffer))
    }

    pub(crate) fn add_buffer(&mut self, buffer: BufferDecl) -> Result<BufferIdx, String> {
        self.allow_buffer(&buffer.name)?;
        self.buffer_names.insert(buffer.name.clone(), self.buffers.next_key());
        Ok(self.buffers.push_and_get_key(buffer))
    }

    pub(crate) fn add_counter(&mut self, counter: CounterDecl) -> Result<CounterIdx, String> {
        allow_name(&self.counter_names, "counter", &counter.name)?;
        let name = counter.name.clone();
        self.add_described_counter(counter).inspect(|&index| _ = self.counter_names.insert(name, index))
    }

    /// Adds a counter whose name only describes it. Others may have the same.
    pub(crate) fn add_described_counter(&mut self, counter: CounterDecl) -> Result<CounterIdx, String> {
        self.profile.allow_counters()?;
        if self.counters.len() == limits::COUNTERS {
            return Err(format!("the program passes the limit of {} counters", limits::COUNTERS));
        }
        allow_count(counter.initial)?;
        Ok(self.counters.push_and_get_key(counter))
    }

    /// The group of these threads; for `None`, of all that there are so far.
    pub(crate) fn group(&mut self, members: Option<Vec<ThreadIdx>>) -> Result<GroupIdx, String> {
        match members {
            Some(members) => self.groups.of(members),
            None => self.groups.of_all(self.threads.len()),
        }
    }

    pub(crate) fn find_thread(&self, name: &str) -> Option<ThreadIdx> {
        self.thread_names.get(name).copied()
    }

    /// The refusal suggests a name that there is.
    pub(crate) fn buffer_named(&self, name: &str) -> Result<BufferIdx, String> {
        let known = || self.buffers.iter().map(|buffer| &*buffer.name);
        self.buffer_names.get(name).copied().ok_or_else(|| match self.counter_names.contains_key(name) {
            true => format!("`{name}` is a counter, not a buffer"),
            false => unknown("buffer", name, known()),
        })
    }

    pub(crate) fn counter_named(&self, name: &str) -> Result<CounterIdx, String> {
        self.profile.allow_counters()?;
        let known = || self.counters.iter().map(|counter| &*counter.name);
        self.counter_names.get(name).copied().ok_or_else(|| match self.buffer_names.contains_key(name) {
            true => format!("`{name}` is a buffer, not a counter"),
            false => unknown("counter", name, known()),
        })
    }

    pub(crate) fn place(&self, origin: Origin) -> Option<Place> {
        origin.place(self.source.as_ref())
    }

    /// A place with the values of its loops.
    pub(crate) fn site(&self, origin: Origin) -> Site {
        let trip = (origin.trip() != Trip::OUTSIDE).then(|| (self.loops.clone(), origin.trip()));
        Site { trip, ..self.place(origin).into() }
    }

    pub(crate) fn invalid(&self, message: String, origin: Origin) -> Error {
        Finding::new(FindingKind::Invalid, message).at(self.place(origin), "").into()
    }
}

pub(super) fn allow_count(count: u32) -> Result<(), String> {
    if count > limits::COUNTER_VALUE {
        return Err(format!("{count} passes the limit of {} for a counter's value", limits::COUNTER_VALUE));
    }
    Ok(())
}

fn allow_name<T>(names: &HashMap<String, T>, what: &str, name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > limits::NAME_BYTES {
        return Err(format!("the {what} name {} is not 1 to {} bytes long", quoted(name), limits::NAME_BYTES));
    }
    if names.contains_key(name) {
        return Err(format!("there is already a {what} named `{name}`"));
    }
    Ok(())
}
