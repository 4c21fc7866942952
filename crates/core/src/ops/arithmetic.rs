//! Sums, products, quotients and powers.

use crate::lanes::{Complex, Float, Inexact, Int, Mask, Number, Ordered, repeat};
use crate::table::required;
use crate::{formula, pointwise};

/// `z * factor`, where a factor of 1 multiplies nothing, so that an infinite part does not turn the other to NaN.
#[formula]
fn scaled<T: Complex>(z: T, factor: T) -> T {
    factor.eq(1).select(z, z * factor)
}

/// `a + alpha * b`. With `bool` operands it is their or.
#[doc(alias("broadcast_add"))]
#[pointwise(bools)]
pub mod add {
    fn real<T: Ordered>(a: T, b: T, #[option(default = 1)] alpha: T) -> T {
        b.mul_add(alpha, a)
    }
    fn complex<T: Complex>(a: T, b: T, #[option] alpha: T) -> T {
        a + scaled(b, alpha)
    }
}

/// `a - alpha * b`.
#[doc(alias("subtract", "broadcast_sub"))]
#[pointwise]
pub mod sub {
    fn real<T: Ordered>(a: T, b: T, #[option(default = 1)] alpha: T) -> T {
        (-b).mul_add(alpha, a)
    }
    fn complex<T: Complex>(a: T, b: T, #[option] alpha: T) -> T {
        a - scaled(b, alpha)
    }
}

/// `a * b`. With `bool` operands it is their and.
#[doc(alias("multiply", "broadcast_mul"))]
#[pointwise(bools)]
pub fn mul<T: Number>(a: T, b: T) -> T {
    a * b
}

/// `a / b`. Integers become floats; `div_trunc` and `div_floor` keep them.
#[doc(alias("divide", "true_divide", "broadcast_div"))]
#[pointwise(modes(rounding_mode(trunc = div_trunc, floor = div_floor)))]
pub fn div<T: Inexact>(a: T, b: T) -> T {
    a / b
}

/// `a / b` rounded toward zero. An integer divisor of zero is an error.
#[pointwise]
pub mod div_trunc {
    fn int<T: Int>(a: T, b: T) -> T {
        a / b
    }
    fn float<T: Float>(a: T, b: T) -> T {
        a.div_trunc(b)
    }
}

/// Whether truncating left a remainder on the other side of zero from the divisor.
#[formula]
fn overshoots<T: Int>(remainder: T, divisor: T) -> T::Mask {
    remainder.ne(0) & (remainder ^ divisor).lt(0)
}

/// `a / b` rounded down, as Python's `//`. An integer divisor of zero is an error.
#[doc(alias("floor_divide"))]
#[pointwise]
pub mod div_floor {
    fn int<T: Int>(a: T, b: T) -> T {
        let quotient = a / b;
        overshoots(a - quotient * b, b).select(quotient - 1, quotient)
    }
    fn float<T: Float>(a: T, b: T) -> T {
        a.div_floor(b)
    }
}

/// The remainder with the sign of `b`, as Python's `%`. An integer divisor of zero is an error.
#[doc(alias("mod"))]
#[pointwise]
pub mod remainder {
    fn int<T: Int>(a: T, b: T) -> T {
        let remainder = a % b;
        overshoots(remainder, b).select(remainder + b, remainder)
    }
    fn float<T: Float>(a: T, b: T) -> T {
        a.rem_floor(b)
    }
}

/// The remainder with the sign of `a`, as Rust's `%`. An integer divisor of zero is an error.
#[pointwise]
pub mod fmod {
    fn int<T: Int>(a: T, b: T) -> T {
        a % b
    }
    fn float<T: Float>(a: T, b: T) -> T {
        a % b
    }
}

/// `base` to the power `exponent`. An integer to a negative power is 0, unless it is 1 or -1.
#[doc(alias("power", "powf", "powi"))]
#[pointwise(__special_cases = super::powers::of_exponent)]
pub mod pow {
    fn int<T: Int>(base: T, exponent: T) -> T {
        let (_, _, power) = repeat(
            (base, exponent.unsigned_abs(), T::from(1)),
            |(_, left, _)| left.ne(0),
            |(square, left, power)| (square * square, left >> 1, (left & 1).eq(1).select(power * square, power)),
        );
        (exponent.lt(0) & base.abs().ne(1)).select(0, power)
    }
    fn inexact<T: Inexact>(base: T, exponent: T) -> T {
        base.pow(exponent)
    }
}

/// The lesser of `a` and `b`. NaN if either is, and `-0.0` is less than `0.0`.
#[pointwise(bools)]
pub fn minimum<T: Ordered>(a: T, b: T) -> T {
    a.min(b)
}

/// The greater of `a` and `b`. NaN if either is, and `0.0` is greater than `-0.0`.
#[pointwise(bools)]
pub fn maximum<T: Ordered>(a: T, b: T) -> T {
    a.max(b)
}

/// `-x`.
#[doc(alias("negative"))]
#[pointwise]
pub fn neg<T: Number>(x: T) -> T {
    -x
}

/// `x * x`.
#[doc(alias("sqr"))]
#[pointwise]
pub fn square<T: Number>(x: T) -> T {
    x * x
}

/// The complex conjugate. Any other number is its own.
#[pointwise(bools)]
pub mod conj {
    fn int<T: Int>(x: T) -> T {
        x
    }
    fn inexact<T: Inexact>(x: T) -> T {
        x.conj()
    }
}

/// The absolute value, which is real for a complex number.
#[doc(alias("absolute"))]
#[pointwise]
pub mod abs {
    fn real<T: Ordered>(x: T) -> T {
        x.abs()
    }
    fn complex<T: Complex>(x: T) -> T::Real {
        x.magnitude()
    }
}

/// 1, -1 or 0 as `x` is above, below or neither. NaN gives 0.
#[doc(alias("signum"))]
#[pointwise(bools)]
pub fn sign<T: Ordered>(x: T) -> T {
    x.gt(0).select(1, x.lt(0).select(-1, 0))
}

/// The complex numbers with these real and imaginary parts.
#[pointwise(unlisted)]
pub fn complex<T: Complex>(re: T::Real, im: T::Real) -> T {
    T::new(re, im)
}

// The formula's own entry would list complex operands too.
crate::register_op!(
    "The complex numbers with these real and imaginary parts.",
    super::entry("complex", "re, im", &[], |call| {
        let [re, im] = call.arguments(["re", "im"])?;
        Ok(vec![complex(required(re, "re")?.operand()?, required(im, "im")?.operand()?)?])
    })
    .dtypes(super::sort::is_real)
);
