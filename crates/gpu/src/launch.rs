//! From planned calls to launches. Calls that share a kernel go into one launch, with a table in its parameters.

use polyop_core::kernel::{Driver, Stage};
use polyop_core::trace::Program;
use polyop_core::{Error, ErrorKind, Result};
use smallvec::SmallVec;

use crate::Limits;
use crate::ir::{Builder, Kernel, Space, Ty, Value};
use crate::kernels::{Entry, Spec};
use crate::parts::{Faults, Reader, Record, Report};

/// Parameters start with the address of the device's [`Report`], which the queue fills in. Then come the call's tag,
/// whose high half the queue sets to name the op, and the number of calls.
const HEADER_WORDS: usize = 4;
/// The sizes of tables, in words. All of a kernel's parameters are copied at each launch, so a short list gets a
/// small one.
const TABLES: [usize; 3] = [1024, 3072, 8190];

/// What tells one kernel from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    spec: Spec,
    /// The words of its table, if it takes a list of calls.
    table: Option<usize>,
}

impl Key {
    /// The name of its op.
    pub fn op(&self) -> &'static str {
        self.spec.op.name()
    }

    /// The name of its entry point, as a profiler shows it.
    pub fn entry(&self) -> String {
        let op: String = self.op().chars().filter(char::is_ascii_alphanumeric).collect();
        format!(
            "polyop_{op}_{}_{}{}",
            self.spec.compute,
            self.spec.walk.template().name(),
            if self.table.is_some() { "_list" } else { "" }
        )
    }
}

/// One run of a kernel.
pub struct Launch<'a> {
    /// Which kernel it is.
    pub key: &'a Key,
    /// Writes the kernel, for a queue to which it is new.
    pub generate: &'a dyn Fn() -> Kernel,
    /// The number of its blocks, from 1 to `i32::MAX`.
    pub blocks: u32,
    /// The threads in each.
    pub threads: u32,
    params: &'a mut [u32],
}

impl Launch<'_> {
    /// Its parameters, given the address of the device's [`Report`] and the kernel's tag in its [`Cache`](crate::Cache).
    #[inline]
    pub fn params(&mut self, report: u64, tag: u32) -> &mut [u32] {
        (self.params[0], self.params[1]) = (report as u32, (report >> 32) as u32);
        self.params[2] |= tag;
        self.params
    }
}

impl std::fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {} blocks", self.key.entry(), self.blocks)
    }
}

/// Where kernels run, one after the other.
pub trait Queue: Driver {
    /// What kernels may use.
    fn limits(&self) -> &Limits;
    /// A number that tells a call from the recent ones, whose faults it must not mix with its own.
    fn number_call(&self) -> u16;
    /// Queues a kernel.
    fn launch(&self, launch: Launch<'_>) -> Result<()>;
}

/// Gives `launch` the address of some device memory, which lasts until the work that it queues is done.
pub(crate) fn with_scratch(queue: &dyn Queue, bytes: usize, launch: impl FnOnce(usize) -> Result<()>) -> Result<()> {
    let scratch = (bytes > 0).then(|| queue.allocate(bytes)).transpose()?;
    let result = launch(scratch.map_or(0, |scratch| scratch.addr().get()));
    // SAFETY: it was allocated above, and a driver frees after the work that has been queued.
    scratch.into_iter().for_each(|scratch| unsafe { queue.free(scratch, bytes) });
    result
}

/// Traces a stage of the call with some number, or else its formula for an element.
pub(crate) type Trace<'a> = dyn Fn(usize, Option<Stage>) -> Program + 'a;

/// Calls with one spec.
struct Group {
    key: Key,
    example: usize,
    /// Where each call's blocks end.
    ends: SmallVec<[u32; 1]>,
    /// Room for the header, and then each call's record.
    params: SmallVec<[u32; 36]>,
}

/// Collects independent calls, and launches them in as few kernels as their tables allow.
pub(crate) struct Batch<'a> {
    queue: &'a dyn Queue,
    trace: &'a Trace<'a>,
    groups: SmallVec<[Group; 1]>,
    /// The words in the largest table.
    room: usize,
    number: u16,
}

impl<'a> Batch<'a> {
    pub fn new(queue: &'a dyn Queue, trace: &'a Trace<'a>) -> Self {
        Self { queue, trace, groups: SmallVec::new(), number: queue.number_call(), room: queue.limits().param_words }
    }

    /// Launches a call that is in no list.
    pub fn launch_one(
        queue: &'a dyn Queue,
        trace: &'a Trace<'a>,
        spec: Spec,
        record: &mut Record,
        blocks: usize,
    ) -> Result<()> {
        let mut batch = Self::new(queue, trace);
        let group = batch.group(spec, 0);
        batch.add(group, record, 1, |_, _| (blocks, None))?;
        batch.finish()
    }

    /// The number of the group for calls with `spec`.
    #[inline]
    pub fn group(&mut self, spec: Spec, example: usize) -> usize {
        self.groups.iter().position(|group| group.key.spec == spec).unwrap_or_else(|| {
            self.groups.push(Group {
                key: Key { spec, table: None },
                example,
                ends: SmallVec::new(),
                params: SmallVec::from_buf_and_len([0; _], HEADER_WORDS),
            });
            self.groups.len() - 1
        })
    }

    /// Adds calls to a group, which is launched whenever it is full. They differ from `record` only in what `patch`
    /// rewrites. It gives each one's blocks, and its position in the list.
    #[inline]
    pub fn add(
        &mut self,
        index: usize,
        record: &mut Record,
        calls: usize,
        patch: impl Fn(usize, &mut [u32]) -> (usize, Option<usize>),
    ) -> Result<()> {
        record.align();
        // Where a formula can meet a fault, the record ends with the member that a report will name.
        let (own_words, can_fail) = (record.0.len(), self.groups[index].key.spec.can_fail);
        if can_fail {
            record.one(Ty::U64, 0);
        }
        let (record, words, mut next) = (&record.0[..], record.0.len(), 0);
        loop {
            let group = &mut self.groups[index];
            let (first, mut end) = (group.ends.len(), group.ends.last().map_or(0, |&end| end as usize));
            let (fitting, mut len) = ((calls - next).min((self.room - group.table_words()) / (words + 1)), first);
            if fitting > 1 {
                group.params.reserve_exact(self.room - group.params.len());
            }
            repeat(&mut group.params, record, fitting);
            group.ends.resize(first + fitting, 0);
            let copies = group.params[HEADER_WORDS + first * words..].chunks_exact_mut(words);
            for (copy, slot) in copies.zip(&mut group.ends[first..]) {
                let (blocks, list_index) = patch(next, &mut copy[..own_words]);
                end += blocks;
                if can_fail {
                    copy[own_words] = Report::member(list_index);
                }
                let Ok(end) = i32::try_from(end) else { break };
                (*slot, len, next) = (end.cast_unsigned(), len + 1, next + 1);
            }
            group.ends.truncate(len);
            group.params.truncate(HEADER_WORDS + len * words);
            match (next == calls, len) {
                (true, _) => return Ok(()),
                (false, 0) => return Err(Error::new(ErrorKind::Shape, "the call has more work than a launch holds")),
                (false, _) => self.launch(index)?,
            }
        }
    }

    pub fn finish(mut self) -> Result<()> {
        if let [first, _, ..] = &self.groups[..] {
            let (op, kernels) = (first.key.op(), self.groups.len());
            tracing::debug!(op, kernels, "splitting a list whose tensors differ in dtype or layout");
        }
        (0..self.groups.len()).try_for_each(|index| self.launch(index))
    }

    fn launch(&mut self, index: usize) -> Result<()> {
        let group = &mut self.groups[index];
        let (calls, Some(&blocks)) = (group.ends.len(), group.ends.last()) else { return Ok(()) };
        let table = TABLES.into_iter().find(|&words| calls > 1 && words >= group.table_words());
        let record_words = (group.params.len() - HEADER_WORDS) / calls;
        group.params[..HEADER_WORDS].copy_from_slice(&[0, 0, self.number.into(), calls as u32]);
        if let Some(words) = table {
            let mut params = std::mem::take(&mut group.params).into_vec();
            params.extend_from_slice(&group.ends);
            params.resize(words, 0);
            group.params = params.into();
        }
        group.key.table = table;
        let (key, words) = (&group.key, group.params.len());
        let threads = key.spec.walk.template().threads(self.queue.limits());
        let generate = || {
            let mut b = Builder::new(Limits { threads, ..*self.queue.limits() });
            let (block, reader, faults) = enter(&mut b, table.map(|_| record_words));
            // With several lookups, or members, the least index might be reported with another's bound.
            let names_index = key.spec.operands.lookups() == 1 && table.is_none();
            let faults = if names_index { faults.naming_index(&mut b, Ty::S64) } else { faults };
            b.await_turn();
            let (bound, trace) = (key.spec.operands.read(&mut b, reader), &|stage| (self.trace)(group.example, stage));
            key.spec.walk.template().generate(&mut b, Entry { block, reader, faults, bound, trace });
            if key.spec.can_fail {
                let member = b.load(Space::Param, Ty::U32, reader.0, 4 * (record_words - 2), 4)[0];
                faults.report(&mut b, member);
            }
            Kernel {
                name: key.entry(),
                param_words: words,
                threads,
                resident: key.spec.walk.template().resident(),
                function: b.finish(),
            }
        };
        self.queue.launch(Launch {
            key,
            generate: &generate,
            blocks,
            threads: threads as u32,
            params: &mut group.params,
        })?;
        group.ends.clear();
        group.params.truncate(HEADER_WORDS);
        Ok(())
    }
}

impl Group {
    fn table_words(&self) -> usize {
        self.params.len() + self.ends.len()
    }
}

/// Adds so many copies of a record, in a few moves that double.
#[inline]
fn repeat(params: &mut SmallVec<[u32; 36]>, record: &[u32], count: usize) {
    if count < 2 {
        return params.extend_from_slice(&record[..count * record.len()]);
    }
    let mut all = std::mem::take(params).into_vec();
    let (start, end) = (all.len(), all.len() + count * record.len());
    all.extend_from_slice(record);
    while all.len() < end {
        all.extend_from_within(start..all.len().min(start + end - all.len()));
    }
    *params = all.into();
}

/// Reads the header, and gives the block's index among those of its call, and that call's record. With a table, it
/// searches for the call.
fn enter(b: &mut Builder, record_words: Option<usize>) -> (Value, Reader, Faults) {
    let (params, block) = (b.params(), b.block());
    let [report, tag, calls] = [(Ty::U64, 0), (Ty::U32, 2), (Ty::U32, 3)]
        .map(|(ty, word)| b.load(Space::Param, ty, params, 4 * word, ty.bits() / 8)[0]);
    let (faults, records) = (Faults::new(b, report, tag), b.add(params, 4 * HEADER_WORDS));
    let Some(record_words) = record_words else { return (block, Reader(records), faults) };

    let ends = b.address(records, calls, 4 * record_words);
    let (zero, last) = (b.constant(Ty::U32, 0), b.sub(calls, 1_usize));
    let end_of = |b: &mut Builder, call: Value| {
        let address = b.address(ends, call, 4);
        b.load(Space::Param, Ty::U32, address, 0, 4)[0]
    };
    let call = b.search([zero, last], 2, |b, call| {
        let end = end_of(b, call);
        b.le(end, block)
    });
    let (is_later, before) = (b.lt(zero, call), b.sub(call, 1_usize));
    let before = b.select(is_later, before, zero);
    let end = end_of(b, before);
    let first_block = b.select(is_later, end, zero);
    (b.sub(block, first_block), Reader(b.address(records, call, 4 * record_words)), faults)
}
