//! Exact replacements for the float instructions that a driver gets wrong, or that Vulkan lacks.

pub(crate) mod arithmetic;
mod convert;
mod format;
mod inverse;
mod order;

use std::fmt;

pub(crate) use format::Format;
use format::Rounding;
use polyop_core::__private::{FloatLanes, Tracer, trace_bits};
use polyop_core::lanes::{Float, Mask};
use polyop_gpu::ir::{Builder, Function, Op, Ty, Value};
use polyop_gpu::{Flushing, Limits};

/// An op that computes with floats, in the types of its first operand and of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub op: Op,
    pub from: Ty,
    pub to: Ty,
}

/// What a device's own instruction is good for, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grade {
    Exact,
    /// It is exact unless an operand or the result is subnormal.
    Flushes,
    Wrong,
}

/// The grade of each instruction that a device has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grades(pub Vec<(Operation, Grade)>);

impl Grades {
    /// One grade for every instruction that a device with these limits has.
    pub fn uniform(limits: &Limits, grade: Grade) -> Self {
        let is_there = |operation: &Operation| operation.is_in_vulkan() && (limits.has_f64 || !operation.uses_f64());
        Self(Operation::all().filter(is_there).map(|operation| (operation, grade)).collect())
    }

    pub fn of(&self, operation: Operation) -> Grade {
        self.0.iter().find(|(known, _)| *known == operation).map_or(Grade::Wrong, |&(_, grade)| grade)
    }

    /// Whether all that [`arithmetic::wide_mul_add`] needs is exact.
    fn has_exact_f64(&self) -> bool {
        use {Op::*, Ty::*};
        let needed = [
            (Add, F64, F64),
            (Sub, F64, F64),
            (Mul, F64, F64),
            (Lt, F64, Mask),
            (Convert, F32, F64),
            (Convert, F64, F32),
        ];
        needed.into_iter().all(|(op, from, to)| self.of(Operation { op, from, to }) == Grade::Exact)
    }

    /// In `f32` the replacement of `fma` alone is short.
    pub fn emulates(&self) -> [bool; 2] {
        [(Ty::F32, [Op::Add, Op::Mul]), (Ty::F64, [Op::Add, Op::MulAdd])]
            .map(|(ty, ops)| ops.into_iter().any(|op| self.of(Operation { op, from: ty, to: ty }) == Grade::Wrong))
    }

    pub fn flushing(&self) -> [Flushing; 2] {
        [Ty::F32, Ty::F64].map(|ty| {
            let flushes = |op| self.of(Operation { op, from: ty, to: ty }) == Grade::Flushes;
            Flushing { add: flushes(Op::Add) || flushes(Op::Sub), mul: flushes(Op::Mul), mul_add: flushes(Op::MulAdd) }
        })
    }
}

/// A function with the operands and the result of an operation. It takes the device's floats as they are.
pub(crate) struct Replacement {
    pub function: Function,
    pub arguments: Vec<Value>,
    pub result: Value,
}

impl Operation {
    /// The operation, unless the op only moves bits or computes with integers.
    pub fn of(op: Op, from: Ty, to: Ty) -> Option<Self> {
        use Op::*;
        let computes = match op {
            Add | Sub | Mul | Div | MulAdd | Min | Max | Eq | Ne | Lt | Le => from.is_float(),
            Convert => from.is_float() || to.is_float(),
            _ => matches!(op, Sqrt | Floor | Ceil | Trunc | Round | RoundToOdd | WidenF16 | PackF16),
        };
        // The word that holds an `f16` has whichever type its maker gave it.
        computes.then_some(Self { op, from: if op == WidenF16 { Ty::U32 } else { from }, to })
    }

    /// Every operation that kernels use.
    pub fn all() -> impl Iterator<Item = Self> {
        use {Op::*, Ty::*};
        let arithmetic = [Add, Sub, Mul, Div, MulAdd, Sqrt, Floor, Ceil, Trunc, Round, Min, Max];
        let of_width = move |(float, other)| {
            let own =
                arithmetic.map(|op| (op, float, float)).into_iter().chain([Eq, Ne, Lt, Le].map(|op| (op, float, Mask)));
            let converts =
                [U32, S32, U64, S64].into_iter().flat_map(move |int| [(Convert, int, float), (Convert, float, int)]);
            own.chain(converts).chain([(Convert, float, other)])
        };
        let narrow = [U32, S32, U64, S64, F64].map(|from| (RoundToOdd, from, F32));
        let all = [(F32, F64), (F64, F32)].into_iter().flat_map(of_width).chain(narrow);
        all.chain([(WidenF16, U32, F32), (PackF16, F32, U32)]).map(|(op, from, to)| Self { op, from, to })
    }

    /// Whether Vulkan has an instruction that means it. Its minimum ignores NaN, and its integers do not saturate.
    pub fn is_in_vulkan(self) -> bool {
        !matches!(self.op, Op::Min | Op::Max | Op::RoundToOdd) && (self.op != Op::Convert || self.to.is_float())
    }

    fn uses_f64(self) -> bool {
        self.from == Ty::F64 || self.to == Ty::F64
    }

    pub fn arity(self) -> usize {
        use Op::*;
        match self.op {
            MulAdd => 3,
            Sqrt | Floor | Ceil | Trunc | Round | Convert | RoundToOdd => 1,
            _ => 2,
        }
    }

    /// The width of the lanes that its formula runs in.
    pub fn lane_bits(self) -> usize {
        self.from.bits().max(self.to.bits())
    }

    /// The bits of the result from those of the operands, which have been extended to the lanes' width.
    pub fn formula<T: Float>(self, operands: [T::Int; 3]) -> T::Int {
        let (Self { op, from, to }, [x, y, _], [a, b, c]) = (self, operands, operands.map(T::from_bits));
        let [source, target, half] = [from.bits(), to.bits(), 16].map(|bits| Format::new(bits as u32));
        let rounding = if op == Op::RoundToOdd { Rounding::Odd } else { Rounding::NearestEven };
        match op {
            Op::Add => arithmetic::add(a, b).to_bits(),
            Op::Sub => arithmetic::add(a, T::from_bits(y ^ source.sign())).to_bits(),
            Op::Mul => arithmetic::mul(a, b).to_bits(),
            Op::MulAdd => arithmetic::mul_add(a, b, c).to_bits(),
            Op::Div => inverse::div(a, b).to_bits(),
            Op::Sqrt => inverse::sqrt(a).to_bits(),
            Op::Floor | Op::Ceil | Op::Trunc | Op::Round => order::to_integral(op, a).to_bits(),
            Op::Min | Op::Max => order::extremum(op, a, b).to_bits(),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => order::compare(op, a, b).select(T::Int::from(1), T::Int::from(0)),
            Op::WidenF16 => convert::float_to_float(x >> (y << 4), half, target, rounding),
            Op::PackF16 => {
                convert::float_to_float(x, source, half, rounding)
                    | convert::float_to_float(y, source, half, rounding) << 16
            }
            _ if !from.is_float() => convert::int_to_float(x, from.is_signed(), target, rounding),
            _ if !to.is_float() => convert::float_to_int(x, source, target.width, to.is_signed()),
            _ => convert::float_to_float(x, source, target, rounding),
        }
    }

    pub fn replacement(self, limits: Limits, grades: &Grades) -> Replacement {
        let as_integer = |ty: Ty| if ty.is_float() { [Ty::U32, Ty::U64][ty.bits() / 64] } else { ty };
        let wide = |[a, b, c]: [_; 3]| {
            let float = FloatLanes::<Tracer<64>>::from_bits;
            arithmetic::wide_mul_add(float(a), float(b), float(c)).to_bits()
        };
        // The types that the operands are converted between on their way in, and the result on its way out.
        let (program, [from, lanes, to]) = match self.lane_bits() {
            32 if self.op == Op::MulAdd && grades.has_exact_f64() => (trace_bits(wide), [Ty::F32, Ty::F64, Ty::F32]),
            32 => (
                trace_bits(|operands| self.formula::<FloatLanes<Tracer<32>>>(operands)),
                [self.from, Ty::U32, self.to].map(as_integer),
            ),
            _ => (
                trace_bits(|operands| self.formula::<FloatLanes<Tracer<64>>>(operands)),
                [self.from, Ty::U64, self.to].map(as_integer),
            ),
        };
        let mut b = Builder::new(limits);
        let arguments: Vec<_> = (0..self.arity()).map(|_| b.fresh(from)).collect();
        let inputs = (0..3).map(|index| vec![b.convert(lanes, arguments[index % arguments.len()])]).collect();
        let bits = b.inline(&program, inputs)[0][0].read_as(lanes);
        let result = if to == Ty::Mask { b.ne(bits, 0_usize) } else { b.convert(to, bits) };
        Replacement { function: b.finish(), arguments, result }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(|ty| format!("{ty:?}").to_lowercase().replace('s', "i"));
        match self.op {
            Op::Convert => write!(f, "{from} to {to}"),
            Op::RoundToOdd => write!(f, "{from} to an odd {to}"),
            Op::WidenF16 => f.write_str("f16 to f32"),
            Op::PackF16 => f.write_str("f32 to f16"),
            Op::MulAdd => write!(f, "{from} fma"),
            op => write!(f, "{from} {}", format!("{op:?}").to_lowercase()),
        }
    }
}
