//! A million particles deposit their mass on a grid, move down its slope and die off, for 100 steps.
//!
//! They never leave the device: the host learns only how many are left. The digest is the same on every device.

use polyop::Result;
use polyop::prelude::*;

/// The cells along each side of the unit square.
const SIDE: i64 = 128;
const STEP: f64 = 0.002;

/// The number of the cell that holds a point.
#[pointwise]
fn cell_of<T: Float>(x: T, y: T) -> T::Int {
    let index = |position: T| (position * SIDE).to_int().clamp(0, SIDE - 1);
    index(y) * SIDE + index(x)
}

/// Moves a particle away from where the mass is, and gives whether it lives on. Crowds and the edges are deadly.
#[pointwise(keeps_width)]
fn advance<T: Float>(x: &mut T, y: &mut T, cell: T::Int, density: impl Lookup<T>, luck: T) -> T::Mask {
    let beside = |offset: i64| density.at((cell + offset).clamp(0, density.len() - 1));
    *x += STEP * (beside(-1) - beside(1));
    *y += STEP * (beside(-SIDE) - beside(SIDE));
    x.min(*y).ge(0) & x.max(*y).lt(1) & luck.gt(0.002 * density.at(cell))
}

/// Gives the number of particles that are left, and the mass in each cell before the last step.
pub fn simulate(count: usize, steps: usize, device: &Device) -> Result<(usize, Tensor)> {
    let generator = &mut Generator::new(7);
    let mut around =
        |mean: f64, spread: f64| ops::randn([count], DType::F32, device, generator)?.mul(spread)?.add(mean);
    let (mut x, mut y, mut mass) = (around(0.5, 0.1)?, around(0.5, 0.1)?, around(1.0, 0.1)?);
    let mut grid = Tensor::zeros([(SIDE * SIDE) as usize], DType::F32, device)?;
    for _ in 0..steps {
        let cell = cell_of(&x, &y)?;
        grid.fill_(0)?;
        grid.index_add_(0, &cell, &mass)?;
        let (density, luck) = (grid.div(grid.mean(..)?)?, ops::rand(x.shape(), DType::F32, device, generator)?);
        let survivors = advance_(&mut x, &mut y, &cell, &density, &luck)?.nonzero()?;
        let keep = |values: &Tensor| values.index_select(0, &survivors.squeeze(1)?);
        (x, y, mass) = (keep(&x)?, keep(&y)?, keep(&mass)?);
    }
    Ok((x.numel(), grid))
}

/// The 64-bit FNV-1a hash of a grid.
pub fn digest(grid: &Tensor) -> Result<u64> {
    let bytes = grid.to_vec()?.into_iter().flat_map(f32::to_le_bytes);
    Ok(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

fn main() -> Result<()> {
    let (device, start) = (Device::best(), std::time::Instant::now());
    let (left, grid) = simulate(1_000_000, 100, &device)?;
    println!("{left} particles are left, digest {:016x}, on {device} in {:.2?}", digest(&grid)?, start.elapsed());
    Ok(())
}
