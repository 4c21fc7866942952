//! Proves that a formula meets no subnormal, from how near to zero each of its floats can come.
//!
//! A sum that is not zero is at least the last place of its terms, and a product at least that of its factors' floors.
//! Where such a bound is too low, an operand gets a test at run time, which raises its floor. A polynomial thus needs
//! one test, of its variable, since each step adds a constant.

use polyop_core::trace::{Primitive, Program, Step, Type, Value};
use smallvec::{SmallVec, smallvec};

/// What is known of a float.
#[derive(Clone, Copy, Debug)]
struct Floor {
    /// Unless it is zero, its magnitude is at least two to this power.
    least: i32,
    may_be_zero: bool,
}

/// Beyond the exponents of any float.
const FAR: i32 = 1 << 12;
const UNKNOWN: Floor = Floor { least: -FAR, may_be_zero: true };

/// A floor that an operand must have.
type Need = (Value, i32);

/// The floors of a program's values, which hold if all its tests pass.
pub(super) struct Floors {
    /// The bits in a significand, and the exponent of the least normal number.
    digits: i32,
    normal: i32,
    floors: Vec<Floor>,
    is_tested: Vec<bool>,
}

impl Floors {
    /// With the tests that make each use of a primitive normal, if `gets_tests` holds for it.
    pub fn new(program: &Program, gets_tests: impl Fn(Primitive) -> bool) -> Self {
        let ((digits, normal), len) = (if program.bits == 32 { (24, -126) } else { (53, -1022) }, program.types.len());
        let mut floors = Self { digits, normal, floors: vec![UNKNOWN; len], is_tested: vec![false; len] };
        floors.follow(program, &program.steps, &gets_tests);
        floors
    }

    pub fn has_tests(&self) -> bool {
        self.is_tested.contains(&true)
    }

    /// The floor that a value must be tested for, where it is defined.
    pub fn test(&self, value: Value) -> Option<i32> {
        self.is_tested[value.index()].then(|| self.of(value).least)
    }

    /// Whether flushing subnormal operands and results to zero would leave this step's result as it is.
    pub fn is_normal(&self, primitive: Primitive, arguments: &[Value]) -> bool {
        self.needs(primitive, arguments).is_some_and(|needs| needs.iter().all(|&(x, least)| self.of(x).least >= least))
    }

    fn of(&self, value: Value) -> Floor {
        self.floors[value.index()]
    }

    fn follow(&mut self, program: &Program, steps: &[Step], gets_tests: &impl Fn(Primitive) -> bool) {
        for step in steps {
            match step {
                Step::Constant { result, bits, .. } if program.types[result.index()] == Type::Float => {
                    let number =
                        if program.bits == 32 { f32::from_bits(*bits as u32).into() } else { f64::from_bits(*bits) };
                    let least = match (number.abs().to_bits() >> 52) as i32 {
                        _ if number == 0.0 => FAR,
                        0 => -FAR,
                        biased => biased - 1023,
                    };
                    self.floors[result.index()] = Floor { least, may_be_zero: number == 0.0 };
                }
                Step::Apply { result, primitive, arguments, .. } => {
                    for (x, least) in
                        self.needs(*primitive, arguments).filter(|_| gets_tests(*primitive)).unwrap_or_default()
                    {
                        if self.of(x).least < least {
                            (self.floors[x.index()].least, self.is_tested[x.index()]) = (least, true);
                        }
                    }
                    self.floors[result.index()] =
                        Floor { least: self.bound(*primitive, arguments).clamp(-FAR, FAR), ..UNKNOWN };
                }
                Step::When { results, then, otherwise, .. } => {
                    self.follow(program, &then.steps, gets_tests);
                    for ((result, &a), &b) in results.iter().zip(&then.yields).zip(otherwise) {
                        self.floors[result.index()].least = self.of(a).least.min(self.of(b).least);
                    }
                }
                Step::Repeat { unfinished, step, .. } => {
                    [unfinished, step].into_iter().for_each(|block| self.follow(program, &block.steps, gets_tests));
                }
                _ => {}
            }
        }
    }

    /// The floor of an exact result. Rounding does not take a number below a power of two.
    fn bound(&self, primitive: Primitive, arguments: &[Value]) -> i32 {
        use Primitive::*;
        let [a, b, c] = [0, 1, 2].map(|index| self.of(arguments[index.min(arguments.len() - 1)]));
        let if_zero = |x: Floor, rest: i32| if x.may_be_zero { rest } else { FAR };
        match primitive {
            FloatAdd | FloatSub => {
                (a.least.max(b.least) - self.digits).min(if_zero(a, b.least)).min(if_zero(b, a.least))
            }
            FloatMul => self.product(a, b),
            FloatMulAdd => (c.least - 2 * self.digits - 1).min(if_zero(c, self.product(a, b))),
            FloatSqrt if a.least > -FAR => a.least.div_euclid(2),
            FloatNeg | FloatAbs => a.least,
            FloatMin | FloatMax => a.least.min(b.least),
            FloatSelect => b.least.min(c.least),
            FloatFloor | FloatCeil | FloatTrunc | FloatRound | FloatFromInt => 0,
            _ => -FAR,
        }
    }

    fn product(&self, a: Floor, b: Floor) -> i32 {
        if a.least.min(b.least) == -FAR { -FAR } else { a.least + b.least }
    }

    /// The floors that make a step normal, if any do.
    fn needs(&self, primitive: Primitive, arguments: &[Value]) -> Option<SmallVec<[Need; 6]>> {
        use Primitive::*;
        let [a, b, c] = [0, 1, 2].map(|index| arguments[index.min(arguments.len() - 1)]);
        let mut needs: SmallVec<_> = arguments.iter().map(|&x| (x, self.normal)).collect();
        let is_apart = |x: Value| !self.of(x).may_be_zero && self.of(x).least >= self.normal;
        // The factor with the higher floor keeps it, if that leaves the other a fair share.
        let (high, low) = if self.of(a).least >= self.of(b).least { (a, b) } else { (b, a) };
        let share = self.of(high).least.max(self.normal / 2);
        let product = [(high, share), (low, self.normal - share)];
        match primitive {
            FloatAdd | FloatSub => needs.push((high, self.normal + self.digits)),
            FloatMul => needs.extend(product),
            FloatMulAdd => {
                needs.push((c, self.normal + 2 * self.digits + 1));
                needs.extend(product.into_iter().filter(|_| self.of(c).may_be_zero));
            }
            // A subnormal and zero lie on the same side of a normal constant.
            FloatEq | FloatLt | FloatLe if a == b || is_apart(a) || is_apart(b) => needs = smallvec![],
            FloatEq | FloatLt | FloatLe | FloatSqrt | FloatNeg | FloatAbs => {}
            FloatFloor | FloatCeil | FloatTrunc | FloatRound => {}
            _ => return None,
        }
        Some(needs)
    }
}
