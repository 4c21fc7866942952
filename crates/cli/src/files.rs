//! `polyop show` and `polyop convert`, which list a tensor file and write it in another format.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use polyop::kernel::dispatch_dtype;
use polyop::{Category, DType, Device, Tensor};
use polyop_files::{self as files, TensorFile};

fn number(tensor: &Tensor) -> polyop::Result<String> {
    Ok(dispatch_dtype!(tensor.dtype(), T => format!("{:?}", tensor.item::<T>()?)))
}

/// The least and the greatest element, and how many are NaN. A complex number counts by its magnitude.
fn range(tensor: &Tensor) -> polyop::Result<String> {
    let is_complex = tensor.dtype().category() == Category::Complex;
    let mut real = if is_complex { tensor.abs()? } else { tensor.clone() };
    let mut remarks = Vec::new();
    if real.dtype().category() == Category::Float && real.numel() > 0 && real.amax(..)?.isnan()?.item()? {
        real = real.masked_select(&real.eq(&real)?)?;
        remarks.push(format!("{} NaN", tensor.numel() - real.numel()));
    }
    if real.numel() > 0 {
        let (least, greatest) = (number(&real.amin(..)?)?, number(&real.amax(..)?)?);
        remarks.insert(0, format!("{}{least} to {greatest}", if is_complex { "magnitudes " } else { "" }));
    }
    Ok(if remarks.is_empty() { "empty".into() } else { remarks.join(", and ") })
}

/// It holds one tensor at a time, and goes on after one that it cannot read.
pub fn show(path: &Path, out: &mut impl Write) -> Result<()> {
    let (mut file, mut outcome) = (TensorFile::open(path)?, Ok(()));
    for (key, value) in file.metadata() {
        writeln!(out, "# {}: {}", key.escape_debug(), value.escape_debug())?;
    }
    let names = file.names();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(80);
    for name in names {
        let label = name.escape_debug().to_string();
        match file.load(&name, &Device::cpu()) {
            Ok(tensor) => {
                let (dtype, shape) = (tensor.dtype().name(), format!("{:?}", tensor.shape()));
                writeln!(out, "{label:width$}  {dtype:4}  {shape:18}  {}", range(&tensor)?)?;
            }
            Err(error) => {
                writeln!(out, "{label:width$}  cannot be read")?;
                outcome = outcome.and(Err(error));
            }
        }
    }
    Ok(outcome?)
}

pub fn convert(input: &Path, output: &Path, floats: Option<DType>) -> Result<()> {
    if let Some(dtype) = floats {
        anyhow::ensure!(dtype.category() == Category::Float, "--floats takes f16, bf16, f32 or f64, but not {dtype}");
    }
    let mut file = TensorFile::open(input)?;
    let (names, metadata) = (file.names(), file.metadata());
    let load = |name: String| {
        let tensor = file.load(&name, &Device::cpu())?;
        let dtype = floats.filter(|_| tensor.dtype().category() == Category::Float).unwrap_or(tensor.dtype());
        Ok((name, tensor.cast(dtype)?))
    };
    let tensors = names.into_iter().map(load).collect::<polyop::Result<Vec<_>>>()?;
    if metadata.is_empty() || output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
    {
        return Ok(files::save_with_metadata(output, tensors, &metadata)?);
    }
    files::save(output, tensors)?;
    crate::note(format_args!(
        "note: only safetensors holds metadata, so {} lacks {:?}",
        output.display(),
        metadata.keys()
    ));
    Ok(())
}
