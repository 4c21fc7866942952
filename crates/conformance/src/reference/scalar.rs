//! What each elementwise op does to one element. The bounds are those of `docs/accuracy.md`.

use std::f64::consts::PI;

use polyop::{Category, DType, c128};

use super::complex::{self, size};
use crate::format::{Format, two_to};
use crate::value::Value;
use crate::want::Want;

/// What an op's cases need besides plain operands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extra {
    None,
    /// An option of this name, which is 1 by default and follows the operands.
    Factor(&'static str),
    RoundingMode,
    /// The second operand must not be an integer zero.
    Divisor,
    /// The operand with this number is a `bool`.
    Condition(usize),
    /// The greatest finite value of the dtype follows the operands.
    Greatest,
    /// An option that selects the approximation with `tanh`.
    Approximate,
    /// The second or third operand may be absent.
    Bounds,
    /// Integers are compared exactly with a scalar or a 0-dim tensor.
    Order,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gives {
    Same,
    Real,
    Bool,
    /// The operands are `bool` too.
    Logic,
}

/// `None` is a division by zero.
type IntFn = fn([i128; 4]) -> Option<i128>;

#[derive(Clone, Copy)]
pub(super) struct ScalarOp {
    pub arity: usize,
    pub extra: Extra,
    gives: Gives,
    /// Whether integers become floats, if it has no function for them.
    promotes: bool,
    bool: Option<IntFn>,
    int: Option<IntFn>,
    float: Option<fn([f64; 4], Format) -> Want>,
    complex: Option<fn([c128; 4], Format) -> Want>,
}

pub(super) const fn op(arity: usize) -> ScalarOp {
    ScalarOp {
        arity,
        extra: Extra::None,
        gives: Gives::Same,
        promotes: true,
        bool: None,
        int: None,
        float: None,
        complex: None,
    }
}

impl ScalarOp {
    pub fn int(self, int: IntFn) -> Self {
        Self { int: Some(int), ..self }
    }

    pub fn float(self, float: fn([f64; 4], Format) -> Want) -> Self {
        Self { float: Some(float), ..self }
    }

    pub fn complex(self, complex: fn([c128; 4], Format) -> Want) -> Self {
        Self { complex: Some(complex), ..self }
    }

    pub fn with(self, extra: Extra) -> Self {
        Self { extra, ..self }
    }

    pub fn gives(self, gives: Gives) -> Self {
        Self { gives, ..self }
    }

    pub fn no_promotion(self) -> Self {
        Self { promotes: false, ..self }
    }

    /// The dtype that operands which promote to `common` are converted to.
    pub fn computes_in(&self, common: DType) -> Option<DType> {
        match common.category() {
            _ if self.gives == Gives::Logic => Some(DType::Bool),
            Category::Bool | Category::Int => {
                self.int.map(|_| common).or(self.float.and(self.promotes.then_some(DType::F32)))
            }
            Category::Float => self.float.map(|_| common),
            Category::Complex => self.complex.map(|_| common),
        }
    }

    pub fn result(&self, computed: DType) -> DType {
        match self.gives {
            Gives::Same => computed,
            Gives::Real => computed.real(),
            Gives::Bool | Gives::Logic => DType::Bool,
        }
    }

    /// The result for operands of a dtype that [`computes_in`](Self::computes_in) gave.
    pub fn want(&self, operands: [Value; 4], computed: DType) -> Option<Want> {
        let (format, missing) = (Format::of(computed.compute()), "the dtype has a function");
        match computed.category() {
            Category::Float => Some(self.float.expect(missing)(operands.map(Value::real), format)),
            Category::Complex => Some(self.complex.expect(missing)(operands.map(Value::complex), format)),
            category => {
                let function = self.bool.filter(|_| category == Category::Bool).or(self.int).expect(missing);
                function(operands.map(Value::int)).map(|n| Want::Exact(Value::Int(n)))
            }
        }
    }
}

macro_rules! elementary {
    ($function:expr, $bound:literal) => {
        op(1).float(|[x, ..], format| Want::ulps($function(x), $bound, format))
    };
    ($function:expr, $bound:literal, $complex:expr, $complex_bound:literal) => {
        elementary!($function, $bound)
            .complex(|[z, ..], format| complex::bounded(&[z], $complex(z), $complex_bound, format))
    };
}

macro_rules! comparison {
    ($operator:tt) => {
        op(2).gives(Gives::Bool).with(Extra::Order).int(|[a, b, ..]| Some((a $operator b).into())).float(|[a, b, ..], _| (a $operator b).into())
    };
}

macro_rules! rounding {
    ($method:ident) => {
        op(1).int(|[n, ..]| Some(n)).float(|[x, ..], _| x.$method().into())
    };
}

pub(super) fn find(name: &str) -> Option<ScalarOp> {
    arithmetic(name).or_else(|| functions(name)).or_else(|| logic(name))
}

fn arithmetic(name: &str) -> Option<ScalarOp> {
    Some(match name {
        "add" => {
            (op(2).with(Extra::Factor("alpha")).int(|[a, b, alpha, _]| Some(a.wrapping_add(b.wrapping_mul(alpha)))))
                .float(|[a, b, alpha, _], format| add(a, b, alpha, format))
                .complex(|[a, b, alpha, _], format| complex::add(a, b, alpha, format))
        }
        "sub" => {
            (op(2).with(Extra::Factor("alpha")).int(|[a, b, alpha, _]| Some(a.wrapping_sub(b.wrapping_mul(alpha)))))
                .float(|[a, b, alpha, _], format| add(a, -b, alpha, format))
                .complex(|[a, b, alpha, _], format| complex::add(a, -b, alpha, format))
        }
        "mul" => (op(2).int(|[a, b, ..]| Some(a.wrapping_mul(b))).float(|[a, b, ..], _| (a * b).into()))
            .complex(|[a, b, ..], format| complex::mul(a, b, format)),
        "square" => (op(1).int(|[n, ..]| Some(n.wrapping_mul(n))).float(|[x, ..], _| (x * x).into()))
            .complex(|[z, ..], format| complex::mul(z, z, format)),
        "div" => (op(2).with(Extra::RoundingMode).float(|[a, b, ..], _| (a / b).into()))
            .complex(|[a, b, ..], format| complex::bounded(&[a, b], complex::div(a, b), 4.0, format)),
        "div_trunc" => (op(2).with(Extra::Divisor).int(|[a, b, ..]| a.checked_div(b)))
            .float(|[a, b, ..], format| format.round(a / b).trunc().into()),
        "div_floor" => (op(2).with(Extra::Divisor).int(|[a, b, ..]| Some((a - int_remainder(a, b)?) / b)))
            .float(|[a, b, ..], format| floor_division(a, b, format)),
        "remainder" => (op(2).with(Extra::Divisor).int(|[a, b, ..]| int_remainder(a, b)))
            .float(|[a, b, ..], _| remainder(a, b).into()),
        "fmod" => op(2).with(Extra::Divisor).int(|[a, b, ..]| a.checked_rem(b)).float(|[a, b, ..], _| (a % b).into()),
        "pow" => (op(2).int(|[base, exponent, ..]| Some(int_power(base, exponent))))
            .float(|[x, y, ..], format| power(x, y, format))
            .complex(|[z, w, ..], format| complex::pow(z, w, format)),
        "minimum" => op(2).int(|[a, b, ..]| Some(a.min(b))).float(|[a, b, ..], _| minimum(a, b).into()),
        "maximum" => op(2).int(|[a, b, ..]| Some(a.max(b))).float(|[a, b, ..], _| maximum(a, b).into()),
        "neg" => op(1).int(|[n, ..]| Some(-n)).float(|[x, ..], _| (-x).into()).complex(|[z, ..], _| (-z).into()),
        "conj" => op(1).int(|[n, ..]| Some(n)).float(|[x, ..], _| x.into()).complex(|[z, ..], _| z.conj().into()),
        "abs" => (op(1).gives(Gives::Real).int(|[n, ..]| Some(n.abs())).float(|[x, ..], _| x.abs().into()))
            .complex(|[z, ..], format| Want::ulps(size(z), 1.5, format)),
        "sign" => (op(1).int(|[n, ..]| Some(n.signum())))
            .float(|[x, ..], _| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)).into()),
        "ceil" => rounding!(ceil),
        "floor" => rounding!(floor),
        "round" => rounding!(round_ties_even),
        "trunc" => rounding!(trunc),
        "clamp" => (op(3).with(Extra::Bounds).int(|[n, min, max, _]| Some(n.max(min).min(max))))
            .float(|[x, min, max, _], _| minimum(maximum(x, min), max).into()),
        "lerp" => (op(3).float(|[a, b, weight, _], format| lerp(a, b, weight, format)))
            .complex(|[a, b, weight, _], format| complex::lerp(a, b, weight, format)),
        "addcmul" => (op(3).with(Extra::Factor("value")))
            .int(|[n, a, b, value]| Some(n.wrapping_add(value.wrapping_mul(a).wrapping_mul(b))))
            .float(|[x, a, b, value], format| add_term(x, [a, b, value], value * a * b, &[value * a, a * b], format))
            .complex(|[z, a, b, value], format| complex::add_term(z, a * b, value, format)),
        "addcdiv" => (op(3).with(Extra::Factor("value")))
            .float(|[x, a, b, value], format| add_term(x, [a, 1.0 / b, value], value * (a / b), &[a / b], format))
            .complex(|[z, a, b, value], format| complex::add_term(z, complex::div(a, b), value, format)),
        _ => return None,
    })
}

fn functions(name: &str) -> Option<ScalarOp> {
    Some(match name {
        "sqrt" => elementary!(f64::sqrt, 0.0, complex::sqrt, 3.0).float(|[x, ..], _| x.sqrt().into()),
        "reciprocal" => {
            elementary!(f64::recip, 0.0, |z| complex::div(c128::ONE, z), 4.0).float(|[x, ..], _| x.recip().into())
        }
        "exp" => elementary!(libm::exp, 1.5, complex::exp, 4.0),
        "log" => elementary!(libm::log, 1.5, complex::log, 4.0),
        "sin" => elementary!(libm::sin, 1.5, complex::sin, 5.0),
        "cos" => elementary!(libm::cos, 1.5, complex::cos, 5.0),
        "tanh" => elementary!(libm::tanh, 3.5, complex::tanh, 8.0),
        "sigmoid" => elementary!(sigmoid, 3.5, complex::sigmoid, 8.0),
        "rsqrt" => elementary!(|x: f64| 1.0 / x.sqrt(), 1.5),
        "exp2" => elementary!(libm::exp2, 1.5),
        "expm1" => elementary!(libm::expm1, 1.5),
        "log2" => elementary!(libm::log2, 1.5),
        "log10" => elementary!(libm::log10, 1.5),
        "log1p" => elementary!(libm::log1p, 1.5),
        "tan" => elementary!(libm::tan, 3.5),
        "asin" => elementary!(libm::asin, 3.5),
        "acos" => elementary!(libm::acos, 3.5),
        "atan" => elementary!(libm::atan, 3.5),
        "sinh" => elementary!(libm::sinh, 3.5),
        "cosh" => elementary!(libm::cosh, 3.5),
        "erf" => elementary!(libm::erf, 2.0),
        "atan2" => op(2).float(|[y, x, ..], format| Want::ulps(libm::atan2(y, x), 3.5, format)),
        "hypot" => op(2).float(|[a, b, ..], format| Want::ulps(libm::hypot(a, b), 1.5, format)),
        // A NaN's sign is free, so it lends none.
        "copysign" => op(2).float(|[x, sign, ..], _| if sign.is_nan() { Want::Open } else { x.copysign(sign).into() }),
        "angle" => (op(1).gives(Gives::Real))
            .float(|[x, ..], _| if x.is_nan() { x } else { PI * f64::from(x < 0.0) }.into())
            .complex(|[z, ..], format| Want::ulps(libm::atan2(z.im, z.re), 3.5, format)),
        _ => return None,
    })
}

fn logic(name: &str) -> Option<ScalarOp> {
    let test = op(1).gives(Gives::Bool);
    Some(match name {
        "gcd" => op(2).int(|[a, b, ..]| Some(gcd(a, b))),
        "lcm" => op(2).int(|[a, b, ..]| Some((a.abs() / gcd(a, b).max(1)).wrapping_mul(b.abs()))),
        "bitwise_and" => op(2).int(|[a, b, ..]| Some(a & b)),
        "bitwise_or" => op(2).int(|[a, b, ..]| Some(a | b)),
        "bitwise_xor" => op(2).int(|[a, b, ..]| Some(a ^ b)),
        "bitwise_not" => ScalarOp { bool: Some(|[n, ..]| Some(1 - n)), ..op(1).int(|[n, ..]| Some(!n)) },
        "logical_and" => op(2).gives(Gives::Logic).int(|[a, b, ..]| Some(a & b)),
        "logical_or" => op(2).gives(Gives::Logic).int(|[a, b, ..]| Some(a | b)),
        "logical_xor" => op(2).gives(Gives::Logic).int(|[a, b, ..]| Some(a ^ b)),
        "logical_not" => op(1).gives(Gives::Logic).int(|[n, ..]| Some(1 - n)),
        "eq" => comparison!(==).complex(|[a, b, ..], _| (a == b).into()),
        "ne" => comparison!(!=).complex(|[a, b, ..], _| (a != b).into()),
        "lt" => comparison!(<),
        "le" => comparison!(<=),
        "gt" => comparison!(>),
        "ge" => comparison!(>=),
        "isnan" => test.int(|_| Some(0)).float(|[x, ..], _| x.is_nan().into()).complex(|[z, ..], _| z.is_nan().into()),
        "isinf" => (test.int(|_| Some(0)).float(|[x, ..], _| x.is_infinite().into()))
            .complex(|[z, ..], _| (z.re.is_infinite() || z.im.is_infinite()).into()),
        "isfinite" => {
            test.int(|_| Some(1)).float(|[x, ..], _| x.is_finite().into()).complex(|[z, ..], _| z.is_finite().into())
        }
        "where" => {
            (op(3).with(Extra::Condition(0)).int(|[condition, a, b, _]| Some(if condition == 1 { a } else { b })))
                .float(|[condition, a, b, _], _| if condition == 1.0 { a } else { b }.into())
                .complex(|[condition, a, b, _], _| if condition.re == 1.0 { a } else { b }.into())
        }
        _ => return None,
    })
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn int_remainder(a: i128, b: i128) -> Option<i128> {
    Some((a.checked_rem(b)? + b) % b)
}

fn int_power(base: i128, exponent: i128) -> i128 {
    match exponent {
        ..0 if base.abs() != 1 => 0,
        0 => 1,
        _ => int_power(base.wrapping_mul(base), exponent.abs() / 2).wrapping_mul(if exponent % 2 == 0 {
            1
        } else {
            base
        }),
    }
}

pub(super) fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { std::cmp::max_by(a, b, f64::total_cmp) }
}

pub(super) fn minimum(a: f64, b: f64) -> f64 {
    -maximum(-a, -b)
}

fn sigmoid(x: f64) -> f64 {
    let decay = libm::exp(-x.abs());
    (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

fn power(x: f64, y: f64, format: Format) -> Want {
    Want::ulps(libm::pow(x, y), 1.5, format)
}

fn add(a: f64, b: f64, alpha: f64, format: Format) -> Want {
    if alpha == 1.0 { (a + b).into() } else { add_term(a, [b, alpha, 1.0], alpha * b, &[], format) }
}

/// `x + term`, where `term` is the product of `factors` in any order, fused or not, by way of one of `steps`.
fn add_term(x: f64, factors: [f64; 3], term: f64, steps: &[f64], format: Format) -> Want {
    if !factors.iter().all(|factor| factor.is_finite()) {
        let in_range =
            |step: &f64| !step.is_finite() || (format.least_normal()..format.greatest()).contains(&step.abs());
        let plain = steps.iter().all(in_range) && !term.is_finite();
        return if plain && factors.iter().all(|factor| factor.abs() < 1e9 || !factor.is_finite()) {
            (x + term).into()
        } else {
            Want::Open
        };
    }
    if !steps.iter().chain([&term]).all(|&step| format.holds(step)) {
        return Want::Open;
    }
    if !x.is_finite() {
        return x.into();
    }
    // A step's relative error is worth up to two ULP of the term, and one that underflows is then multiplied.
    let underflow = format.ulp(0.0) * factors.iter().fold(1.0, |greatest, factor| factor.abs().max(greatest));
    let carried = if steps.is_empty() { 0.0 } else { 2.0 * format.ulp(term) + underflow };
    Want::rounded(x + term, &[term], carried, format)
}

fn lerp(a: f64, b: f64, weight: f64, format: Format) -> Want {
    let round = |x| format.round(x);
    match weight {
        0.0 => Want::near(a, 0.0),
        1.0 => Want::near(b, 0.0),
        _ if [a, b, weight].iter().all(|x| x.is_finite()) => complex::lerp(a.into(), b.into(), weight.into(), format),
        _ => (round(round(1.0 - weight) * a) + round(weight * b)).into(),
    }
}

/// Python's `%`.
fn remainder(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

/// Python's `//`. It is exact while the quotient is an integer that both the format and this method resolve.
fn floor_division(a: f64, b: f64, format: Format) -> Want {
    let rest = a % b;
    let quotient = ((a - rest) / b).round() - f64::from(rest != 0.0 && (rest < 0.0) != (b < 0.0));
    match quotient {
        _ if b == 0.0 => (a / b).into(),
        0.0 => 0.0_f64.copysign(a / b).into(),
        _ if quotient.abs() >= two_to(format.precision.min(51)) => Want::ulps(quotient, 2.0, format),
        _ => quotient.into(),
    }
}
