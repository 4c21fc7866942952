//! From a linear index to each operand's offset, dividing by multiplication.

use super::{Param, Reader, Record};
use crate::ir::{Builder, Ty, Value};

/// For `n` below 2^31, `n / divisor` is `(mul_high(n, multiplier) + n) >> shift`.
fn magic(divisor: u32) -> (u32, u32) {
    let (divisor, shift) = (u64::from(divisor.max(1)), divisor.next_power_of_two().ilog2());
    (((((1 << shift) - divisor) << 32) / divisor + 1) as u32, shift)
}

/// The lengths of some dimensions, fastest first, among a kernel's parameters. The last is not needed. With 32-bit
/// indices, each is followed by its multiplier and shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape(Param);

impl Shape {
    /// Writes a shape for indices of type `ty`.
    #[inline]
    pub fn write(record: &mut Record, ty: Ty, shape: &[usize]) -> Self {
        let lens = shape[..shape.len() - 1].iter();
        let with_magic = |&len: &usize| {
            let (multiplier, shift) = magic(len as u32);
            [len, multiplier as usize, shift as usize]
        };
        Self(if ty == Ty::U32 { record.list(ty, lens.flat_map(with_magic)) } else { record.list(ty, lens.copied()) })
    }

    pub fn read(self, b: &mut Builder, reader: Reader) -> Axes {
        let divisor = |values: &[Value]| Divisor { value: values[0], magic: values[1..].try_into().ok() };
        Axes(reader.list(b, self.0).chunks(if self.0.ty == Ty::U32 { 3 } else { 1 }).map(divisor).collect())
    }
}

struct Divisor {
    value: Value,
    magic: Option<[Value; 2]>,
}

/// A [`Shape`] in a kernel.
pub(crate) struct Axes(Vec<Divisor>);

impl Axes {
    /// The coordinates of a linear index.
    pub fn split(&self, b: &mut Builder, mut index: Value) -> Vec<Value> {
        let mut coordinates = Vec::new();
        for divisor in &self.0 {
            let quotient = match divisor.magic {
                Some([multiplier, shift]) => {
                    let high = b.mul_high(index, multiplier);
                    let sum = b.add(high, index);
                    b.shr(sum, shift)
                }
                None => b.div(index, divisor.value),
            };
            let whole = b.mul(quotient, divisor.value);
            coordinates.push(b.sub(index, whole));
            index = quotient;
        }
        coordinates.push(index);
        coordinates
    }
}

impl Builder {
    /// The sum of coordinates times strides.
    pub(crate) fn dot(&mut self, coordinates: &[Value], strides: &[Value]) -> Value {
        let zero = self.constant(coordinates[0].ty, 0);
        coordinates.iter().zip(strides).fold(zero, |sum, (&coordinate, &stride)| self.mul_add(coordinate, stride, sum))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn multiplying_divides_exactly() {
        const TOP: u32 = i32::MAX as u32;
        for divisor in (1..2000).chain((11..31).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1])).chain([TOP])
        {
            let (multiplier, shift) = super::magic(divisor);
            let last = TOP / divisor * divisor;
            for n in [0, 1, divisor - 1, divisor, last - 1, last, TOP] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + n) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
