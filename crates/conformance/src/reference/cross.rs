//! The reference of the cross product.

use polyop::{Category, DType};

use super::complex::size;
use crate::array::row_major;
use crate::case::{Arg, Case, Expected};
use crate::draw::{Draw, Values, one_in};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

/// `a * b - c * d`.
fn determinant([a, b, c, d]: [Value; 4], dtype: DType) -> Want {
    if dtype.category() == Category::Int {
        return Want::Exact(Value::Int(a.int().wrapping_mul(b.int()).wrapping_sub(c.int().wrapping_mul(d.int()))));
    }
    let [a, b, c, d] = [a, b, c, d].map(Value::complex);
    let products = [size(a) * size(b), size(c) * size(d)];
    let roundings = if dtype.category() == Category::Complex { products.repeat(3) } else { products.to_vec() };
    Want::rounded(a * b - c * d, &roundings, 0.0, Format::of(dtype.compute()))
}

pub(super) fn case(draw: &mut Draw) -> Case {
    let (form, rank, dtype) = (draw.form(), draw.rank().min(3), draw.dtype);
    let (axis, mut shape) = (draw.pattern.usize(..=rank), draw.shape(rank));
    shape.insert(axis, 3);
    let (mut narrow, squeezed) = (shape.clone(), draw.pattern.usize(..=2 * rank));
    if squeezed <= rank && squeezed != axis {
        narrow[squeezed] = 1;
    }
    let values = Values::elementwise(&mut draw.data);
    let (a, b) = (draw.input(dtype, &shape, values, false), draw.input(dtype, &narrow, values, false));
    let (left, right, step) = (a.values(), b.broadcast(&shape), row_major(&shape)[axis] as usize);
    let element = |index: usize| {
        let component = index / step % 3;
        let [next, last] = [1, 2].map(|turn| index - component * step + (component + turn) % 3 * step);
        determinant([left[next], right[last], left[last], right[next]], dtype)
    };
    let elements = (0..left.len()).map(element).collect();
    let implied = shape.iter().filter(|&&len| len == 3).count() == 1 && one_in(&mut draw.data, 2);
    let options = vec![("dim", if implied { Arg::None } else { draw.dim(axis, rank + 1) })];
    draw.case(form, vec![Arg::Tensor(a), Arg::Tensor(b)], options, vec![Expected { dtype, shape, elements }])
}
