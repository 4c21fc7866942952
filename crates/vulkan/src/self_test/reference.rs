//! What each operation must give, from the host's own floats.

use polyop_core::f16;
use polyop_gpu::ir::{Op, Ty};

use crate::exact::{Format, Operation};

/// A case as the operation takes it. That of `WidenF16` names the high half.
pub(crate) fn operands(operation: Operation, [a, b, c]: [u64; 3]) -> [u64; 3] {
    [a, if operation.op == Op::WidenF16 { 1 } else { b }, c]
}

macro_rules! convert {
    ($x:expr, $to:expr) => {
        match $to {
            Ty::F32 => ($x as f32).to_bits().into(),
            Ty::F64 => ($x as f64).to_bits(),
            Ty::U32 => ($x as u32).into(),
            Ty::S32 => ($x as i32 as u32).into(),
            Ty::S64 => $x as i64 as u64,
            _ => $x as u64,
        }
    };
}

macro_rules! compute {
    ($operation:expr, $operands:expr) => {{
        let [a, b, c] = $operands;
        let (least, greatest) = if a.total_cmp(&b).is_lt() { (a, b) } else { (b, a) };
        let float = match $operation.op {
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            Op::MulAdd => a.mul_add(b, c),
            Op::Sqrt => a.sqrt(),
            Op::Floor => a.floor(),
            Op::Ceil => a.ceil(),
            Op::Trunc => a.trunc(),
            Op::Round => a.round_ties_even(),
            Op::Min | Op::Max if a.is_nan() || b.is_nan() => a + b,
            Op::Min => least,
            Op::Max => greatest,
            Op::Eq => return (a == b).into(),
            Op::Ne => return (a != b).into(),
            Op::Lt => return (a < b).into(),
            Op::Le => return (a <= b).into(),
            _ => a,
        };
        convert!(float, $operation.to)
    }};
}

/// The bits of the result.
#[allow(clippy::unnecessary_cast, reason = "the macros cast every type to every other")]
pub(crate) fn result(operation: Operation, operands: [u64; 3]) -> u64 {
    let ([a, b, _], single) = (operands, |bits: u64| f32::from_bits(bits as u32));
    let integer = match operation.from {
        Ty::S32 => i128::from(a as i32),
        Ty::S64 => i128::from(a as i64),
        _ => a.into(),
    };
    match (operation.op, operation.from) {
        (Op::WidenF16, _) => f16::from_bits((a >> (16 * b)) as u16).to_f32().to_bits().into(),
        (Op::PackF16, _) => {
            [b, a].into_iter().fold(0, |word, x| word << 16 | u64::from(f16::from_f32(single(x)).to_bits()))
        }
        (Op::RoundToOdd, from) => {
            let (nearest, double) = (result(Operation { op: Op::Convert, ..operation }, operands), f64::from_bits(a));
            let size = single(nearest).abs();
            let order = if from == Ty::F64 {
                f64::from(size).partial_cmp(&double.abs())
            } else {
                (size as i128).partial_cmp(&integer.abs())
            };
            order.map_or(nearest, |order| (nearest - u64::from(order.is_gt())) | u64::from(order.is_ne()))
        }
        (_, Ty::F32) => compute!(operation, operands.map(single)),
        (_, Ty::F64) => compute!(operation, operands.map(f64::from_bits)),
        _ => convert!(integer, operation.to),
    }
}

/// The floats in some bits, each as its format and magnitude.
fn floats(ty: Ty, is_halves: bool, bits: u64) -> impl Iterator<Item = (Format, i64)> {
    let (format, count) =
        if is_halves { (Format::new(16), 2) } else { (Format::new(ty.bits() as u32), ty.is_float().into()) };
    (0..count).map(move |index: u64| (format, (bits >> (16 * index)) as i64 & format.sign().wrapping_sub(1)))
}

/// Whether `got`, whose bits beyond the result's width do not count, is right. One NaN is as good as another.
pub(crate) fn allows(operation: Operation, operands: [u64; 3], got: u64) -> bool {
    let is_nan = |(format, size): (Format, i64)| size > format.infinity();
    let is_open = operation.op == Op::Convert
        && !operation.to.is_float()
        && floats(operation.from, false, operands[0]).any(is_nan);
    let plain = |bits: u64| {
        let nans =
            floats(operation.to, operation.op == Op::PackF16, bits).enumerate().filter(|&(_, float)| is_nan(float));
        let bits =
            nans.fold(bits, |bits, (index, (format, _))| bits | (u64::MAX >> (64 - format.width)) << (16 * index));
        bits & u64::MAX >> (64 - operation.to.bits())
    };
    is_open || plain(got) == plain(result(operation, operands))
}

/// Whether an instruction that flushes subnormals may go wrong. It may see one in a result that rounds up to normal.
pub(super) fn is_tiny(operation: Operation, operands: [u64; 3]) -> bool {
    let inputs =
        operands[..operation.arity()].iter().flat_map(|&x| floats(operation.from, operation.op == Op::WidenF16, x));
    let outputs = floats(operation.to, operation.op == Op::PackF16, result(operation, operands));
    inputs
        .map(|(format, size)| (size, format.unit() - 1))
        .chain(outputs.map(|(format, size)| (size, format.unit())))
        .any(|(size, limit)| (1..=limit).contains(&size))
}
