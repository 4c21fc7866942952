//! Which cases run, and running them on several threads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use polyop::table::{self, Schema};
use polyop::{DType, Device};

use crate::case::Case;
use crate::draw::Draw;
use crate::judge::{Evidence, Verdict, judge, mix};
use crate::reference::{self, Closure, Reference};
use crate::report::{Cell, Counts, Failure, Report};
use crate::shrink::shrink;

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
    closures: BTreeMap<String, Closure>,
}

/// One op with one dtype.
struct Subject {
    schema: &'static Schema,
    dtype: DType,
    reference: Option<Box<dyn Reference>>,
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
        let Self { seed, cases, patterns, only, .. } = self;
        write!(f, "Suite {{ seed: {seed}, cases: {cases}, patterns: {patterns}, only: {only:?}, .. }}")
    }
}

impl Suite {
    /// The default of [`cases`](Self::cases).
    pub const CASES: usize = 96;
    /// The default of [`patterns`](Self::patterns).
    pub const PATTERNS: usize = 16;

    /// Every op, with over 100,000 cases in all.
    pub fn new() -> Self {
        Self { seed: 0, cases: Self::CASES, patterns: Self::PATTERNS, only: None, closures: BTreeMap::new() }
    }

    /// Picks other cases. A seed gives the same ones on every machine.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of cases for each op and dtype.
    pub fn cases(self, cases: usize) -> Self {
        Self { cases, ..self }
    }

    /// How many choices of form, layouts and operand dtypes those cases share. A GPU compiles kernels for each.
    pub fn patterns(self, patterns: usize) -> Self {
        Self { patterns: patterns.max(1), ..self }
    }

    /// Keeps only the ops of these names. A name that is not in the table fails the run.
    pub fn only(self, ops: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(ops.into_iter().map(Into::into).collect()), ..self }
    }

    /// Gives a user's elementwise op of `N` operands and one result a reference, which it must match within `ulps`
    /// of the precision that it computes in. The closure may give `None` where it has no opinion.
    ///
    /// The op runs in each real dtype that it takes, with its options at their defaults.
    pub fn reference<const N: usize, R: Into<Option<f64>>>(
        mut self,
        op: &str,
        ulps: f64,
        reference: impl Fn([f64; N]) -> R + Send + Sync + 'static,
    ) -> Self {
        self.closures.insert(op.into(), Closure::new(ulps, reference));
        self
    }

    /// Runs the cases on `device`, on as many threads as Rayon's pool has.
    pub fn run(&self, device: &Device) -> Report {
        self.run_with_progress(device, |_, _| {})
    }

    /// [`run`](Self::run), which tells `progress` how many cases are done, and of how many.
    pub fn run_with_progress(&self, device: &Device, progress: impl Fn(usize, usize) + Sync) -> Report {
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
                    let verdict = judge(&self.case(&subjects[index], number, 0, usize::MAX), device);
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
        self.report(device, subjects.iter().zip(tallies))
    }

    fn subjects(&self) -> Vec<Subject> {
        let chosen = |schema: &&Schema| self.only.as_ref().is_none_or(|only| only.iter().any(|op| op == schema.name()));
        let subject = |schema: &'static Schema, dtype: DType| {
            let reference = match self.closures.get(schema.name()) {
                _ if schema.is_builtin() => reference::builtin(schema.name()),
                closure => closure.map(|closure| Box::new(closure.clone()) as Box<dyn Reference>),
            };
            let reference = reference.filter(|reference| reference.covers(dtype));
            let promised = schema.is_builtin() && reference.is_some() && dtype != DType::Bool;
            (promised || schema.dtypes().contains(&dtype)).then_some(Subject { schema, dtype, reference })
        };
        let ops = table::ops().into_iter().filter(chosen);
        ops.flat_map(|schema| DType::ALL.iter().filter_map(move |&dtype| subject(schema, dtype))).collect()
    }

    /// Case `number` of a subject. Another `attempt` keeps its pattern, and changes its lengths and values.
    fn case(&self, subject: &Subject, number: usize, attempt: u64, limit: usize) -> Case {
        let Subject { schema, dtype, reference } = subject;
        let seed = [schema.name(), dtype.name()].concat().bytes().map(u64::from).fold(self.seed, mix);
        let pattern = Rng::with_seed(mix(seed, (number % self.patterns) as u64));
        let data = Rng::with_seed(mix(mix(!seed, number as u64), attempt));
        let reference = reference.as_ref().expect("only a subject with a reference has cases");
        reference.case(&mut Draw { schema, dtype: *dtype, pattern, data, limit })
    }

    /// A small case that fails, of the same pattern as case `number`.
    fn small_failure(&self, subject: &Subject, number: usize, message: String, device: &Device) -> (String, Case) {
        let limits = [1, 2, 4, 9, 17, 33, 65, 257].into_iter();
        let smaller = limits.flat_map(|limit| (1..=24).map(move |attempt| self.case(subject, number, attempt, limit)));
        shrink((message, self.case(subject, number, 0, usize::MAX)), smaller, device)
    }

    fn report<'a>(&self, device: &Device, tallies: impl Iterator<Item = (&'a Subject, Tally)>) -> Report {
        let (mut report, mut digest) = (Report { device: device.to_string(), seed: self.seed, ..Report::default() }, 0);
        for (subject, Tally { mut counts, evidence, first_failure }) in tallies {
            let (op, dtype) = (subject.schema.name(), subject.dtype.name());
            if let Some((number, message)) = first_failure {
                let (message, case) = self.small_failure(subject, number, message, device);
                report.failures.push(Failure { op: op.into(), dtype, message, request: Some(case.request()) });
            } else if subject.reference.is_none() && subject.schema.is_builtin() {
                counts.failed = 1;
                report.failures.push(Failure {
                    op: op.into(),
                    dtype,
                    message: "the suite has no reference for it".into(),
                    request: None,
                });
            } else if subject.reference.is_none() {
                counts.unsupported = self.cases;
            }
            report.total += counts;
            report.judged_elements += evidence.judged;
            report.open_elements += evidence.open;
            digest = mix(digest, evidence.digest);
            report.cells.push(Cell { op, dtype, counts });
        }
        for name in self.only.iter().flatten().filter(|name| !report.cells.iter().any(|cell| cell.op == *name)) {
            report.total.failed += 1;
            report.failures.push(Failure {
                op: name.clone(),
                dtype: "",
                message: "there is no such op".into(),
                request: None,
            });
        }
        Report { digest: format!("{digest:016x}"), ..report }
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
