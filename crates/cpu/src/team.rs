//! Runs chunks of work on the calling thread and on helpers from its Rayon pool.
//!
//! Rayon's own entry points park a caller that is outside the pool, and wait for jobs that have not even
//! started: tens of microseconds a call. Here the caller works, and waits only for helpers that have joined.
//! A helper lingers briefly afterwards, so that a sequence of ops does not wake it each time. Every
//! millisecond it lets the application's own jobs have its thread.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use polyop_core::__private::{UsualFloats, pool_threads};
use polyop_core::{Error, Result};

use crate::lanes::context::Failure;
use crate::schedule::{Schedule, share};

const LINGER: Duration = Duration::from_micros(100);
/// How long a helper keeps its thread before it looks for other jobs. It may overstay by one chunk.
const STAY: Duration = Duration::from_micros(800);
/// The most stays in one job of the pool.
const MOST_STAYS: u32 = 32;

/// Does one chunk.
type Work<'a> = dyn Fn(usize) + Sync + 'a;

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
///
/// It gives the least of the failures that `work` gave, which does not depend on timing.
pub(crate) fn run_list<F: Ord + Send>(
    items: impl Iterator<Item = (usize, usize)>,
    work: &(dyn Fn(usize, Range<usize>) -> Option<F> + Sync),
) -> Option<F> {
    let (schedule, least) = (Schedule::new(items, pool_threads), Mutex::new(None));
    let work = |chunk| {
        if let Some(failure) = schedule.pieces(chunk).filter_map(|(item, tasks)| work(item, tasks)).min() {
            let mut least = least.lock().unwrap_or_else(PoisonError::into_inner);
            *least = least.take().into_iter().chain([failure]).min();
        }
    };
    if schedule.threads > 1 {
        run_together(schedule.chunks, schedule.threads, &work)
    } else {
        work(0)
    }
    least.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Runs equal tasks that take about so long in all. `work` does some of them, and must write only their own memory.
pub(crate) fn run_tasks(tasks: usize, nanoseconds: usize, work: &dyn Fn(Range<usize>)) {
    let lent = Lent(work);
    run_list(std::iter::once((tasks, nanoseconds)), &|_, tasks| {
        lent.get()(tasks);
        None::<()>
    });
}

/// The error for a formula's fault, with its place in a list.
#[cold]
pub(crate) fn failure((list_index, fault): (Option<usize>, Failure)) -> Result<()> {
    Err(Error::from(fault).at_index(list_index))
}

const OPEN: u64 = 1 << 31;
const THREADS: u64 = OPEN - 1;
const EPOCH: u64 = 1 << 32;

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// The next chunk of this seat's share. Keeping to its share keeps a thread's data in its cache.
    next: AtomicUsize,
    taken: AtomicBool,
    /// Whether its helper is in the job, or about to look whether that is open. With one count for all, the helpers
    /// would have to join one after the other.
    is_inside: AtomicBool,
}

#[derive(Clone, Copy)]
struct Job {
    work: *const Work<'static>,
    chunks: usize,
    threads: usize,
}

/// One calling thread, in seat 0, and its helpers.
struct Team {
    /// The job's number, whether helpers may still join it, and how many seats it has. Only the caller writes it.
    state: AtomicU64,
    /// Written only while the job is closed and empty, and read only from inside it.
    job: UnsafeCell<Option<Job>>,
    seats: Box<[Seat]>,
    /// Whether it has more seats than the machine has cores.
    is_crowded: bool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `state` guards `job`, whose work is `Sync` and outlives everyone inside.
unsafe impl Sync for Team {}
// SAFETY: as for `Sync`.
unsafe impl Send for Team {}

thread_local! {
    static TEAM: Cell<Option<Arc<Team>>> = const { Cell::new(None) };
    /// Set while a helper lets the pool's other jobs go first. Another helper that comes up then clears it, and leaves.
    static IS_GIVING_WAY: Cell<bool> = const { Cell::new(false) };
}

fn run_together(chunks: usize, threads: usize, work: &Work<'_>) {
    let kept = TEAM.try_with(Cell::take).ok().flatten().filter(|team| team.seats.len() >= threads);
    let team = kept.unwrap_or_else(|| {
        let seats = (0..pool_threads()).map(|_| Seat::default()).collect();
        let is_crowded = std::thread::available_parallelism().is_ok_and(|cores| pool_threads() > cores.get());
        Arc::new(Team { state: 0.into(), job: None.into(), seats, is_crowded, panic: None.into() })
    });
    // SAFETY: the borrow is extended only until this function has seen the last helper leave.
    let work = unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) };
    let job = Job { work, chunks, threads };
    // SAFETY: the last job is closed and empty, so nobody reads the cell.
    unsafe { *team.job.get() = Some(job) };
    for (index, seat) in team.seats[..threads].iter().enumerate() {
        seat.next.store(share(chunks, index, threads).start, Relaxed);
    }
    let closed = (team.state.load(Relaxed) / EPOCH * EPOCH).wrapping_add(EPOCH) | threads as u64;
    team.state.store(closed | OPEN, Release);
    // A long job calls back the helpers that have left.
    team.recruit();
    while !team.work(job, 0, Instant::now() + STAY) {
        team.recruit();
    }
    // A helper enters and then looks, and the caller closes and then looks. So at least one sees what the other did.
    team.state.store(closed, SeqCst);
    let mut spins = 0_u32;
    for seat in &team.seats[1..threads] {
        while seat.is_inside.load(SeqCst) {
            spins = spins.saturating_add(1);
            if spins < 250 { team.wait() } else { std::thread::yield_now() }
        }
    }
    let panic = team.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
    let _ = TEAM.try_with(|kept| kept.set(Some(team)));
    if let Some(payload) = panic {
        resume_unwind(payload);
    }
}

impl Team {
    /// Lets a moment pass. In a crowded team, a thread that has work may be waiting for this core.
    fn wait(&self) {
        if self.is_crowded { std::thread::yield_now() } else { (0..8).for_each(|_| std::hint::spin_loop()) }
    }

    /// Calls helpers to two empty seats. Each calls two more, so that no thread pays for every wake-up.
    fn recruit(self: &Arc<Self>) {
        let claim = |&seat: &usize| !self.seats[seat].taken.load(Relaxed) && !self.seats[seat].taken.swap(true, AcqRel);
        for seat in (1..(self.state.load(Relaxed) & THREADS) as usize).filter(claim).take(2) {
            let team = Arc::clone(self);
            rayon::spawn(move || team.help(seat, 1));
        }
    }

    /// Does the seat's own chunks, then takes from the others. It gives `false` if it stopped for the deadline.
    fn work(&self, job: Job, seat: usize, deadline: Instant) -> bool {
        let threads = job.threads;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for owner in (seat..threads).chain(0..seat) {
                let (next, end) = (&self.seats[owner].next, share(job.chunks, owner, threads).end);
                while next.load(Relaxed) < end
                    && let chunk = next.fetch_add(1, Relaxed)
                    && chunk < end
                {
                    // SAFETY: the caller of `run_together` waits while this thread is inside the job.
                    unsafe { (*job.work)(chunk) };
                    if Instant::now() >= deadline {
                        return false;
                    }
                }
            }
            true
        }));
        outcome.unwrap_or_else(|payload| {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
            true
        })
    }

    /// A helper's job in the pool, which ends at once if another job waits, and else after some stays.
    ///
    /// It must end even so: its thread may have taken it while waiting inside a job of the application, which cannot go
    /// on before. But starting again wakes other threads. So the stays double for as long as the same thread comes
    /// straight back, which delays such a job by no more than it has waited already.
    fn help(self: Arc<Self>, seat: usize, stays: u32) {
        let is_taken = &self.seats[seat].taken;
        let mut goes_on = !IS_GIVING_WAY.replace(false);
        for _ in 0..stays {
            goes_on = goes_on && self.stay(seat);
            is_taken.store(false, Release);
            if !(goes_on && is_pool_idle()) || is_taken.swap(true, AcqRel) {
                return;
            }
        }
        let thread = rayon::current_thread_index();
        rayon::spawn(move || {
            self.help(seat, if rayon::current_thread_index() == thread { MOST_STAYS.min(2 * stays) } else { 1 })
        });
    }

    /// Joins jobs until none has come for a while, or gives `true` if its time is up first.
    fn stay(self: &Arc<Self>, seat: usize) -> bool {
        let (_mode, mut idle_since) = (UsualFloats::enter(), Instant::now());
        let (deadline, mut last_job, mut recruited) = (idle_since + STAY, 0, false);
        loop {
            let (now, state) = (Instant::now(), self.state.load(Relaxed));
            if now >= deadline.min(idle_since + LINGER) {
                return now >= deadline;
            }
            if state / EPOCH == last_job || state & OPEN == 0 || seat as u64 >= state & THREADS {
                self.wait();
                continue;
            }
            self.seats[seat].is_inside.store(true, SeqCst);
            if self.state.load(SeqCst) == state {
                if !std::mem::replace(&mut recruited, true) {
                    self.recruit();
                }
                // SAFETY: the job is open and this thread is inside one of its seats, so the cell is not written.
                self.work(unsafe { *self.job.get() }.expect("an open job"), seat, deadline);
            }
            self.seats[seat].is_inside.store(false, Release);
            (last_job, idle_since) = (state / EPOCH, Instant::now());
        }
    }
}

/// Runs one job that waits in this thread's pool, or gives `true` if only helpers wait.
fn is_pool_idle() -> bool {
    loop {
        IS_GIVING_WAY.set(true);
        let ran = rayon::yield_now() == Some(rayon::Yield::Executed);
        if IS_GIVING_WAY.replace(false) {
            return !ran;
        }
    }
}
