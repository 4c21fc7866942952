//! Runs chunks of work on the calling thread and on helpers from its Rayon pool.
//!
//! Rayon's own entry points park a caller that is outside the pool, and wait for jobs that have not even
//! started: tens of microseconds a call. Here the caller works, and waits only for helpers that have joined.
//! A helper lingers briefly afterwards, so that a sequence of ops does not wake it each time.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use polyop_core::Result;
use polyop_core::lanes::Fault;

use crate::schedule::{Schedule, share};

const LINGER: Duration = Duration::from_micros(100);

/// Does one chunk, and gives its fault.
type Work<'a> = dyn Fn(usize) -> Option<Fault> + Sync + 'a;

/// Lets helpers read plans, which hold raw pointers. Chunks must write disjoint memory.
pub(crate) struct Lent<T>(pub T);

// SAFETY: a plan is only read, and the kernels in this crate give each element to one chunk.
unsafe impl<T> Sync for Lent<T> {}

impl<T> Lent<T> {
    /// A method, so that a closure captures the wrapper and not its field.
    pub fn get(&self) -> &T {
        &self.0
    }
}

/// Runs a list of items in one parallel region. Each has a number of equal tasks and an estimated duration in
/// nanoseconds, and `work` does some of one item's tasks.
pub(crate) fn run_list(
    items: impl Iterator<Item = (usize, usize)>,
    work: &(dyn Fn(usize, Range<usize>) -> Option<Fault> + Sync),
) -> Result<()> {
    let schedule = Schedule::new(items, rayon::current_num_threads);
    let work = |chunk| schedule.pieces(chunk).fold(None, |fault, (item, tasks)| work(item, tasks).or(fault));
    let fault = if schedule.threads > 1 { run_together(schedule.chunks, schedule.threads, &work) } else { work(0) };
    fault.map_or(Ok(()), |fault| Err(fault.into()))
}

const OPEN: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;
const EPOCH: u64 = 1 << 32;

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// The next chunk of this seat's share. Keeping to its share keeps a thread's data in its cache.
    next: AtomicUsize,
    taken: AtomicBool,
}

#[derive(Clone, Copy)]
struct Job {
    work: *const Work<'static>,
    chunks: usize,
}

enum Failure {
    Fault(Fault),
    Panic(Box<dyn Any + Send>),
}

/// One calling thread, in seat 0, and its helpers.
struct Team {
    /// The job's number, whether helpers may still join it, and how many are in it.
    state: AtomicU64,
    threads: AtomicUsize,
    /// Written only while the job is closed and empty, and read only from inside it.
    job: UnsafeCell<Option<Job>>,
    seats: Box<[Seat]>,
    failure: Mutex<Option<Failure>>,
}

// SAFETY: `state` guards `job`, whose work is `Sync` and outlives everyone inside.
unsafe impl Sync for Team {}
// SAFETY: as for `Sync`.
unsafe impl Send for Team {}

thread_local! {
    static TEAM: Cell<Option<Arc<Team>>> = const { Cell::new(None) };
}

fn run_together(chunks: usize, threads: usize, work: &Work<'_>) -> Option<Fault> {
    let kept = TEAM.try_with(Cell::take).ok().flatten().filter(|team| team.seats.len() >= threads);
    let team = kept.unwrap_or_else(|| {
        let seats = (0..rayon::current_num_threads()).map(|_| Seat::default()).collect();
        Arc::new(Team { state: 0.into(), threads: 0.into(), job: None.into(), seats, failure: None.into() })
    });
    // SAFETY: the borrow is extended only until this function has seen the last helper leave.
    let job = Job { work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) }, chunks };
    // SAFETY: the last job is closed and empty, so nobody reads the cell.
    unsafe { *team.job.get() = Some(job) };
    for (index, seat) in team.seats[..threads].iter().enumerate() {
        seat.next.store(share(chunks, index, threads).start, Relaxed);
    }
    team.threads.store(threads, Relaxed);
    team.state.fetch_add(EPOCH | OPEN, Release);
    team.recruit();
    team.work(job, 0);
    team.state.fetch_and(!OPEN, AcqRel);
    let mut spins = 0_u32;
    while team.state.load(Acquire) & INSIDE != 0 {
        spins = spins.saturating_add(1);
        if spins < 2000 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
    let failure = team.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
    let _ = TEAM.try_with(|kept| kept.set(Some(team)));
    match failure? {
        Failure::Fault(fault) => Some(fault),
        Failure::Panic(payload) => resume_unwind(payload),
    }
}

impl Team {
    /// Calls helpers to two empty seats. Each calls two more, so that no thread pays for every wake-up.
    fn recruit(self: &Arc<Self>) {
        let claim = |&seat: &usize| !self.seats[seat].taken.load(Relaxed) && !self.seats[seat].taken.swap(true, AcqRel);
        for seat in (1..self.threads.load(Relaxed)).filter(claim).take(2) {
            let team = Arc::clone(self);
            rayon::spawn(move || team.help(seat));
        }
    }

    /// Does the seat's own chunks, then takes from the others.
    fn work(&self, job: Job, seat: usize) {
        let threads = self.threads.load(Relaxed);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let mut fault = None;
            for owner in (seat..threads).chain(0..seat) {
                let (next, end) = (&self.seats[owner].next, share(job.chunks, owner, threads).end);
                while next.load(Relaxed) < end
                    && let chunk = next.fetch_add(1, Relaxed)
                    && chunk < end
                {
                    // SAFETY: the caller of `run_together` waits while this thread is inside the job.
                    fault = unsafe { (*job.work)(chunk) }.or(fault);
                }
            }
            fault
        }));
        if let Some(failure) =
            outcome.map_or_else(|payload| Some(Failure::Panic(payload)), |fault| fault.map(Failure::Fault))
        {
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(failure);
        }
    }

    fn help(self: Arc<Self>, seat: usize) {
        let (mut last_job, mut idle_since) = (0, Instant::now());
        let mut recruited = false;
        while idle_since.elapsed() < LINGER {
            let state = self.state.load(Relaxed);
            if state / EPOCH == last_job || state & OPEN == 0 || seat >= self.threads.load(Relaxed) {
                (0..8).for_each(|_| std::hint::spin_loop());
                continue;
            }
            // Counting in first and looking afterwards never has to retry when many join at once.
            let joined = self.state.fetch_add(1, AcqRel);
            if joined & OPEN != 0 && seat < self.threads.load(Relaxed) {
                if !std::mem::replace(&mut recruited, true) {
                    self.recruit();
                }
                // SAFETY: the job is open and this thread is counted inside, so the cell is not written.
                self.work(unsafe { *self.job.get() }.expect("an open job"), seat);
            }
            self.state.fetch_sub(1, Release);
            (last_job, idle_since) = (joined / EPOCH - u64::from(joined & OPEN == 0), Instant::now());
        }
        self.seats[seat].taken.store(false, Release);
    }
}
