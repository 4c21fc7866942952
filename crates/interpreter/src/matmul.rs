//! Matrix products, one element at a time.

use polyop::kernel::MatmulCall;
use polyop::{DType, Result, Scalar};

use crate::element::{decode, encode};
use crate::memory::Memory;
use crate::walk::Walk;

/// `a * b + c` in a compute dtype, rounded once.
fn mul_add([a, b, c]: [Scalar; 3], dtype: DType) -> Scalar {
    match dtype {
        DType::F32 => a.cast::<f32>().mul_add(b.cast(), c.cast()).into(),
        DType::F64 => a.cast::<f64>().mul_add(b.cast(), c.cast()).into(),
        _ => a.cast::<i64>().wrapping_mul(b.cast()).wrapping_add(c.cast()).into(),
    }
}

pub(crate) fn kernel(call: &MatmulCall<'_>) -> Result<()> {
    let (iter, [rows, columns, terms]) = (call.iter(), call.lens());
    let (heap, walk) = (&mut Memory::of(iter.device())?.lock(), Walk::of(iter));
    let dtypes = [0, 1, 2].map(|operand| iter.operands()[operand].dtype());
    for element in 0..iter.numel() * rows * columns {
        let (product, row, column) = (element / (rows * columns), element / columns % rows, element % columns);
        let address = |operand: usize, row: usize, column: usize| {
            let [down, across] = call.strides()[operand];
            let offset = row as isize * down + column as isize * across;
            walk.address(operand, product).wrapping_add_signed(offset * dtypes[operand].size() as isize)
        };
        let mut total = None;
        for start in (0..terms).step_by(MatmulCall::CHAIN) {
            let mut sum = Scalar::from(0);
            for term in start..terms.min(start + MatmulCall::CHAIN) {
                let a = decode(heap.bytes(address(1, row, term), dtypes[1].size())?, dtypes[1])?;
                let b = decode(heap.bytes(address(2, term, column), dtypes[2].size())?, dtypes[2])?;
                sum = mul_add([a, b, sum], dtypes[0]);
            }
            total = Some(total.map_or(sum, |total| mul_add([1.into(), sum, total], dtypes[0])));
        }
        let (bytes, size) = (encode(total.expect("no product is empty"), dtypes[0])?, dtypes[0].size());
        heap.bytes(address(0, row, column), size)?.copy_from_slice(&bytes[..size]);
    }
    Ok(())
}
