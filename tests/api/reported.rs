//! Kinds of fault that have been reported against tensor libraries, each with the right value.

use polyop::prelude::*;
use polyop::{Element, ErrorKind, Result, bf16, c64, c128, f16};

use crate::common::{private_devices, tensor};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// Defines tests of the form `name: inputs => expression => expected`, on every device.
///
/// The inputs are repeated, so that they fill whole vectors and a tail.
macro_rules! elementwise {
    ($($name:ident: $($input:ident = $values:expr),* => $call:expr => $expected:expr $(, within $ulps:literal)?;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            for device in private_devices() {
                $(let $input = tensor(&$values.repeat(67), &device);)*
                check(&$call?, &$expected.repeat(67), 0.0 $(+ $ulps)?)?;
            }
            Ok(())
        }
    )*};
}

/// The same for inputs that are taken as they are.
macro_rules! whole {
    ($($name:ident: $($input:ident = $values:expr),* => $call:expr => $expected:expr $(, within $ulps:literal)?;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            for device in private_devices() {
                $(let $input = tensor(&$values, &device);)*
                check(&$call?, &$expected, 0.0 $(+ $ulps)?)?;
            }
            Ok(())
        }
    )*};
}

/// Compares as text, which tells the zeros apart and equates NaNs, or else within some ULP of the magnitude.
fn check<T: Element>(result: &Tensor, expected: &[T], ulps: f64) -> Result<()> {
    let epsilon = if T::DTYPE.lane_bits() == 32 { f32::EPSILON.into() } else { f64::EPSILON };
    assert_eq!(result.numel(), expected.len());
    for (got, want) in result.to_vec::<T>()?.into_iter().zip(expected) {
        let close = (got.cast::<c128>() - want.cast::<c128>()).norm() < ulps * epsilon * want.cast::<c128>().norm();
        assert!(close || format!("{got:?}") == format!("{want:?}"), "{got:?} for {want:?}");
    }
    Ok(())
}

fn halves<const N: usize>(values: [f32; N]) -> [f16; N] {
    values.map(f16::from_f32)
}

#[test]
fn copysign_sees_the_sign_of_a_nan_in_any_pair_of_dtypes() -> Result<()> {
    let signs = [0x7ff8 << 48, 0xfff8 << 48, 0xfff8 << 48, 0x7ff8 << 48].map(f64::from_bits).repeat(9);
    let floats = [DType::F16, DType::BF16, DType::F32, DType::F64];
    for device in private_devices() {
        for (own, other) in floats.into_iter().flat_map(|own| floats.map(|other| (own, other))) {
            let x = Tensor::ones([36], own, &device)?;
            let signs = tensor(&signs, &Device::cpu()).cast(other)?.to(&device)?;
            check(&x.copysign(&signs)?.cast(DType::F64)?, &[1.0, -1.0, -1.0, 1.0].repeat(9), 0.0)?;
            // A 0-dim tensor does not widen the computation, so `f64` is narrowed here.
            check(&x.copysign(signs.select(0, 1)?)?.cast(DType::F64)?, &[-1.0; 36], 0.0)?;
        }
    }
    Ok(())
}

elementwise! {
    gcd_of_the_least_integer: a = [i32::MIN; 3], b = [3, 12, 0] => a.gcd(b) => [1, 4, i32::MIN];
    lcm_wraps: a = [i64::MIN, 6], b = [3_i64, -4] => a.lcm(b) => [i64::MIN, 12];
    least_integer_over_minus_one: a = [9, i32::MIN] => a.div_trunc(-1) => [-9, i32::MIN];
    remainder_of_the_least_integer: a = [9, i64::MIN], b = [-2_i64, -1] => a.remainder(b) => [-1_i64, 0];
    negative_integer_exponents: a = [1, -1, -1, 5, 0], b = [-4, -3, -2, -1, -1] => a.pow(b) => [1, -1, 1, 0, 0];
    remainder_whose_quotient_overflows: a = [3e37_f32, 7e30], b = [0.003_f32, 1.1e-12] => a.remainder(b) => [3e37_f32 % 0.003, 7e30 % 1.1e-12];
    floor_division_rounds_once: a = [584.0, 1000.0].map(bf16::from_f32), b = [3.0, 7.0].map(bf16::from_f32) => a.div_floor(b) => [194.0, 142.0].map(bf16::from_f32);
    floor_division_is_not_the_floor_of_the_quotient: a = [2.0, 6.0, -7.0], b = [0.2, 0.1, f64::INFINITY] => a.div_floor(b) => [9.0, 59.0, -1.0];
    alpha_does_not_overflow_f16: a = halves([-49152.0]), b = halves([32768.0]) => ops::add::with().alpha(3).call(a, b) => halves([49152.0]);
    sine_of_huge_arguments: x = [250_000.0_f32, 7e9, 3e38] => x.sin() => [250_000.0, 7e9, 3e38].map(core_math::sinf), within 1.5;
    erf_has_full_precision: x = [1e-12, 0.3, -1.7] => x.erf() => [1e-12, 0.3, -1.7].map(core_math::erf), within 2.0;
    tanh_saturates: x = [44.0_f32, -95.0, INF] => x.tanh() => [1.0_f32, -1.0, 1.0];
    ties_round_to_even: x = [0.5_f32, -0.5, 6.5, 7.5] => x.round() => [0.0_f32, -0.0, 6.0, 8.0];
    sign_of_nan: x = [NAN, -4.0, 0.0] => x.sign() => [0.0_f32, -1.0, 0.0];
    abs_of_negative_zero: x = [-0.0, -2.0] => x.abs() => [0.0, 2.0];
    square_root_shortcut_keeps_pows_special_values: x = [-0.0, -INF, 9.0] => x.pow(0.5) => [0.0, INF, 3.0];
    clamp_keeps_nan: x = [NAN, -9.0, 9.0] => x.clamp(-2, 3) => [NAN, -2.0, 3.0];
    clamp_with_a_nan_bound: x = [1.0_f32, -9.0] => x.clamp(None, f64::NAN) => [NAN, NAN];
    clamp_with_min_above_max: x = [-9.0_f32, 9.0] => x.clamp(4, 1) => [1.0_f32, 1.0];
    lerp_is_exact_at_its_ends: a = [1e9_f32, 0.001], b = [0.001_f32, 1e9], w = [1.0_f32, 0.0] => a.lerp(b, w) => [0.001_f32, 0.001];
    lerp_with_an_infinite_end: a = [-INF, 2.0], b = [2.0, INF], w = [0.75_f32, 0.25] => a.lerp(b, w) => [-INF, INF];
    lerp_whose_difference_overflows: w = [0.0_f32, 0.5, 1.0] => ops::lerp(-f32::MAX, f32::MAX, w) => [-f32::MAX, 0.0, f32::MAX];
    maximum_of_zeros: a = [0.0_f32, -0.0], b = [-0.0_f32, 0.0] => a.maximum(b) => [0.0_f32, 0.0];
    minimum_of_zeros: a = [0.0, -0.0], b = [-0.0, 0.0] => a.minimum(b) => [-0.0, -0.0];
    complex_abs_in_range: z = [c64::new(3e30, 4e30), c64::new(3e-30, 4e-30), c64::new(INF, NAN)] => z.abs() => [5e30, 5e-30, INF], within 1.5;
    complex_division_in_range: z = [c64::new(3e38, 1e38)] => z.div(c64::new(2e38, 2e38)) => [c64::new(1.0, -0.5)], within 4.0;
    complex_root_in_range: z = [c64::new(0.0, 2e38), c64::new(-9.0, -0.0)] => z.sqrt() => [c64::new(1e19, 1e19), c64::new(0.0, -3.0)], within 2.0;
    complex_sigmoid_far_out: z = [c64::new(-500.0, 0.0), c64::new(500.0, 0.0)] => z.sigmoid() => [c64::new(0.0, 0.0), c64::new(1.0, 0.0)];
    complex_add_keeps_an_infinity_clean: z = [c64::new(2.0, 3.0)] => z.add(c64::new(INF, 1.0)) => [c64::new(INF, 4.0)];
    complex_zero_to_the_zero: z = [c128::new(0.0, 0.0)] => z.pow(&z) => [c128::new(1.0, 0.0)];
    float_to_int_saturates: x = [NAN, INF, -INF, 5e9] => x.cast(DType::I32) => [0, i32::MAX, i32::MIN, i32::MAX];
    negative_float_to_u8: x = [-2.5, 7.9, f64::NAN, 300.0] => x.cast(DType::U8) => [0_u8, 7, 0, 255];
    f64_to_f16_rounds_once: x = [2.000976562529104, 65519.9999] => x.cast(DType::F16) => halves([2.002, 65504.0]);
    comparing_with_an_integer_out_of_range: x = [0, u64::MAX] => x.gt(-1) => [true, true];
    narrow_integers_wrap_before_they_widen: x = [200_u8] => x.cast(DType::I32).and_then(|mut out| ops::add_out(&x, &x, &mut out).map(|()| out)) => [144];
}

whole! {
    misaligned_views: x = halves([1.0, 2.0, 3.0, 4.0]) => x.slice(0, 1.., 1)?.add(x.slice(0, ..3, 1)?) => halves([3.0, 5.0, 7.0]);
    norm_does_not_overflow: x = [3e25_f32, 4e25] => x.norm(2, ..) => [5e25_f32], within 2.0;
    norm_does_not_underflow: x = [3e-200, 4e-200] => x.norm(2, ..) => [5e-200], within 2.0;
    norm_with_a_large_p: x = [20.0_f32, -19.0, 3.0] => x.norm(32, ..) => [(20_f64.powi(32) + 19_f64.powi(32)).powf(1.0 / 32.0) as f32], within 4.0;
    norm_of_f16_narrows_last: x = halves([600.0, 800.0]) => x.norm(2, ..) => halves([1000.0]);
    norm_of_bf16_accumulates_wide: x = [bf16::ONE; 3072] => x.norm(1, ..) => [bf16::from_f32(3072.0)];
    norm_does_not_drift: x = vec![0.1_f32; 65536] => x.norm(1, ..) => [6553.6_f32], within 16.0;
    dist_with_an_infinite_p: a = [1.0_f32, -6.0], b = [3.0_f32, 1.0] => a.dist(b, f64::INFINITY) => [7.0_f32];
    mean_whose_sum_overflows: x = [f32::MAX; 4] => x.mean(..) => [f32::MAX];
    partial_sums_of_f16: x = halves([4e4, 4e4, -4e4, -4e4, 5.0]) => x.sum(..) => halves([5.0]);
    variance_beside_a_large_mean: x = [0.25_f32, 0.5, 1.0].map(|x| x + 1e6) => x.var(..) => [7.0_f32 / 48.0], within 2.0;
    deviation_whose_squares_overflow: x = [1e200, -2e200, 4e200] => x.std_dev(..) => [3e200], within 2.0;
    correction_above_the_count: x = [1.0_f32, 4.0, 2.0, 2.0] => ops::var::with().correction(5).call(x.reshape_view([2, 2])?, 1) => [INF, NAN];
    argmax_takes_the_first_nan: x = [1.0, 9.0, NAN, NAN] => x.argmax(..) => [2_i64];
    lists_mix_dtypes_and_layouts: a = [7, 1], b = halves([3.0, 1.0]) => ops::cat(&ops::foreach_div([a.flip([0])?, b.view()], 2)?, 0) => [0.5_f32, 3.5, 1.5, 0.5];
}

/// Empty lists and members, and lists of unequal length, are in `foreach`; an empty `amax` and a destination that
/// overlaps itself are in `errors`.
#[test]
fn these_are_errors_and_not_wrong_answers() {
    for device in private_devices() {
        let zero_divisor =
            tensor(&[8_i64, -5], &device).remainder(tensor(&[3_i64, 0], &device)).and_then(|x| x.to_vec::<i64>());
        assert_eq!(zero_divisor.unwrap_err().kind(), ErrorKind::Fault(Fault::DivisionByZero));
        assert_eq!(tensor(&[17_u8], &device).clamp(-5, None).unwrap_err().kind(), ErrorKind::DType);
    }
}
