//! `polyop conform`: the conformance suite on one device.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use polyop::{DType, Device, table};
use polyop_conformance::Suite;

use crate::{jobs, note};

#[derive(clap::Args)]
pub struct Options {
    /// cpu, cuda, cuda:1, vulkan, vulkan:1 or interpreter [default: the best one]
    #[arg(long)]
    device: Option<Device>,
    /// Check only these ops, such as add,sum
    #[arg(long, value_delimiter = ',', value_name = "OPS", value_parser = op_name)]
    only: Option<Vec<String>>,
    /// Check only these dtypes, such as f32,bf16
    #[arg(long, value_delimiter = ',')]
    dtypes: Option<Vec<DType>>,
    /// Pick other cases
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Cases for each op and dtype
    #[arg(long, default_value_t = Suite::CASES)]
    cases: usize,
    /// Choices of form, layouts and operand dtypes that those cases share; a GPU compiles kernels for each
    #[arg(long, default_value_t = Suite::PATTERNS, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    patterns: usize,
    /// Share the cases among this many processes, since a GPU's driver compiles few kernels at a time in each
    #[arg(long, short, default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    jobs: usize,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

/// An op goes by its own name, or by that of a form.
fn op_name(name: &str) -> polyop::Result<String> {
    let name = name.trim();
    if table::ops().iter().all(|schema| schema.name() != name) {
        table::find(name)?;
    }
    Ok(name.into())
}

pub fn run(options: Options, out: &mut impl Write) -> Result<()> {
    let device = options.device.unwrap_or_else(Device::best);
    let mut suite = Suite::new().seed(options.seed).cases(options.cases).patterns(options.patterns);
    if let Some(only) = options.only {
        suite = suite.only(only);
    }
    if let Some(dtypes) = options.dtypes {
        suite = suite.dtypes(dtypes);
    }
    if let Some(index) = jobs::own_share() {
        return jobs::work(&suite.share(index, options.jobs), &device, out);
    }
    note(format_args!("checking {device}: {}", device.description()));
    let bar =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} cases, {eta} left")?);
    // The bar hides itself in a log, which gets a line now and then.
    let (logged, counted) = (!std::io::stderr().is_terminal(), AtomicUsize::new(0));
    let advance = |total: usize| {
        bar.set_length(total as u64);
        bar.inc(1);
        let done = counted.fetch_add(1, Ordering::Relaxed) + 1;
        if logged && done % 10_000 == 0 {
            note(format_args!("{done}/{total} cases in {:.0?}", bar.elapsed()));
        }
    };
    let report = match options.jobs {
        1 => Ok(suite.run_with_progress(&device, |_, total| advance(total))),
        count => jobs::lead(count, &device, &advance),
    };
    bar.finish_and_clear();
    let report = report?;
    let printed =
        if options.json { writeln!(out, "{}", serde_json::to_string(&report)?) } else { writeln!(out, "{report}") };
    // A reader that left early must not turn a failure into success.
    ensure!(report.passed(), "{device} did not pass");
    Ok(printed?)
}
