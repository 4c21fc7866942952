//! Runs each replacement's formula on the CPU, against the processor's own floats.

use polyop::prelude::*;
use polyop_gpu::ir::{Op, Ty};

use super::{cases, reference};
use crate::exact::{Operation, arithmetic};

thread_local!(static OPERATION: std::cell::Cell<Option<Operation>> = const { std::cell::Cell::new(None) });

/// The formula of the thread's operation. A short call runs on its caller's thread.
#[pointwise(unlisted)]
fn replaced<T: Float>(_width: T, a: T::Int, b: T::Int, c: T::Int) -> T::Int {
    OPERATION.get().expect("the call is short").formula::<T>([a, b, c])
}

#[pointwise(unlisted, wide)]
fn widened<T: Float>(a: T, b: T, c: T) -> T {
    arithmetic::wide_mul_add(a, b, c)
}

#[test]
fn a_product_and_sum_in_f64_rounds_as_one_step_does() -> polyop::Result<()> {
    let (operation, cases) = (Operation { op: Op::MulAdd, from: Ty::F32, to: Ty::F32 }, cases::hard(32, 1 << 20));
    let column = |index: usize| {
        Tensor::from_vec(cases.iter().map(|case| f32::from_bits(case[index] as u32)).collect(), [cases.len()])
    };
    for (case, got) in cases.iter().zip(widened(column(0)?, column(1)?, column(2)?)?.to_vec::<f32>()?) {
        assert!(reference::allows(operation, *case, got.to_bits().into()), "{case:x?} gave {got}");
    }
    Ok(())
}

#[test]
fn every_replacement_has_the_bits_of_the_processors_instruction() -> polyop::Result<()> {
    for operation in Operation::all() {
        OPERATION.set(Some(operation));
        let (float, int) =
            if operation.lane_bits() == 32 { (DType::F32, DType::I32) } else { (DType::F64, DType::I64) };
        for cases in cases::hard(operation.from.bits(), 1 << 17).chunks(64) {
            let cases: Vec<_> = cases.iter().map(|&case| reference::operands(operation, case)).collect();
            let extend = |bits: u64| if operation.from == Ty::S32 { bits as i32 as i64 } else { bits as i64 };
            let column = |index: usize| {
                Tensor::from_vec(cases.iter().map(|case| extend(case[index])).collect(), [cases.len()])?.cast(int)
            };
            let results = replaced(Tensor::zeros([], float, &Device::cpu())?, column(0)?, column(1)?, column(2)?)?;
            for (case, got) in cases.iter().zip(results.to_vec::<i64>()?) {
                assert!(reference::allows(operation, *case, got as u64), "{operation} of {case:x?} gave {got:x}");
            }
        }
    }
    Ok(())
}
