//! The threads, buffers and barrier groups of a program, and what findings call them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Action, CoreEngine, ElementType, Profile, ThreadEngine, Values};
use crate::limits;
use crate::report::{Error, Finding, FindingKind};
use crate::source::{Origin, Place, Source};
use crate::wording::{listed, quoted};

#[derive(Clone)]
pub(crate) struct ThreadDecl {
    pub name: String,
    pub notifies: u32,
    pub engine: ThreadEngine,
    /// What each notify stands for, where the user never wrote notifies.
    pub notify_meanings: Vec<String>,
    pub origin: Origin,
}

impl ThreadDecl {
    pub(crate) fn new(name: impl Into<String>, notifies: u32, engine: ThreadEngine, origin: Origin) -> Self {
        Self { name: name.into(), notifies, engine, notify_meanings: Vec::new(), origin }
    }
}

/// How the user thinks of a buffer's elements.
#[derive(Clone)]
pub(crate) enum Shape {
    Flat,
    Matrix { columns: u32 },
    Chunks { elements: u32, title: String },
}

#[derive(Clone)]
pub(crate) struct BufferDecl {
    pub name: String,
    pub element_type: ElementType,
    pub len: u32,
    pub private_to: Option<u32>,
    /// The elements that have an initial value. The others read as zero.
    pub initial: Option<(Range<u32>, Values)>,
    pub shape: Shape,
}

impl BufferDecl {
    pub(crate) fn new(name: &str, element_type: ElementType, len: u64) -> Result<Self, String> {
        let len = match u32::try_from(len) {
            Ok(0) => return Err(format!("buffer `{name}` is empty; it needs at least one element")),
            Ok(len) => len,
            Err(_) => {
                return Err(format!("buffer `{name}` has {len} elements, above the limit of {}", u32::MAX));
            }
        };
        let name = name.to_owned();
        Ok(Self { name, element_type, len, private_to: None, initial: None, shape: Shape::Flat })
    }

    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.len) * self.element_type.size() as u64
    }

    pub(crate) fn initialise(&mut self, values: Values) {
        self.initial = Some((0..self.len, values));
    }

    /// Appends what the elements in `range` hold at the start, packed.
    pub(crate) fn append_initial(&self, bytes: &mut Vec<u8>, range: Range<u32>) {
        let size = self.element_type.size();
        let end = bytes.len() + range.len() * size;
        if let Some((defined, values)) = &self.initial {
            let (from, to) = (range.start.max(defined.start), range.end.min(defined.end));
            if from < to {
                bytes.resize(bytes.len() + (from - range.start) as usize * size, 0);
                let within = (from - defined.start) as usize..(to - defined.start) as usize;
                values.append_to(bytes, self.element_type, within);
            }
        }
        bytes.resize(end, 0);
    }

    /// Names the elements in `ranges`, which are sorted and disjoint.
    pub(crate) fn describe(&self, ranges: &[Range<u32>]) -> String {
        let name = &self.name;
        match &self.shape {
            Shape::Flat => listed(ranges.iter().map(|range| match range.len() {
                1 => format!("`{name}[{}]`", range.start),
                _ => format!("`{name}[{}..{}]`", range.start, range.end),
            })),
            &Shape::Matrix { columns } => {
                let rows = hull(ranges.iter().map(|range| range.start / columns..range.end.div_ceil(columns)));
                let across = hull(ranges.iter().map(|range| {
                    let one_row = range.start / columns == (range.end - 1) / columns;
                    if one_row { range.start % columns..(range.end - 1) % columns + 1 } else { 0..columns }
                }));
                format!("{}, {} of `{name}`", span("row", rows), span("column", across))
            }
            Shape::Chunks { elements, title } => {
                let chunks = ranges.iter().map(|range| range.start / elements..range.end.div_ceil(*elements));
                format!("{} of {title}", listed(chunks.map(|chunks| span("chunk", chunks))))
            }
        }
    }

    /// As short as can be, for a picture.
    pub(crate) fn abbreviate(&self, range: Range<u32>) -> String {
        let Range { start, end } = range;
        let name = match self.shape {
            // Its lane tells the rank.
            Shape::Chunks { .. } if self.name.starts_with("fifo") => return "fifo".to_owned(),
            Shape::Chunks { .. } => self.name.rsplit('.').next().unwrap_or(&self.name),
            _ => &self.name,
        };
        match self.shape {
            _ if end - start == self.len => name.to_owned(),
            Shape::Matrix { columns } if start % columns == 0 && end % columns == 0 => {
                format!("{name}[{}:{}]", start / columns, end / columns)
            }
            Shape::Matrix { columns } => {
                format!("{name}[{}, {}:{}]", start / columns, start % columns, (end - 1) % columns + 1)
            }
            _ if end - start == 1 => format!("{name}[{start}]"),
            _ => format!("{name}[{start}..{end}]"),
        }
    }

    pub(crate) fn describe_range(&self, range: Range<u32>) -> String {
        self.describe(std::slice::from_ref(&range))
    }
}

fn hull(ranges: impl Iterator<Item = Range<u32>>) -> Range<u32> {
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

fn span(noun: &str, range: Range<u32>) -> String {
    match range.len() {
        1 => format!("{noun} {}", range.start),
        _ => format!("{noun}s {}..{}", range.start, range.end),
    }
}

/// The terms in which findings speak.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vocabulary {
    Threads,
    /// Ranks, thread blocks, steps and chunks.
    Schedule,
}

#[derive(Clone)]
pub(crate) struct Declarations {
    /// Tells this program's handles from another's.
    pub id: u64,
    pub profile: Profile,
    pub source: Option<Arc<Source>>,
    pub vocabulary: Vocabulary,
    pub threads: Vec<ThreadDecl>,
    pub buffers: Vec<BufferDecl>,
    /// Sorted members.
    pub groups: Vec<Arc<[u32]>>,
    thread_names: HashMap<String, u32>,
    buffer_names: HashMap<String, u32>,
    group_members: HashMap<Arc<[u32]>, u32>,
    whole_group: Option<u32>,
    notify_count: u64,
    member_count: u64,
}

impl Declarations {
    pub(crate) fn new(profile: Profile, source: Option<Arc<Source>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            profile,
            source,
            vocabulary: Vocabulary::Threads,
            threads: Vec::new(),
            buffers: Vec::new(),
            groups: Vec::new(),
            thread_names: HashMap::new(),
            buffer_names: HashMap::new(),
            group_members: HashMap::new(),
            whole_group: None,
            notify_count: 0,
            member_count: 0,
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
        if !(1..=limits::CORES).contains(&cores) {
            return Err(format!("a kernel has from 1 to the limit of {} cores, not {cores}", limits::CORES));
        }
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

    pub(crate) fn add_thread(&mut self, thread: ThreadDecl) -> Result<u32, String> {
        self.allow_threads(1, thread.notifies)?;
        allow_name(&self.thread_names, "thread", &thread.name)?;
        let index = self.threads.len() as u32;
        self.thread_names.insert(thread.name.clone(), index);
        self.notify_count += u64::from(thread.notifies);
        self.threads.push(thread);
        self.whole_group = None;
        Ok(index)
    }

    /// Gives a thread at least `notifies` notifies.
    pub(crate) fn grow_notifies(&mut self, thread: u32, notifies: u32) -> Result<(), String> {
        let added = notifies.saturating_sub(self.threads[thread as usize].notifies);
        self.profile.allow_threads(self.threads.len(), notifies)?;
        self.allow_notifies(notifies, added.into())?;
        self.notify_count += u64::from(added);
        self.threads[thread as usize].notifies += added;
        Ok(())
    }

    pub(crate) fn allow_buffer(&self, name: &str) -> Result<(), String> {
        if self.buffers.len() == limits::BUFFERS {
            return Err(format!("the program passes the limit of {} buffers", limits::BUFFERS));
        }
        allow_name(&self.buffer_names, "buffer", name)
    }

    pub(crate) fn add_buffer(&mut self, buffer: BufferDecl) -> Result<u32, String> {
        self.allow_buffer(&buffer.name)?;
        let index = self.buffers.len() as u32;
        self.buffer_names.insert(buffer.name.clone(), index);
        self.buffers.push(buffer);
        Ok(index)
    }

    /// The group of these threads; of all threads for `None`.
    pub(crate) fn group(&mut self, members: Option<Vec<u32>>) -> Result<u32, String> {
        let Some(mut members) = members else {
            if self.whole_group.is_none() {
                self.whole_group = Some(self.group(Some((0..self.threads.len() as u32).collect()))?);
            }
            return Ok(self.whole_group.unwrap_or_default());
        };
        members.sort_unstable();
        members.dedup();
        if let Some(&group) = self.group_members.get(&members[..]) {
            return Ok(group);
        }
        if self.member_count + members.len() as u64 > limits::GROUP_MEMBERS {
            return Err(format!("barrier groups pass the limit of {} members in all", limits::GROUP_MEMBERS));
        }
        self.member_count += members.len() as u64;
        let (group, members) = (self.groups.len() as u32, Arc::<[u32]>::from(members));
        self.group_members.insert(members.clone(), group);
        self.groups.push(members);
        Ok(group)
    }

    pub(crate) fn find_thread(&self, name: &str) -> Option<u32> {
        self.thread_names.get(name).copied()
    }

    pub(crate) fn find_buffer(&self, name: &str) -> Option<u32> {
        self.buffer_names.get(name).copied()
    }

    pub(crate) fn place(&self, origin: Origin) -> Option<Place> {
        origin.place(self.source.as_ref())
    }

    pub(crate) fn invalid(&self, message: String, origin: Origin) -> Error {
        Finding::new(FindingKind::Invalid, message).at(self.place(origin), "").into()
    }

    /// A thread as findings name it; in a schedule, with the step that `origin` is.
    pub(crate) fn actor(&self, thread: usize, origin: Origin) -> String {
        let name = &self.threads[thread].name;
        match (self.vocabulary, origin) {
            (Vocabulary::Threads, _) => format!("`{name}`"),
            (Vocabulary::Schedule, Origin::Step { step, .. }) => format!("{name} step {step}"),
            (Vocabulary::Schedule, _) => name.clone(),
        }
    }

    pub(crate) fn describe_notify(&self, thread: usize, index: u32) -> String {
        let meaning = self.threads[thread].notify_meanings.get(index as usize);
        meaning.cloned().unwrap_or_else(|| format!("notify {index}"))
    }

    /// `barrier `halves` on `tensor` (engine gpsimd)`; empty for any other action.
    pub(crate) fn describe_barrier(&self, barrier: &Action) -> String {
        let Action::Barrier { data, engine, name, .. } = barrier else {
            return String::new();
        };
        let barrier = name.as_ref().map_or("the barrier".into(), |name| format!("barrier `{name}`"));
        let data = &self.buffers[*data as usize].name;
        match engine {
            CoreEngine::Unknown => format!("{barrier} on `{data}`"),
            _ => format!("{barrier} on `{data}` (engine {engine})"),
        }
    }
}

fn allow_name(names: &HashMap<String, u32>, what: &str, name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > limits::NAME_BYTES {
        return Err(format!("the {what} name {} is not 1 to {} bytes long", quoted(name), limits::NAME_BYTES));
    }
    if names.contains_key(name) {
        return Err(format!("there is already a {what} named `{name}`"));
    }
    Ok(())
}
