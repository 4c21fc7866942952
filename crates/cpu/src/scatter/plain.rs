//! Elements as the lanes of the scalar machines, so that core's formulas run on one number at a time.

use bytemuck::Pod;
use polyop_core::__private::{ComplexLanes, FloatLanes, IntLanes};
use polyop_core::lanes::Number;

use crate::lanes::{Scalar32, Scalar64};

/// A compute dtype, and the lanes that hold one of its elements.
pub(super) trait Plain: Pod + Send {
    type Lanes: Number + 'static;

    fn lanes(self) -> Self::Lanes;
    fn of(lanes: Self::Lanes) -> Self;
}

/// The type of elements that are combined as `T`.
pub(super) trait Stored<T>: Pod + Into<T> {
    fn rounded(value: T) -> Self;
}

impl<T: Plain> Stored<T> for T {
    #[inline(always)]
    fn rounded(value: T) -> Self {
        value
    }
}

impl Stored<f64> for f32 {
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value as f32
    }
}

macro_rules! plain {
    ($($ty:ty: $lanes:ty, |$x:ident| $to:expr, $from:expr;)*) => {$(
        impl Plain for $ty {
            type Lanes = $lanes;

            #[inline(always)]
            fn lanes(self) -> $lanes {
                let $x = self;
                $to
            }
            #[inline(always)]
            fn of($x: $lanes) -> Self {
                $from
            }
        }
    )*};
}

plain! {
    f32: FloatLanes<Scalar32>, |x| FloatLanes(x), x.0;
    f64: FloatLanes<Scalar64>, |x| FloatLanes(x), x.0;
    i64: IntLanes<Scalar64, true>, |x| IntLanes(x.cast_unsigned()), x.0.cast_signed();
    u64: IntLanes<Scalar64, false>, |x| IntLanes(x), x.0;
    [f32; 2]: ComplexLanes<Scalar32>, |x| ComplexLanes(x[0].lanes(), x[1].lanes()), [x.0.0, x.1.0];
    [f64; 2]: ComplexLanes<Scalar64>, |x| ComplexLanes(x[0].lanes(), x[1].lanes()), [x.0.0, x.1.0];
}
