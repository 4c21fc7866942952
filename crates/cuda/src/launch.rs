//! From planned calls to launches. Calls that share a kernel go into one launch, with a table in its parameters.

use std::ops::Range;
use std::ptr::NonNull;

use polyop_core::Result;
use smallvec::SmallVec;

use crate::kernels::Spec;
use crate::ptx::{Builder, Faults, Reader, Record, Reg, Space, Target, Ty};

/// Threads in every block.
pub(crate) const THREADS: usize = 256;
/// The queue fills these words in: the address for faults, and the kernel's tag.
pub(crate) const QUEUE_WORDS: usize = 3;
/// Then comes the number of calls.
const HEADER_WORDS: usize = 4;
/// The sizes of tables, in words. All of a kernel's parameters are copied at each launch, so a short list gets a
/// small one. Only the first works without [`Target::large_params`].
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
            self.spec.walk.name(),
            if self.table.is_some() { "_list" } else { "" }
        )
    }
}

/// Where kernels run.
pub trait Queue {
    /// What kernels may use.
    fn target(&self) -> Target;
    /// Launches a kernel, from `source` if it is new.
    fn launch(&self, key: &Key, source: &dyn Fn() -> String, blocks: u32, params: &mut [u32]) -> Result<()>;
    /// Runs `body` with device memory that later launches may reuse.
    fn with_scratch(&self, bytes: usize, body: &mut dyn FnMut(NonNull<u8>) -> Result<()>) -> Result<()>;
}

/// What a kernel's body starts from.
pub(crate) struct Entry {
    /// The block's index among those of its call.
    pub block: Reg,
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
}

impl<'a> Batch<'a> {
    pub fn new(queue: &'a dyn Queue, generate: &'a Generate<'a>) -> Self {
        Self {
            queue,
            generate,
            groups: SmallVec::new(),
            room: TABLES[if queue.target().large_params { TABLES.len() - 1 } else { 0 }],
        }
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

    /// Adds a call to a group, which is launched first if it is full.
    #[inline]
    pub fn add(&mut self, index: usize, blocks: usize, record: &mut Record) -> Result<()> {
        record.align();
        let group = &self.groups[index];
        let start = group.ends.last().map_or(0, |&end| end as usize);
        if group.table_words() + record.0.len() + 1 > self.room || start + blocks > i32::MAX as usize {
            self.launch(index)?;
        }
        let group = &mut self.groups[index];
        group.ends.push(group.ends.last().unwrap_or(&0) + blocks as u32);
        group.records.extend(record.0.iter().copied());
        Ok(())
    }

    /// Adds calls that differ from `record` only in what `patch` rewrites. It gives each one's blocks.
    #[inline]
    pub fn add_alike(
        &mut self,
        index: usize,
        record: &Record,
        mut calls: Range<usize>,
        patch: impl Fn(usize, &mut [u32]) -> usize,
    ) -> Result<()> {
        let words = record.0.len();
        while !calls.is_empty() {
            let group = &mut self.groups[index];
            let (count, start) =
                (calls.len().min((self.room - group.table_words()) / (words + 1)), group.records.len());
            group.records.insert_from_slice(start, &record.0.repeat(count));
            let mut end = group.ends.last().map_or(0, |&end| end as usize);
            let ends = calls.clone().zip(group.records[start..].chunks_exact_mut(words)).map_while(|(call, record)| {
                end += patch(call, record);
                i32::try_from(end).ok().map(i32::cast_unsigned)
            });
            let before = group.ends.len();
            group.ends.reserve(count);
            group.ends.extend(ends);
            group.records.truncate(group.ends.len() * words);
            calls.start += group.ends.len() - before;
            if !calls.is_empty() {
                self.launch(index)?;
            }
        }
        Ok(())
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
        let mut params = SmallVec::<[u32; 64]>::with_capacity(table.unwrap_or(0));
        params.extend([0, 0, 0, calls as u32]);
        params.extend_from_slice(&group.records);
        if let Some(words) = table {
            params.extend_from_slice(&group.ends);
            params.resize(words, 0);
        }
        group.key.table = table;
        let (key, words, record_words) = (&group.key, params.len(), group.records.len() / calls);
        let source = || {
            let mut b = Builder::new(self.queue.target());
            let entry = enter(&mut b, table.map(|_| record_words));
            (self.generate)(&mut b, entry, &key.spec, group.example);
            b.finish(&key.entry(), 4 * words, THREADS)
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
    let faults = Faults { address: header.read(b, Ty::U64), tag: header.read(b, Ty::U32) };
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
