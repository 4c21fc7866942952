//! The references of the row-wise ops.

use polyop::DType;
use polyop::table::Form;

use super::reduction::{groups, members};
use super::statistics::{SUM_ULPS, lesser_terms, scaled, total};
use crate::array::Array;
use crate::case::{Along, Arg, Case, Expected, Kind};
use crate::draw::{Draw, Values, one_in, pick};
use crate::format::Format;
use crate::value::Value;
use crate::want::Want;

/// What each element of a tensor must give, where `row` has a row's elements and their indices.
pub(super) fn by_rows(x: &Array, dims: &[bool], row: impl Fn(&[Value], &[usize]) -> Vec<Want>) -> Vec<Want> {
    let values = x.values();
    let mut elements = vec![Want::Open; values.len()];
    for group in groups(&x.shape, dims).into_iter().filter(|group| !group.is_empty()) {
        group.iter().zip(row(&members(&values, &group), &group)).for_each(|(&index, want)| elements[index] = want);
    }
    elements
}

pub(super) fn softmax(draw: &mut Draw) -> Case {
    let (form, rank, dtype) = (draw.form(), draw.rank(), draw.dtype);
    let dim = draw.pattern.usize(..rank.max(1));
    let (shape, dims): (_, Vec<_>) = (draw.shape(rank), (0..rank).map(|other| other == dim).collect());
    let values = Values::reduced(&mut draw.data, shape.get(dim).map_or(1, |&len| len));
    let x = draw.input(dtype, &shape, values, form == Form::InPlace);
    let (format, is_log) = (Format::of(dtype.compute()), draw.schema.name() == "log_softmax");
    let elements = by_rows(&x, &dims, |row, _| {
        let Ok((greatest, lesser, carried)) = lesser_terms(row, format) else {
            return vec![f64::NAN.into(); row.len()];
        };
        let want = |value: &Value| match (value.real() - greatest, libm::log1p(lesser)) {
            _ if value.real() == f64::NEG_INFINITY => Want::from(if is_log { f64::NEG_INFINITY } else { 0.0 }),
            (gap, log) if is_log => Want::rounded(gap - log, &[gap, log, log], carried, format),
            // The rounding of the gap is an error in the exponent.
            (gap, _) => {
                let share = libm::exp(gap) / (1.0 + lesser);
                Want::near(share, (SUM_ULPS + 4.0 - gap.max(-1e3)) * format.ulp(1.0) * share + 2.0 * format.ulp(0.0))
            }
        };
        row.iter().map(want).collect()
    });
    let (options, along) =
        (vec![("dim", draw.dim(dim, rank))], Along { shape: shape.clone(), dims, kind: Kind::Rowwise });
    draw.case(form, vec![Arg::Tensor(x)], options, vec![Expected { dtype, shape, elements }]).along(along)
}

/// `layer_norm` and `rms_norm`.
pub(super) fn normalize(draw: &mut Draw) -> Case {
    let (form, rank, dtype, is_centred) =
        (draw.form(), draw.rank().max(1), draw.dtype, draw.schema.name() == "layer_norm");
    let first = if one_in(&mut draw.pattern, 3) { draw.pattern.usize(..rank) } else { rank - 1 };
    let (shape, dims): (_, Vec<_>) = (draw.shape(rank), (0..rank).map(|dim| dim >= first).collect());
    let values = Values::reduced(&mut draw.data, shape[first..].iter().product());
    let x = draw.input(dtype, &shape, values, form == Form::InPlace);
    let mut affine =
        || (!one_in(&mut draw.pattern, 3)).then(|| draw.input(dtype, &shape[first..], Values::Ordinary, false));
    let (weight, bias) = (affine(), affine().filter(|_| is_centred));
    let (format, given) =
        (Format::of(dtype.compute()), pick(&mut draw.data, &[None, None, Some(0.0), Some(1e-12), Some(0.5)]));
    let eps = format.round(given.unwrap_or(if is_centred { 1e-5 } else { format.ulp(1.0) }));

    let [weights, biases] = [&weight, &bias].map(|array| array.as_ref().map(Array::values));
    let elements = by_rows(&x, &dims, |row, _| {
        let affine = |(index, (normal, error)): (usize, (f64, f64))| {
            let [weight, bias] =
                [(&weights, 1.0), (&biases, 0.0)].map(|(all, none)| all.as_ref().map_or(none, |all| all[index].real()));
            match normal * weight {
                _ if error.is_nan() => Want::Open,
                product if product.is_nan() => product.into(),
                product => Want::rounded(product + bias, &[product], error * weight.abs(), format),
            }
        };
        normalized(row, is_centred, eps, dtype).into_iter().enumerate().map(affine).collect()
    });
    let trailing = Arg::List(shape[first..].iter().map(|&len| Arg::scalar(len)).collect());
    let options =
        [("normalized_shape", trailing)].into_iter().chain(given.map(|eps| ("eps", Arg::scalar(eps)))).collect();
    let operands = [Some(x), weight, bias].into_iter().take(2 + usize::from(is_centred));
    let operands = operands.map(|array| array.map_or(Arg::None, Arg::Tensor)).collect();
    let along = Along { shape: shape.clone(), dims, kind: Kind::Rowwise };
    draw.case(form, operands, options, vec![Expected { dtype, shape, elements }]).along(along)
}

/// Each element over the row's root mean square, with its allowed error. That is NaN where the value is 0 over 0.
fn normalized(row: &[Value], is_centred: bool, eps: f64, dtype: DType) -> Vec<(f64, f64)> {
    let ((terms, unit), count, format) = (scaled(row), row.len() as f64, Format::of(dtype.compute()));
    let centred = |terms: Vec<f64>| {
        let mean = if is_centred { total(terms.iter().copied()) / count } else { 0.0 };
        terms.into_iter().map(|term| term - mean).collect::<Vec<_>>()
    };
    let gaps = centred(centred(terms.iter().map(|term| term.re).collect()));
    let spread = (total(gaps.iter().map(|gap| gap * gap)) / count).sqrt();
    let root = if spread.is_nan() { spread } else { libm::hypot(spread, eps.sqrt() / unit) };
    // The mean's error is relative to the spread, but at least the least float.
    let mean_error = if is_centred { SUM_ULPS * format.ulp(1.0) * spread + 4.0 * format.ulp(0.0) / unit } else { 0.0 };
    let element = |gap: f64| match gap / root {
        normal if root == 0.0 || root.is_infinite() && spread.is_finite() => (normal, f64::NAN),
        normal if !spread.is_finite() => (normal, 0.0),
        normal => (normal, (SUM_ULPS + 4.0) * format.ulp(normal) + mean_error / root),
    };
    gaps.into_iter().map(element).collect()
}
