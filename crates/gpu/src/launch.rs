//! From planned calls to launches. Calls that share a kernel go into one launch, with a table in its parameters.

use std::ptr::NonNull;

use polyop_core::{Error, ErrorKind, Result};
use smallvec::{SmallVec, smallvec};

use crate::ir::{Builder, Kernel, Space, Ty, Value};
use crate::kernels::Spec;
use crate::parts::{Faults, Reader, Record, Report};

/// Threads in every block.
pub(crate) const THREADS: usize = 256;
/// Parameters start with the address of the device's [`Report`], which the queue fills in. Then come the call's tag,
/// whose high half the queue sets to name the op, and the number of calls.
const HEADER_WORDS: usize = 4;
/// The sizes of tables, in words. All of a kernel's parameters are copied at each launch, so a short list gets a
/// small one.
const TABLES: [usize; 3] = [1024, 3072, 8190];

/// What a device can do, as far as planners and kernels must know.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most 32-bit words in a kernel's parameters.
    pub param_words: usize,
    /// Whether it has [`Op::PackBf16`](crate::ir::Op::PackBf16).
    pub packs_bf16: bool,
}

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
            self.spec.walk.name(),
            if self.table.is_some() { "_list" } else { "" }
        )
    }
}

/// Where kernels run.
pub trait Queue {
    /// What kernels may use.
    fn limits(&self) -> Limits;
    /// A number that tells a call from the recent ones, whose faults it must not mix with its own.
    fn number_call(&self) -> u16;
    /// Launches a kernel, from `source` if it is new.
    fn launch(&self, key: &Key, source: &dyn Fn() -> Kernel, blocks: u32, params: &mut [u32]) -> Result<()>;
    /// Runs `body` with device memory that later launches may reuse.
    fn with_scratch(&self, bytes: usize, body: &mut dyn FnMut(NonNull<u8>) -> Result<()>) -> Result<()>;
}

/// What a kernel's body starts from.
pub(crate) struct Entry {
    /// The block's index among those of its call.
    pub block: Value,
    pub reader: Reader,
    pub faults: Faults,
}

/// Writes the body of the kernel for a spec. The number says which call it was planned for.
pub(crate) type Generate<'a> = dyn Fn(&mut Builder, Entry, &Spec, usize) + 'a;

/// Calls with one spec.
struct Group {
    key: Key,
    example: usize,
    /// Where each call's blocks end.
    ends: SmallVec<[u32; 1]>,
    records: SmallVec<[u32; 32]>,
}

/// Collects independent calls, and launches them in as few kernels as their tables allow.
pub(crate) struct Batch<'a> {
    queue: &'a dyn Queue,
    generate: &'a Generate<'a>,
    groups: SmallVec<[Group; 1]>,
    /// The words in the largest table.
    room: usize,
    number: u16,
}

impl<'a> Batch<'a> {
    pub fn new(queue: &'a dyn Queue, generate: &'a Generate<'a>) -> Self {
        Self { queue, generate, groups: SmallVec::new(), number: queue.number_call(), room: queue.limits().param_words }
    }

    /// The number of the group for calls with `spec`.
    #[inline]
    pub fn group(&mut self, spec: Spec, example: usize) -> usize {
        self.groups.iter().position(|group| group.key.spec == spec).unwrap_or_else(|| {
            self.groups.push(Group {
                key: Key { spec, table: None },
                example,
                ends: SmallVec::new(),
                records: SmallVec::new(),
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
            record.long(0);
        }
        let (record, words, mut next) = (&record.0[..], record.0.len(), 0);
        loop {
            let group = &mut self.groups[index];
            let (first, mut end) = (group.ends.len(), group.ends.last().map_or(0, |&end| end as usize));
            let (fitting, mut len) = ((calls - next).min((self.room - group.table_words()) / (words + 1)), first);
            match fitting {
                1 => group.records.extend_from_slice(record),
                _ => group.records.extend_from_slice(&record.repeat(fitting)),
            }
            group.ends.resize(first + fitting, 0);
            for (copy, slot) in group.records[first * words..].chunks_exact_mut(words).zip(&mut group.ends[first..]) {
                let (blocks, list_index) = patch(next, &mut copy[..own_words]);
                end += blocks;
                if can_fail {
                    copy[own_words] = Report::member(list_index);
                }
                let Ok(end) = i32::try_from(end) else { break };
                (*slot, len, next) = (end.cast_unsigned(), len + 1, next + 1);
            }
            group.ends.truncate(len);
            group.records.truncate(len * words);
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
        let ends = if table.is_some() { &group.ends[..] } else { &[] };
        let (mut params, mut filled): (SmallVec<[u32; 64]>, _) =
            (smallvec![0; table.unwrap_or(HEADER_WORDS + group.records.len())], 2);
        for part in [&[self.number.into(), calls as u32][..], &group.records, ends] {
            params[filled..][..part.len()].copy_from_slice(part);
            filled += part.len();
        }
        group.key.table = table;
        let (key, words, record_words) = (&group.key, params.len(), group.records.len() / calls);
        let source = || {
            let mut b = Builder::new(self.queue.limits());
            let entry = enter(&mut b, table.map(|_| record_words));
            let (faults, record) = (entry.faults, entry.reader.start());
            b.await_turn();
            (self.generate)(&mut b, entry, &key.spec, group.example);
            if key.spec.can_fail {
                let member = b.load(Space::Param, Ty::U32, record, 4 * (record_words - 2), 4)[0];
                faults.report(&mut b, member, None);
            }
            b.finish(key.entry(), words, THREADS)
        };
        self.queue.launch(key, &source, blocks, &mut params)?;
        group.ends.clear();
        group.records.clear();
        Ok(())
    }
}

impl Group {
    fn table_words(&self) -> usize {
        HEADER_WORDS + self.records.len() + self.ends.len()
    }
}

/// Reads the header. With a table, also searches it for the block's call.
fn enter(b: &mut Builder, record_words: Option<usize>) -> Entry {
    let (params, block) = (b.params(), b.block());
    let mut header = Reader::new(params);
    let (report, tag) = (header.read(b, Ty::U64), header.read(b, Ty::U32));
    let faults = Faults::new(b, report, tag);
    let records = b.add(params, 4 * HEADER_WORDS);
    let Some(record_words) = record_words else { return Entry { block, reader: Reader::new(records), faults } };

    let calls = header.read(b, Ty::U32);
    let ends = b.address(records, calls, 4 * record_words);
    let (low, first_block, high) = (b.constant(Ty::U32, 0), b.constant(Ty::U32, 0), b.sub(calls, 1_usize));
    b.repeat(
        |b| b.lt(low, high),
        |b| {
            let sum = b.add(low, high);
            let middle = b.shr(sum, 1_usize);
            let address = b.address(ends, middle, 4);
            let end = b.load(Space::Param, Ty::U32, address, 0, 4)[0];
            let (is_after, next) = (b.le(end, block), b.add(middle, 1_usize));
            for (variable, after, before) in [(low, next, low), (first_block, end, first_block), (high, high, middle)] {
                let value = b.select(is_after, after, before);
                b.assign(variable, value);
            }
        },
    );
    Entry { block: b.sub(block, first_block), reader: Reader::new(b.address(records, low, 4 * record_words)), faults }
}
