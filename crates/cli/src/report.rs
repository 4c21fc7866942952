//! `polyop info` and `polyop ops`, which list the devices and the ops.

use std::io::Write;

use anyhow::{Result, ensure};
use polyop::kernel::Backend;
use polyop::table::{self, Form};
use polyop::{Device, build};

pub fn info(out: &mut impl Write) -> Result<()> {
    writeln!(
        out,
        "polyop {} for {}, {}, opt-level {}",
        build::VERSION,
        build::TARGET,
        build::COMPILER,
        build::OPT_LEVEL
    )?;
    writeln!(out, "SIMD level: {}", polyop::cpu::simd_level()?)?;
    writeln!(out, "devices:")?;
    let names =
        |backend: &'static Backend| (0..backend.device_count().unwrap_or(0)).map(|ordinal| (backend.name(), ordinal));
    for (backend, ordinal) in Backend::all().flat_map(names) {
        let device = match Device::open(backend, ordinal) {
            Ok(device) => device,
            Err(error) => {
                writeln!(out, "  {:13} unusable: {error}", format!("{backend}:{ordinal}"))?;
                continue;
            }
        };
        writeln!(out, "  {device:13} {}", device.description())?;
        if let Ok(replaced) = polyop::vulkan::replacements(&device) {
            for (when, names) in [("always", replaced.always), ("for subnormals", replaced.for_subnormals)] {
                writeln!(
                    out,
                    "    replaced {when}: {}",
                    if names.is_empty() { "nothing".into() } else { names.join(", ") }
                )?;
            }
        }
    }
    let choice = Device::choose();
    writeln!(out, "best: {}", choice.device)?;
    for reason in choice.passed_over {
        writeln!(out, "  passed over: {reason}")?;
    }
    Ok(())
}

pub fn ops(out: &mut impl Write, filter: &str) -> Result<()> {
    let filter = filter.to_lowercase();
    let ops: Vec<_> = table::ops().into_iter().filter(|op| op.name().contains(&filter)).collect();
    ensure!(!ops.is_empty(), "no op's name contains {filter:?}");
    for op in ops {
        let name = |&form: &Form| if form == Form::Out { "out=".into() } else { op.spelling(form) };
        let forms: Vec<_> = op.forms().iter().map(name).collect();
        let dtypes: Vec<_> = op.dtypes().into_iter().map(|dtype| dtype.name()).collect();
        let backends: Vec<_> = Backend::all().filter(|backend| op.runs_on(backend)).map(Backend::name).collect();
        writeln!(out, "{}\n    {}", op.signature(), op.summary())?;
        writeln!(
            out,
            "    forms:    {}\n    dtypes:   {}\n    backends: {}",
            forms.join(" "),
            dtypes.join(" "),
            backends.join(" ")
        )?;
    }
    Ok(())
}
