//! Views past 2^32 elements or bytes. Each test needs up to 10 GB on its device.

use polyop::Result;
use polyop::prelude::*;

use crate::common::tensor;
use crate::on_each_device;

/// A square of this side has 2^32 + 393,225 elements.
const SIDE: usize = 65_539;
/// The first and last, and those that hold elements 2^31 and 2^32.
const ROWS: [usize; 8] = [0, 1, 32_766, 32_767, 65_532, 65_533, 65_534, SIDE - 1];

/// Periods that are prime tell an index from one that wrapped at a power of two.
fn element(row: usize, column: usize) -> u8 {
    ((row % 251) as u8).wrapping_add((column % 241) as u8)
}

fn square(device: &Device) -> Result<Tensor> {
    let line = |at: fn(usize) -> u8| tensor(&(0..SIDE).map(at).collect::<Vec<_>>(), device);
    line(|row| element(row, 0)).unsqueeze(1)?.add(line(|column| element(0, column)))
}

fn assert_rows(x: &Tensor, expected: impl Fn(usize, usize) -> u8) -> Result<()> {
    for row in ROWS {
        let got = x.select(0, row as isize)?.to_vec::<u8>()?;
        assert_eq!((0..SIDE).find(|&column| got[column] != expected(row, column)), None, "row {row}");
    }
    Ok(())
}

fn on_each(test: fn(&Device) -> Result<()>) {
    on_each_device(|device| test(device).and_then(|()| device.release_cached_memory()).unwrap());
}

#[test]
#[ignore = "needs 10 GB"]
fn elementwise_ops_reach_past_four_billion_elements() {
    on_each(|device| {
        let mut x = square(device)?;
        assert_rows(&x, element)?;
        x.bitwise_xor_(0x55)?;
        let stored = |row, column| element(row, column) ^ 0x55;
        assert_rows(&x, stored)?;
        assert_rows(&x.sub(x.flip([0, 1])?)?, |r, c| stored(r, c).wrapping_sub(stored(SIDE - 1 - r, SIDE - 1 - c)))?;
        assert_rows(&x.sub(x.transpose(0, 1)?)?, |r, c| stored(r, c).wrapping_sub(stored(c, r)))?;

        let row_sum = |row| (0..SIDE).map(|column| i64::from(stored(row, column))).sum::<i64>();
        let sums: Vec<_> = (0..251).map(row_sum).collect();
        assert_eq!(x.sum(..)?.item::<i64>()?, (0..SIDE).map(|row| sums[row % 251]).sum::<i64>());
        Ok(())
    });
}

#[test]
#[ignore = "needs 5 GB"]
fn a_few_elements_may_lie_over_four_billion_bytes_apart() {
    on_each(|device| {
        let mut storage = Tensor::zeros([(1 << 30) + 4096], DType::F32, device)?;
        let (shape, strides) = ([3, 2], [(1 << 29) + 1000, 1]);
        let values = tensor(&[1.0_f32, 0.0, 2.0, 1.0, 3.0, 0.0], device).reshape(shape)?;
        storage.view_mut()?.as_strided(shape, strides, 0)?.add_(&values)?;
        assert_eq!(storage.select(0, (1 << 30) + 2000)?.item::<f32>()?, 3.0);
        assert_eq!(storage.sum(..)?.item::<f32>()?, 7.0);

        let (far, z) = (storage.as_strided(shape, strides, 0)?, tensor(&[0.0_f32, 0.0, 1.0], device));
        assert_eq!(far.flip([0])?.neg()?.to_vec::<f32>()?, [-3.0, -0.0, -2.0, -1.0, -1.0, -0.0]);
        assert_eq!(far.cross(&z.unsqueeze(1)?, 0)?.to_vec::<f32>()?, [2.0, 1.0, -1.0, 0.0, 0.0, 0.0]);
        ops::cross_out(&z.unsqueeze(1)?, &values, 0, &mut storage.view_mut()?.as_strided(shape, strides, 2)?)?;
        assert_eq!(storage.as_strided(shape, strides, 2)?.to_vec::<f32>()?, [-2.0, -1.0, 1.0, 0.0, 0.0, 0.0]);
        Ok(())
    });
}

#[test]
#[ignore = "needs 10 GB"]
fn cross_reaches_past_four_billion_elements() {
    on_each(|device| {
        let (vectors, b) = (SIDE * SIDE / 3, [2_u8, 3, 5]);
        let flat = square(device)?.reshape([SIDE * SIDE])?;
        // The components far apart, then side by side.
        for (dim, shape, steps) in [(0, [3, vectors], [vectors, 1]), (1, [vectors, 3], [1, 3])] {
            let a = flat.narrow(0, 0, 3 * vectors)?.reshape_view(shape)?;
            let product = a.cross(&tensor(&b, device).unsqueeze(1 - dim)?, dim)?;
            for vector in [0, (1 << 31) / 3, (1 << 31) / 3 + 1, (1 << 32) / 3, (1 << 32) / 3 + 1, vectors - 1] {
                let a = [0, 1, 2].map(|i| i * steps[0] + vector * steps[1]).map(|at| element(at / SIDE, at % SIDE));
                let expected = [(1, 2), (2, 0), (0, 1)]
                    .map(|(i, j)| a[i].wrapping_mul(b[j]).wrapping_sub(a[j].wrapping_mul(b[i])));
                assert_eq!(product.select(1 - dim, vector as isize)?.to_vec::<u8>()?, expected, "vector {vector}");
            }
        }
        Ok(())
    });
}
