//! The report of a run of the suite, as a table and as JSON.

use std::fmt;

use polyop::DType;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::judge::mix;

/// The results of a [`Suite`](crate::Suite) on one device. It prints as a table of op by dtype.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The device's name.
    pub device: String,
    /// The seed of the cases.
    pub seed: u64,
    /// The counts over all ops and dtypes.
    pub total: Counts,
    /// Result elements that were held against a reference.
    pub judged_elements: u64,
    /// Result elements for which polyop promises no particular value.
    pub open_elements: u64,
    /// A hash of every result's bits. It is the same at each SIMD level and thread count.
    #[serde(serialize_with = "hexadecimal", deserialize_with = "from_hexadecimal")]
    pub digest: u64,
    /// Each op with each dtype that it takes.
    pub entries: Vec<Entry>,
    /// One failure for each entry that has any.
    pub failures: Vec<Failure>,
}

/// Numbers of cases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Those that gave what they must.
    pub passed: usize,
    /// Those that did not.
    pub failed: usize,
    /// Those that the backend has no kernel for.
    pub unsupported: usize,
    /// Those that did not run, because a user's op has no reference.
    pub skipped: usize,
    /// Those with a dtype that the device does not [support](polyop::Device::supports), and refused, and those of an op
    /// that its backend does not [claim](polyop::kernel::Claim).
    #[serde(default)]
    pub lacking: usize,
}

/// The cases of one op and dtype.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The op's name.
    pub op: String,
    /// Its first operand's dtype.
    #[serde(serialize_with = "name", deserialize_with = "named")]
    pub dtype: DType,
    /// How they went.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its place in the whole suite, and the hash of its results.
    pub(crate) position: usize,
    #[serde(serialize_with = "hexadecimal", deserialize_with = "from_hexadecimal")]
    pub(crate) digest: u64,
}

/// A case that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The op's name.
    pub op: String,
    /// The dtype, unless the op's name or reference is at fault.
    #[serde(serialize_with = "name", deserialize_with = "named_or_none")]
    pub dtype: Option<DType>,
    /// What was wrong, and in which call.
    pub message: String,
    /// A small case with the fault, as a line for `polyop eval`. That has only the built-in ops.
    pub request: Option<String>,
}

fn name<S: Serializer>(dtype: &(impl Copy + Into<Option<DType>>), serializer: S) -> Result<S::Ok, S::Error> {
    (*dtype).into().map(DType::name).serialize(serializer)
}

fn hexadecimal<S: Serializer>(digest: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{digest:016x}"))
}

fn named<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

fn named_or_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<DType>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|name| name.parse().map_err(D::Error::custom)).transpose()
}

fn from_hexadecimal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(D::Error::custom)
}

impl Report {
    /// The report of a whole suite, from that of each of its [shares](crate::Suite::share), once and in any order.
    pub fn join(shares: impl IntoIterator<Item = Self>) -> Self {
        let (mut whole, mut entries) = (Self::default(), Vec::new());
        for share in shares {
            // A mistake in the suite itself has no entry, and is the same in every share.
            if share.entries.is_empty() && !share.failures.is_empty() {
                return share;
            }
            (whole.device, whole.seed) = (share.device, share.seed);
            whole.judged_elements += share.judged_elements;
            whole.open_elements += share.open_elements;
            whole.failures.extend(share.failures);
            entries.extend(share.entries);
        }
        entries.sort_by_key(|entry| entry.position);
        whole.failures.sort_by_cached_key(|failure| {
            entries.iter().position(|entry| entry.op == failure.op && Some(entry.dtype) == failure.dtype)
        });
        entries.into_iter().for_each(|entry| whole.add(entry));
        whole
    }

    pub(crate) fn add(&mut self, entry: Entry) {
        self.total += entry.counts;
        self.digest = mix(self.digest, entry.digest);
        self.entries.push(entry);
    }

    /// Whether no case failed or lacked a kernel, and at least one element was judged.
    pub fn passed(&self) -> bool {
        self.total.failed + self.total.unsupported == 0 && self.judged_elements > 0
    }

    fn table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.entries.iter().map(|entry| entry.op.len()).max().unwrap_or(0);
        write!(f, "{:width$}", "")?;
        DType::ALL.iter().try_for_each(|dtype| write!(f, " {dtype:>5}"))?;
        for row in self.entries.chunk_by(|a, b| a.op == b.op) {
            write!(f, "\n{:width$}", row[0].op)?;
            for dtype in DType::ALL {
                let text = match row.iter().find(|entry| entry.dtype == *dtype).map(|entry| entry.counts) {
                    Some(Counts { failed: failed @ 1.., .. }) => format!("!{failed}"),
                    Some(Counts { unsupported: 1.., .. }) => "-".into(),
                    Some(Counts { skipped: 1.., .. }) => "?".into(),
                    Some(Counts { lacking: 1.., passed: 0, .. }) => "x".into(),
                    Some(Counts { passed, .. }) => passed.to_string(),
                    None => ".".into(),
                };
                write!(f, " {text:>5}")?;
            }
        }
        writeln!(f, "\n\nN passed   !N failed   - unsupported   ? no reference   . the op does not take this dtype\n")
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.unsupported += other.unsupported;
        self.skipped += other.skipped;
        self.lacking += other.lacking;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.entries.is_empty() {
            self.table(f)?;
        }
        for Failure { op, dtype, message, request } in &self.failures {
            writeln!(f, "FAILED {op}{}: {message}", dtype.map(|dtype| format!(" {dtype}")).unwrap_or_default())?;
            if let Some(request) = request {
                writeln!(f, "  echo '{request}' | polyop eval --device {}", self.device)?;
            }
        }
        let Self { device, seed, total: Counts { passed, failed, unsupported, skipped, lacking }, .. } = self;
        writeln!(
            f,
            "{device}, seed {seed}: {passed} passed, {failed} failed, {unsupported} unsupported, {skipped} skipped"
        )?;
        if *lacking > 0 {
            writeln!(
                f,
                "{lacking} more have a dtype that the device lacks, or an op that it does not claim; x marks where all do"
            )?;
        }
        if *failed == 0 && self.judged_elements == 0 {
            return write!(f, "the run did not judge any element, which is a failure");
        }
        write!(
            f,
            "{} elements judged, {} left open; digest {:016x}",
            self.judged_elements, self.open_elements, self.digest
        )
    }
}
