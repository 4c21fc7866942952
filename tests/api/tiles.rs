//! Every pair of layouts, at shapes whose last tile is a single row or column, or a whole number of vectors.

use polyop::prelude::*;
use polyop::{Element, Result, f16};

use crate::common::{devices, tensor};

fn value(index: usize) -> i64 {
    (index * 37 % 101) as i64
}

/// The shape of a layout's storage, the order of its dims, and the strides that it then has.
fn layout(name: &str, [rows, columns]: [usize; 2]) -> ([usize; 2], [isize; 2], [usize; 2]) {
    match name {
        "dense" => ([rows, columns], [0, 1], [columns, 1]),
        "transposed" => ([columns, rows], [1, 0], [1, rows]),
        "row" => ([1, columns], [0, 1], [0, 1]),
        _ => ([rows, 1], [0, 1], [1, 0]),
    }
}

fn check<T: Element>(shape: [usize; 2], device: &Device) -> Result<()> {
    let names = ["dense", "transposed", "row", "column"];
    let stored = |[rows, columns]: [usize; 2]| {
        let values: Vec<T> = (0..rows * columns).map(|index| value(index).cast()).collect();
        tensor(&values, device).reshape([rows, columns])
    };
    for pair in names.into_iter().flat_map(|first| names.map(|second| [first, second])) {
        let [a, b] = pair.map(|name| layout(name, shape));
        let mut sum = Tensor::zeros(shape, T::DTYPE, device)?;
        ops::add_out(stored(a.0)?.permute(a.1)?.expand(shape)?, stored(b.0)?.permute(b.1)?, &mut sum)?;
        let at = |index: usize, [down, across]: [usize; 2]| value(index / shape[1] * down + index % shape[1] * across);
        let is_wrong = |(index, got): (usize, T)| got != (at(index, a.2) + at(index, b.2)).cast();
        let wrong = sum.to_vec::<T>()?.into_iter().enumerate().position(is_wrong);
        assert_eq!(wrong, None, "{} {shape:?} {pair:?} on {device}", T::DTYPE);
    }
    Ok(())
}

#[test]
fn the_edges_of_tiles_get_their_own_elements() -> Result<()> {
    for device in devices() {
        for shape in [4, 32, 33, 128].into_iter().flat_map(|rows| [65, 129, 511].map(|columns| [rows, columns])) {
            check::<u8>(shape, &device)?;
            check::<f16>(shape, &device)?;
            check::<f32>(shape, &device)?;
            check::<f64>(shape, &device)?;
        }
    }
    Ok(())
}
