//! Prepares a picture for a neural network: from `u8` HWC to normalised `f16` CHW in one fused pass, and back.
//!
//! ```text
//! cargo run --release --example image -- photo.png restored.png --device cuda
//! ```

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Parser;
use image::RgbImage;
use polyop::prelude::*;

/// Of red, green and blue in ImageNet, on a scale of 0 to 1.
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A byte's distance from the mean, in standard deviations.
#[pointwise]
fn normalise<T: Float>(byte: T, mean: T, deviation: T) -> T {
    (byte / 255.0 - mean) / deviation
}

/// The nearest byte. A `u8` destination saturates.
#[pointwise(any_destination)]
fn restore<T: Float>(x: T, mean: T, deviation: T) -> T {
    ((x * deviation + mean) * 255.0).round()
}

fn per_channel(values: [f32; 3], device: &Device) -> polyop::Result<Tensor> {
    Tensor::from_vec(values.to_vec(), [3, 1, 1])?.to(device)
}

/// The picture as three normalised planes of `f16`.
pub fn to_planes(picture: RgbImage, device: &Device) -> polyop::Result<Tensor> {
    let (height, width) = (picture.height() as usize, picture.width() as usize);
    let pixels = Tensor::from_vec(picture.into_raw(), [height, width, 3])?.to(device)?;
    let mut planes = Tensor::zeros([3, height, width], DType::F16, device)?;
    // The view reorders and the destination sets the dtype, so this is one pass with no temporary.
    normalise_out(
        pixels.permute([2, 0, 1])?,
        per_channel(MEAN, device)?,
        per_channel(DEVIATION, device)?,
        &mut planes,
    )?;
    Ok(planes)
}

/// The picture that [`to_planes`] was given.
pub fn to_picture(planes: &Tensor) -> anyhow::Result<RgbImage> {
    let (&[3, height, width], device) = (planes.shape(), planes.device()) else {
        anyhow::bail!("shape {:?} is not that of three planes", planes.shape());
    };
    let mut pixels = Tensor::zeros([height, width, 3], DType::U8, device)?;
    let (mean, deviation) = (per_channel(MEAN, device)?, per_channel(DEVIATION, device)?);
    restore_out(planes, mean, deviation, &mut pixels.view_mut()?.permute([2, 0, 1])?)?;
    RgbImage::from_raw(width.try_into()?, height.try_into()?, pixels.into_vec()?).context("the picture is too large")
}

/// Reads `input`, writes it back as `output`, and gives the planes in between.
pub fn run(input: &Path, output: &Path, device: &Device) -> anyhow::Result<Tensor> {
    let picture = image::open(input).with_context(|| format!("cannot read {}", input.display()))?;
    let planes = to_planes(picture.into_rgb8(), device)?;
    to_picture(&planes)?.save(output).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(planes)
}

/// Normalises a PNG, and writes it back from the normalised values.
#[derive(Parser)]
struct Arguments {
    /// The PNG to read
    input: PathBuf,
    /// The PNG to write
    output: PathBuf,
    /// cpu, cuda or cuda:1 [default: the best one]
    #[arg(long)]
    device: Option<Device>,
}

fn main() -> anyhow::Result<()> {
    let Arguments { input, output, device } = Arguments::parse();
    let planes = run(&input, &output, &device.unwrap_or_else(Device::best))?;
    println!("{} {:?} on {}", planes.dtype(), planes.shape(), planes.device());
    println!("mean of each channel: {:.3}", planes.mean([1, 2])?);
    println!("wrote {}", output.display());
    Ok(())
}
