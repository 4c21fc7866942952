//! Ops that a user's crate defines with `#[pointwise]`.

use polyop::prelude::*;
use polyop::table::{self, Argument};
use polyop::{ErrorKind, Result, bf16, c64};

use crate::common::{devices, private_devices, tensor};

#[formula]
fn smoothstep<T: Float>(x: T) -> T {
    let t = x.clamp(0.0, 1.0);
    t * t * (3.0 - 2 * t)
}

/// Fades from `a` to `b`.
///
/// The weight is eased.
#[pointwise]
fn fade<T: Float>(a: T, b: T, at: T, #[option(default = 1)] gain: T) -> T {
    gain * ops::lerp::formula(a, b, smoothstep(at))
}

#[test]
fn a_users_op_has_every_form_and_a_table_entry() -> Result<()> {
    for device in devices() {
        let (at, expected) = (tensor(&[-1.0_f32, 0.25, 0.5, 2.0], &device), [0.0, 5.0, 16.0, 32.0]);
        let zeros = at.zeros_like()?;
        let (mut in_place, mut out, mut list) = (zeros.clone(), zeros.clone(), [zeros.clone()]);
        fade_(&mut in_place, 32, &at)?;
        fade_out(0, 32, &at, &mut out)?;
        foreach_fade_(&mut list, [32], [&at])?;
        let by_name =
            table::call("fade", vec![0.into(), 16.into(), Argument::from(at.view())], vec![("gain", 2.into())])?;
        let with_option = fade::with().gain(4).call(0, 8, &at)?;
        for result in
            [&fade(0, 32, &at)?, &in_place, &out, &list[0], &foreach_fade(0, 32, [&at])?[0], &by_name[0], &with_option]
        {
            assert_eq!(result.to_vec::<f32>()?, expected);
        }
    }
    let (schema, _) = table::find("foreach_fade_")?;
    assert_eq!((schema.signature().as_str(), schema.summary()), ("fade(a, b, at; gain=1)", "Fades from `a` to `b`."));
    Ok(())
}

#[test]
fn the_destination_can_stand_for_any_operand() -> Result<()> {
    for device in devices() {
        let mut x = tensor(&[0.0_f64, 2.0], &device);
        ops::pow_out(2.5, Dest, &mut x)?;
        assert_eq!(x.to_vec::<f64>()?, [1.0, 6.25]);
    }
    Ok(())
}

#[pointwise]
fn momentum<T: Float>(param: &mut T, velocity: &mut T, grad: T, rate: T) -> T::Mask {
    *velocity = 0.5 * *velocity + grad;
    *param -= rate * *velocity;
    grad.is_finite()
}

#[test]
fn mutable_operands_keep_their_own_dtypes() -> Result<()> {
    for device in devices() {
        let (mut param, mut velocity) = (tensor(&[bf16::ONE], &device), tensor(&[1.0_f32 / 1024.0], &device));
        let finite = momentum_(&mut param, &mut velocity, tensor(&[bf16::ONE], &device), 0.5)?;
        // `bf16` could not have held the velocity.
        assert_eq!(velocity.item::<f32>()?, 1.0 + 1.0 / 2048.0);
        assert_eq!((param.item::<bf16>()?, finite.item::<bool>()?), (bf16::from_f32(0.5), true));
    }
    Ok(())
}

#[pointwise]
mod split {
    fn int<T: Int>(x: T) -> (T, T) {
        (x >> 4, x & 15)
    }
    fn float<T: Float>(x: T) -> (T::Int, T) {
        (x.floor().to_int(), x - x.floor())
    }
    fn complex<T: Complex>(x: T) -> (T::Real, T::Real) {
        (x.re(), x.im())
    }
}

#[test]
fn one_name_has_a_formula_for_each_kind_of_dtype() -> Result<()> {
    for device in devices() {
        let (high, low) = split(tensor(&[0xa7_u8], &device))?;
        assert_eq!((high.item::<u8>()?, low.item::<u8>()?), (10, 7));
        let (whole, part) = split(tensor(&[-1.25_f32], &device))?;
        assert_eq!((whole.item::<i64>()?, part.item::<f32>()?), (-2, 0.75));
        let (re, im) = split(tensor(&[c64::new(3.0, 4.0)], &device))?;
        assert_eq!((re.item::<f32>()?, im.item::<f32>()?), (3.0, 4.0));
    }
    Ok(())
}

#[pointwise]
#[rustfmt::skip]
fn weigh<T: Number>(a: T, b: T, c: T, d: T, e: T, f: T, g: T, h: T, i: T, j: T, k: T, l: T, m: T, n: T, o: T, p: T) -> T {
    let mut total = a;
    for digit in [b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] {
        total = 2 * total + digit;
    }
    total
}

#[test]
fn sixteen_operands_keep_their_order() -> Result<()> {
    for device in devices() {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] =
            std::array::from_fn(|bit| tensor(&[0xbeef >> (15 - bit) & 1; 37], &device));
        assert_eq!(weigh(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)?.to_vec::<i32>()?, [0xbeef; 37]);
    }
    Ok(())
}

/// Euclid's method divides by zero in lanes that have finished, and this loop never ends in those it must skip.
#[pointwise]
fn steps<T: Int>(a: T, b: T) -> T {
    let (divisor, _) = repeat((a, b), |(_, b)| b.ne(0), |(a, b)| (b, a % b));
    divisor
        .gt(0)
        .rarely(T::from(-1), move || repeat((divisor, T::from(0)), |(x, _)| x.ne(1), |(x, count)| (x / 2, count + 1)).1)
}

#[test]
fn lanes_that_a_loop_or_branch_leaves_out_neither_fail_nor_hang() -> Result<()> {
    for device in devices() {
        let (a, b) = (tensor(&[0, 89, 64, 48, 7].repeat(7), &device), tensor(&[0, 55, 0, 36, 7].repeat(7), &device));
        assert_eq!(steps(&a, &b)?.to_vec::<i32>()?, [-1, 0, 6, 3, 2].repeat(7));
    }
    Ok(())
}

#[pointwise]
fn checked_root<T: Float>(x: T) -> T {
    x.le(0.0).fail_if(Fault::InvalidValue);
    x.sqrt()
}

#[test]
fn a_fault_names_its_op_and_padding_causes_none() -> Result<()> {
    for device in private_devices() {
        assert_eq!(checked_root(tensor(&[4.0_f32; 3], &device))?.to_vec::<f32>()?, [2.0; 3]);
        let mut values = vec![1.0_f32; 300_001];
        values[299_999] = -1.0;
        let error = checked_root(tensor(&values, &device)).and_then(|y| y.to_vec::<f32>()).unwrap_err();
        assert_eq!((error.kind(), error.op()), (ErrorKind::Fault(Fault::InvalidValue), Some("checked_root")));
        assert_eq!(checked_root(tensor(&[9.0_f32], &device))?.item::<f32>()?, 3.0);
    }
    Ok(())
}

#[pointwise]
fn numbered<T: Ordered>(x: T, floor: Option<T>, #[position] index: T) -> T {
    if let Some(floor) = floor { x.max(floor) + index } else { x + index }
}

#[test]
fn a_position_is_the_logical_index_in_any_layout() -> Result<()> {
    for device in devices() {
        let zeros = Tensor::zeros([70, 50], DType::F32, &device)?;
        let view = zeros.transpose(0, 1)?.flip([0])?;
        assert_eq!(numbered(&view, None)?.to_vec::<f32>()?, Vec::from_iter((0..3500).map(|i| i as f32)));
        assert_eq!(numbered(&view, 1)?.to_vec::<f32>()?, Vec::from_iter((1..3501).map(|i| i as f32)));
    }
    Ok(())
}

mod shadowing {
    use polyop::prelude::*;

    #[pointwise(name = "erf")]
    fn own_erf<T: Float>(x: T) -> T {
        x + 100.0
    }
}

#[test]
fn a_users_op_hides_a_builtin_of_its_name() -> Result<()> {
    let call = |name| table::call(name, vec![0.0.into()], Vec::new())?[0].item::<f32>();
    assert_eq!((call("erf")?, call("polyop_core::ops::elementary::erf")?), (100.0, 0.0));
    Ok(())
}

#[test]
fn every_op_in_the_table_has_a_cpu_kernel() {
    let missing: Vec<_> =
        table::ops().into_iter().filter(|op| !op.runs_on(Device::cpu().backend())).map(|op| op.name()).collect();
    assert_eq!(missing, [""; 0]);
}

#[pointwise]
fn count_above<T: Float>(count: &mut T::Int, x: T) {
    *count += x.gt(0.0).select(T::Int::from(1), 0);
}

#[test]
fn an_integer_operand_keeps_all_its_bits_beside_f32() -> Result<()> {
    for device in devices() {
        let mut count = tensor(&[(1_i64 << 32) + 5], &device);
        count_above_(&mut count, tensor(&[1.0_f32], &device))?;
        assert_eq!(count.item::<i64>()?, (1 << 32) + 6);
    }
    Ok(())
}
