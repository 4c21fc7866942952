//! Heat spreads over a plate whose rows are shared among MPI ranks. The result has the bits of a single process's.
//!
//! Run it with `cargo build --release && mpirun -n 4 target/release/heat`. It needs an MPI library and libclang to build.

use std::process::ExitCode;

use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use polyop::Result;
use polyop::prelude::*;

const SIDE: usize = 240;
const STEPS: usize = 50;

/// A cell's next temperature.
#[pointwise]
fn relax<T: Float>(own: T, up: T, down: T, left: T, right: T) -> T {
    own + 0.2 * ((up + down) + (left + right) - 4.0 * own)
}

/// Advances the cells of a band that are not on its border.
fn step(band: &mut Tensor) -> Result<()> {
    let rows = band.shape()[0] - 2;
    let shifted = |row, column| band.narrow(0, row, rows)?.narrow(1, column, SIDE);
    let next = relax(shifted(1, 1)?, shifted(0, 1)?, shifted(2, 1)?, shifted(1, 0)?, shifted(1, 2)?)?;
    band.view_mut()?.narrow(0, 1, rows)?.narrow(1, 1, SIDE)?.copy_(&next)
}

/// Trades the band's outermost rows with the ranks above and below, whose rows are its border.
fn trade(band: &mut Tensor, world: &SimpleCommunicator) -> Result<()> {
    for (other, sent, received) in [(world.rank() - 1, 1, 0), (world.rank() + 1, -2, -1)] {
        if (0..world.size()).contains(&other) {
            let (other, own) = (world.process_at_rank(other), band.select(0, sent)?.to_vec::<f32>()?);
            let mut theirs = vec![0.0_f32; own.len()];
            send_receive_into(&own[..], &other, &mut theirs[..], &other);
            band.view_mut()?.select(0, received)?.copy_(&TensorView::from_slice(&theirs, [own.len()])?)?;
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let universe = mpi::initialize().expect("nothing else starts MPI");
    let (world, device) = (universe.world(), Device::best());
    let (rank, ranks) = (world.rank() as usize, world.size() as usize);
    if !SIDE.is_multiple_of(ranks) {
        eprintln!("{ranks} ranks cannot share {SIDE} rows evenly");
        return Ok(ExitCode::FAILURE);
    }
    // A seed gives each rank the same plate, on whichever device it has.
    let (rows, mut plate) = (SIDE / ranks, ops::rand([SIDE + 2; 2], DType::F32, &device, &mut Generator::new(0))?);
    let mut band = plate.narrow(0, rank * rows, rows + 2)?.to_tensor()?;
    for _ in 0..STEPS {
        step(&mut band)?;
        trade(&mut band, &world)?;
    }
    let (own, mut all) = (band.narrow(0, 1, rows)?.to_vec::<f32>()?, vec![0.0_f32; SIDE * (SIDE + 2)]);
    world.all_gather_into(&own[..], &mut all[..]);
    if rank > 0 {
        return Ok(ExitCode::SUCCESS);
    }

    (0..STEPS).try_for_each(|_| step(&mut plate))?;
    let shared = Tensor::from_vec(all, [SIDE, SIDE + 2])?;
    let is_same = shared.to_bytes()? == plate.narrow(0, 1, SIDE)?.to_bytes()?;
    let verdict = if is_same { "the same bits as" } else { "other bits than" };
    println!("{ranks} ranks give a variance of {}, and {verdict} one process", shared.var(..)?.item::<f32>()?);
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
