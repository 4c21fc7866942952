//! Shares the conformance suite among processes.
//!
//! A job is this command again, with its number in a variable. It writes its number of cases after each case, and then
//! its report.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use polyop::Device;
use polyop_conformance::{Report, Suite};

const SHARE: &str = "POLYOP_CONFORM_SHARE";

/// The number of this process, if it is a job.
pub fn own_share() -> Option<usize> {
    std::env::var(SHARE).ok()?.parse().ok()
}

/// Runs one share.
pub fn work(suite: &Suite, device: &Device, out: &mut impl Write) -> Result<()> {
    let (sender, totals) = mpsc::channel();
    std::thread::scope(|scope| {
        let report = scope.spawn(move || suite.run_with_progress(device, |_, total| sender.send(total).unwrap_or(())));
        if totals.iter().any(|total| writeln!(out, "{total}").is_err()) {
            // The leader has gone, so nobody wants the rest.
            std::process::exit(1);
        }
        let report = report.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?)
    })
}

/// Runs `count` jobs. After each case it tells `advance` how many the jobs that have started have in all.
pub fn lead(count: usize, device: &Device, advance: &(impl Fn(usize) + Sync)) -> Result<Report> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(count));
    let start = |index: usize| {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(std::env::args_os().skip(1))
            .env(SHARE, index.to_string())
            .env("POLYOP_DEVICE", device.to_string());
        command.env("RAYON_NUM_THREADS", std::env::var_os("RAYON_NUM_THREADS").unwrap_or(threads.to_string().into()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()
    };
    let (jobs, total) =
        ((0..count).map(start).collect::<Result<Vec<_>, _>>().context("a job did not start")?, AtomicUsize::new(0));
    let has_failed = AtomicBool::new(false);
    let follow = |index, job| {
        let share = follow(job, &total, &has_failed, advance).with_context(|| format!("job {index} failed"));
        share.inspect_err(|_| has_failed.store(true, Ordering::Relaxed))
    };
    let shares = std::thread::scope(|scope| {
        let readers: Vec<_> = (0..).zip(jobs).map(|(index, job)| scope.spawn(move || follow(index, job))).collect();
        readers
            .into_iter()
            .filter_map(|reader| reader.join().expect("reading does not panic").transpose())
            .collect::<Result<Vec<_>>>()
    })?;
    ensure!(shares.iter().all(|share| share.device == device.to_string()), "a job could not open {device}; try fewer");
    Ok(Report::join(shares))
}

/// A job's report, or `None` if it was stopped because another has failed.
fn follow(
    mut job: Child,
    total: &AtomicUsize,
    has_failed: &AtomicBool,
    advance: &impl Fn(usize),
) -> Result<Option<Report>> {
    let (mut report, mut has_started) = (None, false);
    for line in BufReader::new(job.stdout.take().context("a job has no output")?).lines() {
        let line = line?;
        if has_failed.load(Ordering::Relaxed) {
            job.kill()?;
            return Ok(job.wait().map(|_| None)?);
        } else if let Ok(own) = line.parse() {
            let added = if std::mem::replace(&mut has_started, true) { 0 } else { own };
            advance(total.fetch_add(added, Ordering::Relaxed) + added);
        } else if line.starts_with('{') {
            report = Some(serde_json::from_str(&line)?);
        } else {
            // Drivers and their layers print here too.
            crate::note(format_args!("{line}"));
        }
    }
    let status = job.wait()?;
    report.filter(|_| status.success()).map(Some).with_context(|| status.to_string())
}
