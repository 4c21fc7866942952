//! Random tensors.

mod discrete;
pub(crate) mod draws;
pub(crate) mod formulas;
mod generator;

pub use discrete::{bernoulli, multinomial, multinomial_seeded, randint, randperm};
use formulas::{normal_blocks, uniform_blocks};
pub use generator::Generator;
use generator::{GROUP, halves};

use crate::error::{Result, ensure, named};
use crate::kernel::PointwiseOp;
use crate::layout::{Layout, checked_numel};
use crate::operand::{Input, Target};
use crate::table::{Argument, Call, Custom, Form, required};
use crate::{
    Category, DType, DataMut, Destination, Device, Element, Operand, Scalar, Tensor, TensorBase, TensorViewMut,
    register_op,
};

/// The values that a group of counters gives.
const BLOCK: usize = 4 * GROUP;
/// The most elements that pass through a temporary on their way to a strided destination.
const STAGED: usize = 1 << 22;

/// A distribution's formula and its parameters.
struct Distribution {
    op: &'static PointwiseOp,
    parameters: Vec<f64>,
}

fn check_float(dtype: DType) -> Result<()> {
    crate::dispatch_dtype!(dtype, _T in floats => ())
}

fn rounded(value: f64, dtype: DType) -> f64 {
    Scalar::Float(value).rounded_to(dtype).cast()
}

/// The greatest value of `dtype` below `limit`.
fn below(limit: f64, dtype: DType) -> Result<f64> {
    crate::dispatch_dtype!(dtype, T in floats => {
        let nearest: T = limit.cast();
        let mut bits = [0; 8];
        bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&nearest));
        // Floats of one sign are ordered as their bits are.
        let (bits, sign) = (u64::from_le_bytes(bits), 1 << (8 * size_of::<T>() - 1));
        let previous = if nearest.cast::<f64>() > 0.0 { bits - 1 } else { (bits | sign) + 1 };
        let previous: T = bytemuck::pod_read_unaligned(&previous.to_le_bytes()[..size_of::<T>()]);
        if nearest.cast::<f64>() < limit { nearest.cast() } else { previous.cast() }
    })
}

impl Distribution {
    fn uniform(low: f64, high: f64, dtype: DType) -> Result<Self> {
        check_float(dtype)?;
        ensure!(low <= high, Argument, "`low` is {low} and `high` is {high}, but `low` must be at most `high`");
        let fits = [rounded(low, dtype), rounded(high, dtype), rounded(high - low, dtype.compute())]
            .iter()
            .all(|x| x.is_finite());
        ensure!(fits, Argument, "the range from {low} to {high} is too large for {dtype}");
        let nearest = rounded(low, dtype);
        let least = if nearest < low { -below(-low, dtype)? } else { nearest };
        let greatest = below(high, dtype)?;
        let (least, greatest) = if least <= greatest { (least, greatest) } else { (nearest, nearest) };
        Ok(Self { op: uniform_blocks::op(), parameters: vec![low, high - low, least, greatest] })
    }

    fn normal(mean: f64, std: f64, dtype: DType) -> Result<Self> {
        check_float(dtype)?;
        ensure!(
            mean.is_finite() && std.is_finite() && std >= 0.0,
            Argument,
            "no normal distribution has mean {mean} and std {std}"
        );
        let fits = rounded(mean.abs() + std, dtype).is_finite();
        ensure!(fits, Argument, "a mean of {mean:?} with a std of {std:?} is too large for {dtype}");
        Ok(Self { op: normal_blocks::op(), parameters: vec![mean, std] })
    }

    /// Fills whole blocks at the start of a contiguous target, from the generator's block `first` on.
    fn write_blocks(&self, target: Target<'_>, generator: &Generator, first: usize, blocks: usize) -> Result<()> {
        let (raw, mut done) = (target.raw(), 0);
        while done < blocks {
            // Within a call, the index fits 31 bits and the counter's low word does not wrap.
            let counter = halves(generator.after(first + done));
            let count = (blocks - done).min(((1 << 32) - u64::from(counter[0])).min(1 << 30) as usize / GROUP);
            let words = [counter, halves(generator.stream), halves(generator.key)];
            let scalars = words.as_flattened().iter().map(|&word| Scalar::from(word as i32));
            let scalars = scalars.chain(self.parameters.iter().map(|&value| value.into()));
            let operands: Vec<_> =
                scalars.map(|scalar| Operand(Input::Scalar(scalar))).chain([Operand::NONE]).collect();
            let quarters = [0, 1, 2, 3].map(|word| {
                let offset = raw.layout.offset + done * BLOCK + word * GROUP;
                raw.with_layout(Layout {
                    shape: [count, GROUP][..].into(),
                    strides: [BLOCK as isize, 1][..].into(),
                    offset,
                })
            });
            // SAFETY: the quarters are disjoint parts of the target.
            self.op.apply(&operands, &quarters.each_ref().map(|quarter| unsafe { Target::new(quarter) }), &mut [])?;
            done += count;
        }
        Ok(())
    }

    /// A new tensor with the values from logical index `first` on. Its storage is whole blocks.
    fn draw(
        &self,
        shape: &[usize],
        dtype: DType,
        device: &Device,
        generator: &Generator,
        first: usize,
    ) -> Result<Tensor> {
        let blocks = (first % BLOCK + checked_numel(shape)?).div_ceil(BLOCK);
        // SAFETY: every block is written next.
        let mut tensor = unsafe { Tensor::uninit(Layout::contiguous(shape)?, blocks * BLOCK, dtype, device)? };
        self.write_blocks(tensor.target()?, generator, first / BLOCK, blocks)?;
        tensor.raw.layout.offset = first % BLOCK;
        Ok(tensor)
    }

    /// Overwrites `view` with the values from logical index `first` on.
    fn overwrite(&self, mut view: TensorViewMut<'_>, generator: &Generator, first: usize) -> Result<()> {
        let numel = view.numel();
        if view.is_contiguous() && numel >= BLOCK && first.is_multiple_of(BLOCK) {
            self.write_blocks(view.target()?, generator, first / BLOCK, numel / BLOCK)?;
            let tail = numel % BLOCK;
            self.overwrite(view.reshape_view([numel])?.narrow(0, numel - tail, tail)?, generator, first + numel - tail)
        } else if numel <= STAGED {
            view.copy_(&self.draw(view.shape(), view.dtype(), view.device(), generator, first)?)
        } else if view.shape()[0] == 1 {
            self.overwrite(view.select(0, 0)?, generator, first)
        } else {
            let (len, half) = (view.shape()[0], view.shape()[0] / 2);
            self.overwrite(view.view_mut()?.narrow(0, 0, half)?, generator, first)?;
            self.overwrite(view.narrow(0, half, len - half)?, generator, first + numel / len * half)
        }
    }

    fn create(&self, shape: &[usize], dtype: DType, device: &Device, generator: &mut Generator) -> Result<Tensor> {
        let tensor = self.draw(shape, dtype, device, generator, 0)?;
        generator.position = generator.after(tensor.numel().div_ceil(BLOCK));
        Ok(tensor)
    }

    fn fill(&self, target: Target<'_>, generator: &mut Generator) -> Result<()> {
        let blocks = target.raw().layout.numel().div_ceil(BLOCK);
        self.overwrite(TensorViewMut::of(target), generator, 0)?;
        generator.position = generator.after(blocks);
        Ok(())
    }
}

/// A tensor of floats that are uniform in `[0, 1)`.
pub fn rand(shape: impl AsRef<[usize]>, dtype: DType, device: &Device, generator: &mut Generator) -> Result<Tensor> {
    named("rand", || Distribution::uniform(0.0, 1.0, dtype)?.create(shape.as_ref(), dtype, device, generator))
}

/// A tensor of standard normal floats.
pub fn randn(shape: impl AsRef<[usize]>, dtype: DType, device: &Device, generator: &mut Generator) -> Result<Tensor> {
    named("randn", || Distribution::normal(0.0, 1.0, dtype)?.create(shape.as_ref(), dtype, device, generator))
}

impl<S: DataMut> TensorBase<S> {
    /// Overwrites a float tensor with values that are uniform in `[low, high)`.
    pub fn uniform_(&mut self, low: f64, high: f64, generator: &mut Generator) -> Result<()> {
        named("uniform_", || Distribution::uniform(low, high, self.dtype())?.fill(self.target()?, generator))
    }

    /// Overwrites a float tensor with normal values.
    pub fn normal_(&mut self, mean: f64, std: f64, generator: &mut Generator) -> Result<()> {
        named("normal_", || Distribution::normal(mean, std, self.dtype())?.fill(self.target()?, generator))
    }
}

const fn entry(name: &'static str, parameters: &'static str, call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>) -> Custom {
    let entry = Custom::new(name, parameters, call).dtypes(|dtype| dtype.category() == Category::Float);
    entry.backends(|backend| uniform_blocks::op().stub().supports(backend))
}

fn seeded(seed: Option<&mut Argument<'_>>) -> Result<Generator> {
    Ok(Generator::new(required(seed, "seed")?.int()?))
}

fn shape_of(shape: Option<&mut Argument<'_>>) -> Result<Vec<usize>> {
    required(shape, "shape")?.list()?.iter().map(Argument::int).collect()
}

fn create_by_name(
    call: &mut Call<'_>,
    create: fn(Vec<usize>, DType, &Device, &mut Generator) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let device = call.device().clone();
    let [shape, dtype, seed] = call.arguments(["shape", "dtype", "seed"])?;
    Ok(vec![create(
        shape_of(shape)?,
        dtype.map_or(Ok(DType::F32), |dtype| dtype.dtype())?,
        &device,
        &mut seeded(seed)?,
    )?])
}

fn fill_by_name(
    call: &mut Call<'_>,
    names: [&str; 2],
    distribution: fn(f64, f64, DType) -> Result<Distribution>,
) -> Result<Vec<Tensor>> {
    let [x, a, b, seed] = call.arguments(["x", names[0], names[1], "seed"])?;
    let (x, a, b) =
        (required(x, "x")?.tensor_mut()?, a.map_or(Ok(0.0), |a| a.float())?, b.map_or(Ok(1.0), |b| b.float())?);
    distribution(a, b, x.dtype())?.fill(x.target()?, &mut seeded(seed)?).map(|()| Vec::new())
}

register_op!(
    "Floats that are uniform in `[0, 1)`.",
    entry("rand", "; shape, dtype=f32, seed", |call| create_by_name(call, rand))
);
register_op!("Standard normal floats.", entry("randn", "; shape, dtype=f32, seed", |call| create_by_name(call, randn)));
register_op!(
    "Overwrites `x` with floats that are uniform in `[low, high)`.",
    entry("uniform", "&mut x; low=0, high=1, seed", |call| fill_by_name(call, ["low", "high"], Distribution::uniform))
        .forms(&[Form::InPlace])
);
register_op!(
    "Overwrites `x` with normal floats.",
    entry("normal", "&mut x; mean=0, std=1, seed", |call| fill_by_name(call, ["mean", "std"], Distribution::normal))
        .forms(&[Form::InPlace])
);
