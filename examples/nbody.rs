//! Gravity between all pairs of 20,000 bodies, as one reduction over broadcast views.
//!
//! The 400 million pairs are never stored: the only new memory is the result.

use std::time::Instant;

use polyop::Result;
use polyop::prelude::*;

/// The acceleration at `(x, y, z)` toward masses at `(to_x, to_y, to_z)`, where the constant of gravity is 1.
///
/// `softening` bounds the pull between close bodies, and makes that of a body on itself zero.
#[reduction]
mod pull {
    fn map<T: Float>(x: T, y: T, z: T, to_x: T, to_y: T, to_z: T, mass: T, softening: T) -> (T, T, T) {
        let (dx, dy, dz) = (to_x - x, to_y - y, to_z - z);
        let square = dx.mul_add(dx, dy.mul_add(dy, dz.mul_add(dz, softening * softening)));
        let strength = mass / (square * square.sqrt());
        (strength * dx, strength * dy, strength * dz)
    }
    fn combine<T: Float>(a: (T, T, T), b: (T, T, T)) -> (T, T, T) {
        (a.0 + b.0, a.1 + b.1, a.2 + b.2)
    }
    fn finish<T: Float>(total: (T, T, T)) -> (T, T, T) {
        total
    }
}

/// The `[3, n]` forces on bodies with `[3, n]` positions and `[n]` masses. `softening` must be above zero.
pub fn forces(positions: &Tensor, masses: &Tensor, softening: f64) -> Result<Tensor> {
    let (x, y, z) = (positions.select(0, 0)?, positions.select(0, 1)?, positions.select(0, 2)?);
    // Columns of shape `[n, 1]` and rows of shape `[n]` broadcast to every pair.
    let (ax, ay, az) = pull(x.unsqueeze(1)?, y.unsqueeze(1)?, z.unsqueeze(1)?, &x, &y, &z, masses, softening, 1)?;
    ops::stack(&[ax, ay, az], 0)?.mul(masses)
}

fn main() -> Result<()> {
    const BODIES: usize = 20_000;
    let (device, mut generator) = (Device::best(), Generator::new(0));
    let positions = ops::randn([3, BODIES], DType::F32, &device, &mut generator)?;
    let masses = ops::rand([BODIES], DType::F32, &device, &mut generator)?;

    // The first call on a GPU compiles the kernels.
    let result = forces(&positions, &masses, 0.01)?;
    device.synchronize()?;
    let start = Instant::now();
    forces(&positions, &masses, 0.01)?;
    device.synchronize()?;
    println!("{BODIES} bodies on {device}: {:.1?}", start.elapsed());

    // Every pull has an opposite one, so the forces cancel.
    println!("sum of the forces' magnitudes: {:.3e}", result.norm(2, 0)?.sum(..)?.item::<f32>()?);
    println!("magnitude of the forces' sum:  {:.3e}", result.sum(1)?.norm(2, ..)?.item::<f32>()?);
    Ok(())
}
