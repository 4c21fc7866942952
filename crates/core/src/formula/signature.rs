//! An op's parameters and results, and the rule that picks its dtypes.

use crate::dtype::limits::{Limit, Setting};
use crate::dtype::promotion::Promotion;
use crate::error::{Error, Result, ensure, error};
use crate::operand::{Input, Operand, Target};
use crate::{Category, DType};

/// The type of a parameter or result, as the formula spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `T`.
    Common,
    /// `T::Real`.
    Real,
    /// `T::Int`.
    Int,
    /// `T::Mask`.
    Mask,
}

/// How a parameter gets its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// From an operand.
    Input,
    /// From an operand that may be `None`.
    Optional,
    /// From a destination, which it then overwrites.
    Mutable,
    /// From a tensor that the formula indexes.
    Lookup,
    /// From a named scalar, with this default.
    Option(Setting),
    /// A fact about the dtype that `T` stands for.
    Limit(Limit),
    /// The element's index.
    Position,
    /// The number of elements that a reduction combined.
    Count,
}

/// A parameter of a formula.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Param {
    pub name: &'static str,
    pub role: Role,
    pub mode: Mode,
}

impl Param {
    /// Whether a caller passes it by position.
    pub(crate) fn is_operand(&self) -> bool {
        matches!(self.mode, Mode::Input | Mode::Optional | Mode::Mutable | Mode::Lookup)
    }
}

/// The macro's arguments. `docs/writing-ops.md` explains each.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Flags {
    pub bools: bool,
    pub no_promotion: bool,
    pub comparison: bool,
    pub any_destination: bool,
    pub needs_an_optional: bool,
    pub wide: bool,
    pub wide_integers: bool,
    pub keeps_width: bool,
}

/// All that is known of an op without running its formula.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Signature {
    pub name: &'static str,
    pub params: &'static [Param],
    /// The results of the formula for each [`Category`] that has one.
    pub results: [Option<&'static [Role]>; 4],
    pub flags: Flags,
}

/// The dtypes of one call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Types {
    /// What `T` stands for in results.
    pub common: DType,
    /// What `T` is in the formula.
    pub compute: DType,
}

impl Types {
    /// The dtype that the formula sees.
    #[inline]
    pub fn lanes(self, role: Role) -> DType {
        match role {
            Role::Common => self.compute,
            Role::Real => self.compute.real(),
            Role::Int if self.compute.lane_bits() == 32 => DType::I32,
            Role::Int => DType::I64,
            Role::Mask => DType::Bool,
        }
    }

    /// The dtype that the caller sees.
    #[inline]
    pub fn result(self, role: Role) -> DType {
        match role {
            Role::Common => self.common,
            Role::Real => self.common.real(),
            Role::Int => DType::I64,
            Role::Mask => DType::Bool,
        }
    }
}

impl Signature {
    #[inline]
    fn has(&self, category: Category) -> bool {
        self.results[category as usize].is_some()
    }

    #[inline]
    pub(crate) fn results(&self, types: Types) -> &'static [Role] {
        self.results[types.compute.category() as usize].unwrap_or_default()
    }

    pub(crate) fn result_count(&self) -> usize {
        self.results.iter().flatten().next().map_or(0, |results| results.len())
    }

    /// The number of `&mut` parameters and results.
    pub(crate) fn output_count(&self) -> usize {
        self.params.iter().filter(|param| param.mode == Mode::Mutable).count() + self.result_count()
    }

    /// The dtypes for operands that promote to `promoted`, if the op takes those.
    #[inline(always)]
    pub(crate) fn types_for(&self, promoted: DType) -> Option<Types> {
        let (category, flags) = (promoted.category(), self.flags);
        let common = match category {
            _ if self.has(category) => promoted,
            Category::Bool if flags.bools && flags.wide_integers => DType::I64,
            Category::Bool if flags.bools => return Some(Types { common: promoted, compute: DType::U32 }),
            _ if self.results[1..].iter().all(Option::is_none) => DType::Bool,
            _ if flags.no_promotion || (category <= Category::Int && self.has(Category::Int)) => return None,
            Category::Bool | Category::Int if self.has(Category::Float) => DType::F32,
            _ if self.has(Category::Complex) => promoted.promote(DType::C64).ok()?,
            _ => return None,
        };
        let common = match common {
            // As in PyTorch, `u8` sums to `i64`.
            DType::U8 if flags.wide_integers => DType::I64,
            _ if flags.wide_integers && common.category() == Category::Int => common.widest(),
            _ => common,
        };
        Some(Types { common, compute: if flags.wide { common.widest() } else { common.compute() } })
    }

    /// The dtypes of a call with an operand for each parameter.
    #[inline]
    pub(crate) fn types(&self, operands: &[Operand<'_>], targets: &[Target<'_>]) -> Result<Types> {
        let (mut promotion, mut has_long_integers) = (Promotion::default(), false);
        for (param, operand) in self.params.iter().zip(operands) {
            match (operand.0, param.mode, param.role) {
                (Input::Tensor(raw), _, Role::Int) => {
                    has_long_integers |= raw.dtype == DType::U32 || raw.dtype.size() > 4
                }
                (_, Mode::Option(_) | Mode::Limit(_) | Mode::Count | Mode::Position, _)
                | (_, _, Role::Int | Role::Mask) => {}
                (Input::Tensor(raw), ..) => promotion.tensor(raw.dtype, raw.shape().len())?,
                (Input::Scalar(scalar), ..) => promotion.scalar(scalar),
                (Input::Absent | Input::Dest, ..) => {}
            }
        }
        // Scalars have no precision of their own, so without a tensor the destination's counts.
        let destination = targets.first().map(|target| target.raw().dtype).filter(|_| !promotion.has_tensor());
        let promoted = match (promotion.result(), destination) {
            (Some(scalars), Some(dtype)) => {
                [dtype, dtype.real()].into_iter().find(|own| own.category() == scalars.category()).unwrap_or(scalars)
            }
            (promoted, destination) => destination.or(promoted).unwrap_or(DType::F32),
        };
        let types = self.types_for(promoted).ok_or_else(|| self.unsupported(promoted))?;
        let misfit = |operand: &Operand<'_>| matches!(operand.0, Input::Scalar(scalar) if !scalar.fits(types.common));
        if self.flags.comparison && promotion.has_tensor() && operands.iter().any(misfit) {
            // Such a scalar lies beyond every element, and becomes an infinity.
            return Ok(Types { compute: DType::F32, ..types });
        }
        Ok(if has_long_integers && !self.flags.keeps_width {
            Types { compute: types.compute.widest(), ..types }
        } else {
            types
        })
    }

    pub(crate) fn dtypes(&self) -> Vec<DType> {
        DType::ALL.iter().copied().filter(|&dtype| self.types_for(dtype).is_some()).collect()
    }

    #[cold]
    fn unsupported(&self, dtype: DType) -> Error {
        crate::dtype::unsupported_dtype(dtype, &self.dtypes())
    }

    /// Puts each destination where it is also read: in `&mut` parameters, and for [`Dest`](crate::Dest).
    #[inline]
    pub(crate) fn read_destinations<'a>(&self, operands: &mut [Operand<'a>], targets: &[Target<'a>]) -> Result<()> {
        let mut mutable = targets.iter();
        for (param, operand) in self.params.iter().zip(operands) {
            let target = match (param.mode, operand.0) {
                (Mode::Mutable, _) => mutable.next(),
                (Mode::Lookup, _) => continue,
                (_, Input::Dest) => targets.first(),
                _ => continue,
            };
            let target = target
                .ok_or_else(|| error!(Argument, "`{}` is `Dest`, but this form has no destination", param.name))?;
            *operand = Operand(Input::Tensor(target.raw()));
        }
        Ok(())
    }

    /// Checks that operands are absent only where they may be.
    #[inline]
    pub(crate) fn check_presence(&self, operands: &[Operand<'_>]) -> Result<()> {
        let mut any_optional = false;
        for (param, operand) in self.params.iter().zip(operands) {
            let absent = matches!(operand.0, Input::Absent);
            ensure!(!(absent && param.mode == Mode::Input), Argument, "`{}` needs a value", param.name);
            any_optional |= !absent && param.mode == Mode::Optional;
        }
        if self.flags.needs_an_optional && !any_optional {
            let names: Vec<_> = self.params.iter().filter(|p| p.mode == Mode::Optional).map(|p| p.name).collect();
            return Err(error!(Argument, "give at least one of `{}`", names.join("` and `")));
        }
        Ok(())
    }
}
