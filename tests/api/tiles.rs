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

#[test]
fn rows_with_a_ragged_end_are_computed_once_in_place_and_whole_elsewhere() -> Result<()> {
    for (device, width) in devices().iter().flat_map(|device| [17, 77, 300, 801, 4099].map(|width| (device, width))) {
        for dtype in [DType::U8, DType::I16, DType::F32, DType::F64] {
            let values: Vec<_> = (0..50 * (width + 2)).map(value).collect();
            let mut stored = tensor(&values, device).cast(dtype)?.reshape([50, width + 2])?;
            let column = stored.narrow(1, width, 1)?.contiguous()?;
            let sum = |row: &[i64]| Vec::from_iter(row[..width].iter().map(|x| x + row[width]));
            let want: Vec<_> = values.chunks(width + 2).flat_map(sum).collect();
            let sums = stored.narrow(1, 0, width)?.add(&column)?;
            stored.view_mut()?.narrow(1, 0, width)?.add_(&column)?;
            for got in [sums.view(), stored.narrow(1, 0, width)?] {
                assert!(got.cast(DType::I64)?.to_vec::<i64>()? == want, "{width} of {dtype} on {device}");
            }
        }
    }
    Ok(())
}

#[test]
fn long_parts_that_are_joined_along_an_inner_dim_keep_their_places() -> Result<()> {
    for device in devices() {
        for (rows, widths) in [(9000, &[1, 1][..]), (3000, &[3, 40, 7]), (200, &[64, 100]), (8200, &[1, 90])] {
            let part = |&width: &usize| Vec::from_iter((0..rows * width).map(|index| value(index + width) as i16));
            let parts: Vec<_> = widths.iter().map(part).collect();
            let row = |row| parts.iter().zip(widths).flat_map(move |(part, &width)| &part[row * width..][..width]);
            let tensors: Result<Vec<_>> =
                parts.iter().map(|part| tensor(part, &device).reshape([rows, part.len() / rows])).collect();
            let want: Vec<_> = (0..rows).flat_map(row).copied().collect();
            assert!(ops::cat(&tensors?, 1)?.to_vec::<i16>()? == want, "widths {widths:?} on {device}");
        }
    }
    Ok(())
}

#[test]
fn short_inner_dims_give_the_bits_of_contiguous_rows() -> Result<()> {
    for device in devices() {
        for [len, inner, kept] in [[49, 10, 10], [77, 7, 5], [7, 4, 3], [197, 3, 2]] {
            let values: Vec<_> = (0..70 * len * 3 * inner).map(|index| value(index) as f32 / 7.0).collect();
            let stored = tensor(&values, &device).reshape([70, len, 3, inner])?;
            let x = stored.narrow(3, 0, kept)?;
            let rows = x.transpose(1, 3)?.contiguous()?;
            let all = |x: &polyop::TensorView<'_>, dim| {
                [x.cumsum(dim), x.softmax(dim), x.sum(dim).and_then(|sum| sum.unsqueeze(dim)?.contiguous()), x.neg()]
            };
            for (got, want) in all(&x, 1).into_iter().zip(all(&rows.view(), 3)) {
                assert!(
                    got?.to_vec::<f32>()? == want?.transpose(1, 3)?.to_vec::<f32>()?,
                    "{len} by {kept} on {device}"
                );
            }
        }
    }
    Ok(())
}
