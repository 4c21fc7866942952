//! Converts between dtypes exactly as `Element::cast` does on the host.

use polyop_core::{Category, DType};

use crate::ir::{Builder, Op, Ty, Value};

/// A value in registers: a predicate, an integer or float of 32 or 64 bits, or the two floats of a complex number.
pub(crate) type Element = Vec<Value>;

impl Ty {
    /// The registers that hold each part of a dtype's values.
    pub fn of(dtype: DType) -> Self {
        match dtype.compute().real() {
            DType::Bool => Self::Mask,
            DType::U32 => Self::U32,
            DType::I32 => Self::S32,
            DType::U64 => Self::U64,
            DType::I64 => Self::S64,
            DType::F32 => Self::F32,
            _ => Self::F64,
        }
    }
}

impl Builder {
    /// The value as a `to`. For `f16` and `bf16` it is an `f32` that will round as the value itself would.
    pub(crate) fn cast(&mut self, value: &[Value], to: DType) -> Element {
        match to.category() {
            Category::Bool => {
                let parts: Vec<_> = value.iter().map(|&part| self.is_nonzero(part)).collect();
                parts.into_iter().reduce(|a, b| self.or(a, b)).into_iter().collect()
            }
            Category::Complex => {
                let im = value.get(1).copied().unwrap_or_else(|| self.constant(Ty::of(to), 0));
                vec![self.cast_real(value[0], to.real()), self.cast_real(im, to.real())]
            }
            _ => vec![self.cast_real(value[0], to)],
        }
    }

    fn is_nonzero(&mut self, part: Value) -> Value {
        if part.ty == Ty::Mask {
            return part;
        }
        let zero = self.constant(part.ty, 0);
        self.ne(part, zero)
    }

    /// Whether a float is not NaN.
    pub(super) fn is_number(&mut self, float: Value) -> Value {
        self.assuming_normal(true, |b| b.eq(float, float))
    }

    fn cast_real(&mut self, from: Value, to: DType) -> Value {
        let (ty, is_narrow) = (Ty::of(to), to.size() < 4);
        if from.ty == Ty::Mask {
            let one = self.constant(
                ty,
                [1, 1.0_f32.to_bits().into(), 1.0_f64.to_bits()][usize::from(ty.is_float()) * ty.bits() / 32],
            );
            return self.select(from, one, 0_usize);
        }
        match (from.ty.is_float(), ty.is_float()) {
            (false, false) if is_narrow => {
                let word = self.convert(ty, from);
                self.field(word, 0, 8 * to.size())
            }
            (false, false) => self.convert(ty, from),
            (true, false) => self.saturate(from, to),
            _ if from.ty == ty => from,
            // An integer that `f32` must round is beyond the range of `f16`.
            (is_float, true) if is_narrow && (is_float || to == DType::BF16) => {
                self.apply(Op::RoundToOdd, ty, &[from.into()])
            }
            (true, true) => {
                let converted = self.convert(ty, from);
                self.keep_sign(converted, from)
            }
            _ => self.convert(ty, from),
        }
    }

    /// A converted float with the top bit of `source` as its sign. The hardware may drop that of a NaN, which
    /// `copysign` would show.
    pub(super) fn keep_sign(&mut self, converted: Value, source: Value) -> Value {
        let top = if source.ty.bits() == 64 { self.halves(source)[1] } else { source };
        let sign = self.and(top.read_as(Ty::U32), 0x8000_0000_usize);
        if converted.ty.bits() == 32 {
            return self.or(converted, sign);
        }
        let [low, high] = self.halves(converted);
        let high = self.or(high, sign);
        self.join(converted.ty, [low, high])
    }

    /// Truncates a float to an integer. The hardware saturates at 32 or 64 bits, but not always with NaN as 0.
    pub(super) fn saturate(&mut self, from: Value, to: DType) -> Value {
        let (ty, bits) = (Ty::of(to), 8 * to.size());
        let mut integer = self.convert(ty, from);
        if bits < 32 {
            let greatest = (1_i64 << (bits - usize::from(to.is_signed()))) - 1;
            integer = self.min(integer, greatest);
            integer = self.max(integer, if to.is_signed() { -greatest - 1 } else { 0 });
        }
        let is_number = self.is_number(from);
        self.select(is_number, integer, 0_usize)
    }
}
