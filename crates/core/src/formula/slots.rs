//! Binds each input and output of a formula to a scalar or to an operand of the iterator.

use smallvec::SmallVec;

use super::signature::{Mode, Param, Role, Signature, Types};
use crate::dtype::limits::Setting;
use crate::error::{Result, ensure};
use crate::iter::build::Unplanned;
use crate::operand::{Input, Operand, Target};
use crate::{Category, DType, Scalar};

/// Where a formula's input comes from, or its output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// This operand of the iterator.
    Operand(u8),
    /// The address of the element in this operand of the iterator. The operand has one-byte elements, is
    /// no memory, and is laid out so that the address is the element's index.
    Position(u8),
    /// One value, as an element of the slot's dtype followed by zeros.
    Scalar([u8; 16]),
    /// An optional input was not given.
    Absent,
    /// A tensor that the formula indexes. Only a backend that claims [`Lookups`](crate::kernel::Claim::Lookups) gets one.
    Lookup(Elements),
}

/// Contiguous elements of a slot's dtype on the call's device. Their number fits the formula's signed integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Elements([[u8; 8]; 2]);

impl Elements {
    /// The address of the first.
    #[inline]
    pub fn data(self) -> *const u8 {
        std::ptr::with_exposed_provenance(usize::from_ne_bytes(self.0[0]))
    }

    /// How many there are.
    #[inline]
    pub fn count(self) -> usize {
        usize::from_ne_bytes(self.0[1])
    }
}

/// One input or output of a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Slot {
    /// Where the values are.
    pub source: Source,
    /// The type of the values in the formula. They convert from or to the operand's as by
    /// [`Element::cast`](crate::Element::cast).
    pub dtype: DType,
    /// A narrow integer type that the values must be converted to on the way, so that they wrap.
    pub via: Option<DType>,
}

/// The inputs of a call, then its outputs.
pub(crate) type Slots = SmallVec<[Slot; 6]>;
type Operands<'a> = SmallVec<[Unplanned<'a>; 8]>;

/// A bit for each absent input.
pub(crate) fn absent(inputs: &[Slot]) -> u32 {
    inputs.iter().enumerate().map(|(index, slot)| u32::from(slot.source == Source::Absent) << index).sum()
}

impl Signature {
    /// The slots, the iterator's operands (the outputs and then the tensor inputs), and the number of outputs. Those
    /// beyond `targets` are new. A lookup must be contiguous, in the dtype of its lanes.
    #[inline(always)]
    pub(crate) fn bind<'a>(
        &self,
        types: Types,
        operands: &[Operand<'a>],
        targets: &[Target<'a>],
    ) -> Result<(Slots, Operands<'a>, usize)> {
        let (mut slots, mut tensors) = (Slots::new(), Operands::new());
        let mutable = self.params.iter().filter(|param| param.mode == Mode::Mutable).map(|param| param.role);
        let roles = mutable.chain(self.results(types).iter().copied());
        for role in roles.clone() {
            tensors.push(
                targets
                    .get(tensors.len())
                    .map_or(Unplanned::New(types.result(role)), |target| Unplanned::Tensor(target.raw())),
            );
        }
        let outputs = tensors.len();
        for (param, operand) in self.params.iter().zip(operands) {
            slots.push(bind_input(param, *operand, types, &mut tensors)?);
        }
        for (index, role) in roles.enumerate() {
            let via = tensors[index].tensor().map_or(Ok(None), |raw| self.check_store(types, role, raw.dtype))?;
            slots.push(Slot { source: Source::Operand(index as u8), dtype: types.lanes(role), via });
        }
        Ok((slots, tensors, outputs))
    }

    /// The dtype that must hold a scalar for parameter number `param`, if a plan with these types is to take it.
    pub(crate) fn holder(&self, param: usize, types: Types) -> DType {
        match self.params[param].role {
            _ if self.flags.comparison => types.common,
            Role::Int => types.lanes(Role::Int),
            // Any number is zero or not.
            role if types.lanes(role) == DType::Bool => DType::F64,
            role => types.result(role),
        }
    }

    /// Checks that a destination of dtype `stored` may take a result, and gives the slot's `via`.
    #[inline(always)]
    pub(crate) fn check_store(&self, types: Types, role: Role, stored: DType) -> Result<Option<DType>> {
        let result = types.result(role);
        if !self.flags.any_destination {
            stored.check_holds(result)?;
        }
        let wraps = stored != result && result.size() < 4 && types.lanes(role).category() == Category::Int;
        Ok(wraps.then_some(result))
    }
}

#[inline(always)]
fn bind_input<'a>(param: &Param, operand: Operand<'a>, types: Types, tensors: &mut Operands<'a>) -> Result<Slot> {
    let (dtype, nominal, name) = (types.lanes(param.role), types.result(param.role), param.name);
    // A mask is whether a value of any dtype is nonzero.
    let takes = |category| category <= nominal.category().max(Category::Int) || dtype == DType::Bool;
    let input = match (operand.0, param.mode) {
        (Input::Absent, Mode::Limit(limit) | Mode::Option(Setting::Limit(limit))) => {
            Input::Scalar(limit.of(types.common))
        }
        (Input::Absent, Mode::Option(Setting::Value(default))) => Input::Scalar(default),
        (input, _) => input,
    };
    let (source, via) = match input {
        _ if param.mode == Mode::Position => {
            tensors.push(Unplanned::Position);
            (Source::Position(tensors.len() as u8 - 1), None)
        }
        Input::Tensor(raw) if param.mode == Mode::Lookup => (
            Source::Lookup(Elements([raw.data().expose_provenance(), raw.layout.numel()].map(usize::to_ne_bytes))),
            None,
        ),
        Input::Tensor(raw) => {
            ensure!(takes(raw.dtype.category()), DType, "`{name}` is {}, but must convert to {nominal}", raw.dtype);
            let known = tensors.iter().position(|known| known.tensor().is_some_and(|other| std::ptr::eq(other, raw)));
            let index = known.unwrap_or_else(|| {
                tensors.push(Unplanned::Tensor(raw));
                tensors.len() - 1
            });
            let narrows = raw.dtype != nominal && nominal.size() < 4 && nominal.category() == Category::Int;
            (Source::Operand(index as u8), (narrows && !nominal.holds(raw.dtype)).then_some(nominal))
        }
        Input::Scalar(scalar) => {
            ensure!(takes(scalar.category()), DType, "`{name}` is {scalar}, but the operands are {nominal}");
            (Source::Scalar(in_range(scalar, param, types)?.to_bytes(dtype)), None)
        }
        Input::Absent | Input::Dest => (Source::Absent, None),
    };
    Ok(Slot { source, dtype, via })
}

#[inline(always)]
fn in_range(scalar: Scalar, param: &Param, types: Types) -> Result<Scalar> {
    let lanes = types.lanes(param.role);
    let holder = if param.role == Role::Int { lanes } else { types.result(param.role) };
    if scalar.fits(holder) || lanes == DType::Bool || param.mode == Mode::Count {
        Ok(scalar)
    } else if lanes.category() == Category::Float {
        // A comparison with an integer beyond the dtype.
        Ok(Scalar::Float(f64::INFINITY.copysign(scalar.cast())))
    } else {
        scalar.check_fits(holder).map(|()| scalar)
    }
}
