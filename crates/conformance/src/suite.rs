//! Which cases run, and running them on several threads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use polyop::table::{self, Schema};
use polyop::{Category, DType, Device};

use crate::case::Case;
use crate::draw::Draw;
use crate::judge::{Evidence, Verdict, judge, mix};
use crate::reference::{self, Closure, Reference, RowClosure};
use crate::report::{Counts, Entry, Failure, Report};
use crate::shrink::shrink;

/// The cases that are long for a narrow dtype, which chance alone seldom makes them. Quick samples end before them.
const LONG_CASES: [usize; 2] = [40, 41];

/// A seeded set of cases for the ops in the program's [`table`].
///
/// ```
/// use polyop_conformance::Suite;
///
/// let report = Suite::new().only(["gcd", "sum"]).cases(4).seed(7).run(&polyop::Device::cpu());
/// assert!(report.passed(), "{report}");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Suite {
    seed: u64,
    cases: usize,
    patterns: usize,
    only: Option<Vec<String>>,
    dtypes: Vec<DType>,
    closures: BTreeMap<String, Arc<dyn Reference>>,
    /// Which share of the subjects it runs, and of how many.
    share: (usize, usize),
}

/// One op with one dtype.
struct Subject {
    /// Its place among the subjects of all shares.
    position: usize,
    schema: &'static Schema,
    dtype: DType,
    reference: Option<Arc<dyn Reference>>,
    /// Whether the suite itself must have a reference for it.
    promises: bool,
}

/// Subjects are dealt out in rounds that each start one further on, so that no share gets all of a slow dtype.
fn share_of(position: usize, count: usize) -> usize {
    (position + position / count) % count
}

/// The ops that have a form of this name, which may start with its module. A user's op hides a built-in.
fn named(name: &str) -> impl Iterator<Item = &'static Schema> {
    let found = table::find(name).ok().map(|(schema, _)| schema);
    table::ops().into_iter().filter(move |&schema| found.map_or(schema.name() == name, |one| std::ptr::eq(one, schema)))
}

#[derive(Default)]
struct Tally {
    counts: Counts,
    evidence: Evidence,
    /// The failed case with the least number, and what was wrong.
    first_failure: Option<(usize, String)>,
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, cases, patterns, only, dtypes, .. } = self;
        write!(
            f,
            "Suite {{ seed: {seed}, cases: {cases}, patterns: {patterns}, only: {only:?}, dtypes: {dtypes:?}, .. }}"
        )
    }
}

impl Suite {
    /// The default of [`cases`](Self::cases).
    pub const CASES: usize = 96;
    /// The default of [`patterns`](Self::patterns).
    pub const PATTERNS: usize = 16;

    /// Every op, with over 100,000 cases in all.
    pub fn new() -> Self {
        let (dtypes, closures) = (DType::ALL.into(), BTreeMap::new());
        Self { seed: 0, cases: Self::CASES, patterns: Self::PATTERNS, only: None, dtypes, closures, share: (0, 1) }
    }

    /// Picks other cases. A seed gives the same ones on every machine.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of cases for each op and dtype.
    pub fn cases(self, cases: usize) -> Self {
        Self { cases, ..self }
    }

    /// How many choices of form, layouts and operand dtypes those cases share, at least 1. A GPU compiles kernels
    /// for each.
    pub fn patterns(self, patterns: usize) -> Self {
        Self { patterns: patterns.max(1), ..self }
    }

    /// Keeps only these ops, in all their forms. A name that is not in the table fails the run.
    pub fn only(self, ops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(ops.into_iter().map(Into::into).collect()), ..self }
    }

    /// Keeps only these dtypes of an op's first operand.
    pub fn dtypes(self, dtypes: impl IntoIterator<Item = DType>) -> Self {
        Self { dtypes: dtypes.into_iter().collect(), ..self }
    }

    /// Keeps share number `index` of `count`, for one of several processes. [`Report::join`] puts the reports together.
    pub fn share(self, index: usize, count: usize) -> Self {
        Self { share: (index, count.max(1)), ..self }
    }

    /// Gives an elementwise op of `N` operands and one result a reference, which it must match within `ulps`
    /// of the precision that it computes in. The closure may give `None` where it has no opinion.
    ///
    /// The op runs in each real dtype that it takes, with its options at their defaults.
    pub fn reference<const N: usize, R: Into<Option<f64>>>(
        mut self,
        op: &str,
        ulps: f64,
        reference: impl Fn([f64; N]) -> R + Send + Sync + 'static,
    ) -> Self {
        self.closures.insert(op.into(), Arc::new(Closure::new(ulps, reference)));
        self
    }

    /// Gives a row-wise op or a scan of `N` operands and one result a reference. The closure gets one row of each
    /// operand, and gives a result for each element. Each must match within `ulps` of the row's greatest result, in the
    /// precision that the op computes in.
    ///
    /// The op runs in each real dtype that it takes, with its options at their defaults. Values lie from -1 to 1, and a
    /// mask is set where its operand is not 0.
    pub fn row_reference<const N: usize>(
        mut self,
        op: &str,
        ulps: f64,
        reference: impl Fn([&[f64]; N]) -> Vec<f64> + Send + Sync + 'static,
    ) -> Self {
        self.closures.insert(op.into(), Arc::new(RowClosure::new(ulps, reference)));
        self
    }

    /// Runs the cases on `device`, on as many threads of its own as Rayon's pool has. Their ops use the global pool.
    pub fn run(&self, device: &Device) -> Report {
        self.run_with_progress(device, |_, _| {})
    }

    /// [`run`](Self::run), which tells `progress` how many cases are done, and of how many.
    pub fn run_with_progress(&self, device: &Device, progress: impl Fn(usize, usize) + Sync) -> Report {
        let mut report = Report { device: device.to_string(), seed: self.seed, ..Report::default() };
        report.failures = self.mistakes();
        if !report.failures.is_empty() {
            report.total.failed = report.failures.len();
            return report;
        }
        let subjects = self.subjects();
        let runnable: Vec<_> = (0..subjects.len()).filter(|&index| subjects[index].reference.is_some()).collect();
        let tallies: Vec<Mutex<Tally>> = subjects.iter().map(|_| Mutex::default()).collect();
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        // One thread takes all the cases of a pattern, so that no two wait for the same kernel.
        let work = || {
            let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for job in jobs.take_while(|&job| job < runnable.len().saturating_mul(self.patterns.min(self.cases))) {
                let index = runnable[job % runnable.len()];
                for number in (job / runnable.len()..self.cases).step_by(self.patterns) {
                    let verdict =
                        match subjects[index].schema.claims().iter().all(|&claim| device.backend().claims(claim)) {
                            true => judge(&self.case(&subjects[index], number, 0, usize::MAX), device),
                            false => Verdict::Lacking,
                        };
                    tallies[index].lock().expect("tallying does not panic").record(number, verdict);
                    progress(done.fetch_add(1, Ordering::Relaxed) + 1, runnable.len().saturating_mul(self.cases));
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..rayon::current_num_threads() {
                scope.spawn(work);
            }
        });
        let tallies = tallies.into_iter().map(|tally| tally.into_inner().expect("tallying does not panic"));
        subjects.iter().zip(tallies).for_each(|(subject, tally)| self.enter(subject, tally, device, &mut report));
        report
    }

    /// The names that are no ops, and the closures that do not suit theirs.
    fn mistakes(&self) -> Vec<Failure> {
        let mistake = |name: &String| match (named(name).next(), self.closures.get(name)) {
            (None, _) => Some("there is no such op; `table::ops` and `polyop ops` list them".into()),
            (Some(_), closure) => named(name).find_map(|schema| closure?.misfit(schema)),
        };
        let names: BTreeSet<_> = self.only.iter().flatten().chain(self.closures.keys()).collect();
        let failure =
            |name: &String| Some(Failure { op: name.clone(), dtype: None, message: mistake(name)?, request: None });
        names.into_iter().filter_map(failure).collect()
    }

    fn subjects(&self) -> Vec<Subject> {
        let only: Option<Vec<_>> = self.only.as_ref().map(|only| only.iter().flat_map(|op| named(op)).collect());
        let closures: Vec<_> =
            self.closures.iter().flat_map(|(op, closure)| named(op).map(move |schema| (schema, closure))).collect();
        let chosen =
            |schema: &&Schema| only.as_ref().is_none_or(|only| only.iter().any(|op| std::ptr::eq(*op, *schema)));
        let subject = |schema: &'static Schema, dtype: DType| {
            let closure = closures.iter().find(|(op, _)| std::ptr::eq(*op, schema)).map(|&(_, closure)| closure);
            let promises = schema.is_builtin() && closure.is_none();
            let reference = match closure {
                Some(closure) => Some(closure.clone()),
                None => reference::builtin(schema.name()).filter(|_| promises).map(Arc::from),
            };
            let reference = reference.filter(|reference| reference.covers(dtype));
            let promised = promises && reference.is_some() && dtype != DType::Bool;
            (promised || schema.dtypes().contains(&dtype)).then_some(Subject {
                position: 0,
                schema,
                dtype,
                reference,
                promises,
            })
        };
        let ops = table::ops().into_iter().filter(chosen);
        let dtypes = DType::ALL.iter().filter(|dtype| self.dtypes.contains(dtype));
        let all = ops.flat_map(|schema| dtypes.clone().filter_map(move |&dtype| subject(schema, dtype)));
        let numbered = all.enumerate().filter(|&(position, _)| share_of(position, self.share.1) == self.share.0);
        numbered.map(|(position, subject)| Subject { position, ..subject }).collect()
    }

    /// Case `number` of a subject. Another `attempt` keeps its pattern, and changes its lengths and values.
    fn case(&self, subject: &Subject, number: usize, attempt: u64, limit: usize) -> Case {
        let Subject { schema, dtype, reference, .. } = subject;
        let seed = [schema.name(), dtype.name()].concat().bytes().map(u64::from).fold(self.seed, mix);
        let pattern = Rng::with_seed(mix(seed, (number % self.patterns) as u64));
        let data = Rng::with_seed(mix(mix(!seed, number as u64), attempt));
        let reference = reference.as_ref().expect("only a subject with a reference has cases");
        let is_long = LONG_CASES.contains(&number) && dtype.category() <= Category::Int && dtype.size() <= 2;
        reference.case(&mut Draw { schema, dtype: *dtype, pattern, data, limit, is_long })
    }

    /// A small case that fails, of the same pattern as case `number`.
    fn small_failure(&self, subject: &Subject, number: usize, message: String, device: &Device) -> (String, Case) {
        let limits = [1, 2, 4, 9, 17, 33, 65, 257].into_iter();
        let smaller = limits.flat_map(|limit| (1..=24).map(move |attempt| self.case(subject, number, attempt, limit)));
        shrink((message, self.case(subject, number, 0, usize::MAX)), smaller, device)
    }

    /// Enters what a subject's cases gave in the report.
    fn enter(&self, subject: &Subject, tally: Tally, device: &Device, report: &mut Report) {
        let (Tally { mut counts, evidence, first_failure }, op) = (tally, subject.schema.name());
        let mut fail = |message, request| {
            report.failures.push(Failure { op: op.into(), dtype: Some(subject.dtype), message, request });
        };
        if let Some((number, message)) = first_failure {
            let (message, case) = self.small_failure(subject, number, message, device);
            fail(format!("{message}, in {case}"), subject.schema.is_builtin().then(|| case.request()));
        } else if subject.reference.is_none() && subject.promises {
            counts.failed = 1;
            fail("the op takes this dtype, but the suite has no reference for it".into(), None);
        } else if subject.reference.is_none() {
            counts.skipped = self.cases;
        }
        report.judged_elements += evidence.judged;
        report.open_elements += evidence.open;
        report.add(Entry {
            op: op.into(),
            dtype: subject.dtype,
            counts,
            position: subject.position,
            digest: evidence.digest,
        });
    }
}

impl Tally {
    fn record(&mut self, number: usize, verdict: Verdict) {
        match verdict {
            Verdict::Passed(evidence) => {
                self.counts.passed += 1;
                self.evidence.judged += evidence.judged;
                self.evidence.open += evidence.open;
                // A sum, because cases finish in any order.
                self.evidence.digest = self.evidence.digest.wrapping_add(mix(evidence.digest, number as u64));
            }
            Verdict::Lacking => self.counts.lacking += 1,
            Verdict::Unsupported => self.counts.unsupported += 1,
            Verdict::Failed(message) => {
                self.counts.failed += 1;
                if self.first_failure.as_ref().is_none_or(|(first, _)| number < *first) {
                    self.first_failure = Some((number, message));
                }
            }
        }
    }
}
