//! Decides whether narrow lanes give a formula's result exactly, by following the range of every value.
//!
//! Sums, products and bit operations have the right low bits at any width. Comparisons need their arguments whole.

use polyop_core::kernel::{PointwiseCall, PointwiseOp, Slot, Source};
use polyop_core::ops::{abs, neg};
use polyop_core::trace::{Primitive, Program, Step, Value};
use polyop_core::{Category, DType};

use super::loops::Kind;
use crate::dense::half;

/// Past this many passes, the formula's own loop is as fast.
pub(super) const MAX_PASSES: usize = 8;

/// Where a pass finds an argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Slot(usize),
    Pass(usize),
    Constant(usize),
}

/// The least and the greatest that a value can be, read as an `i32`.
type Bounds = (i64, i64);

const ANY: Bounds = (i32::MIN as i64, i32::MAX as i64);
const MASK: Bounds = (0, 1);

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub slots: Vec<Slot>,
    /// The last gives the output.
    pub passes: Vec<(Kind, [Origin; 3])>,
    pub constants: Vec<i64>,
}

fn bounds(dtype: DType) -> Bounds {
    match dtype {
        DType::Bool => MASK,
        DType::U8 => (0, u8::MAX.into()),
        DType::I8 => (i8::MIN.into(), i8::MAX.into()),
        DType::U16 => (0, u16::MAX.into()),
        DType::I16 => (i16::MIN.into(), i16::MAX.into()),
        _ => ANY,
    }
}

fn within(inner: Bounds, outer: Bounds) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}

fn stored(call: &PointwiseCall<'_>, slot: &Slot) -> Option<DType> {
    match slot.source {
        Source::Operand(index) => Some(call.iter().operands()[usize::from(index)].dtype()),
        _ => None,
    }
}

/// The narrowest lanes that hold the elements of every integer operand, if the call has one result.
#[inline]
pub(super) fn lanes(call: &PointwiseCall<'_>) -> Option<DType> {
    if call.compute().category() > Category::Int || call.compute().size() > 4 || call.outputs().len() != 1 {
        return None;
    }
    let holds = |lanes: DType, slot: &Slot| match stored(call, slot) {
        Some(dtype) => slot.via.is_none() && (slot.dtype == DType::Bool || within(bounds(dtype), bounds(lanes))),
        None => matches!(slot.source, Source::Scalar(_) | Source::Absent),
    };
    let holds_all = |&lanes: &DType| call.inputs().iter().chain(call.outputs()).all(|slot| holds(lanes, slot));
    [DType::U8, DType::I8, DType::U16, DType::I16].into_iter().find(holds_all)
}

/// The pass for a primitive and the bounds of its result, unless lanes that hold `whole` would get it wrong.
fn pass(primitive: Primitive, [a, b, c]: [Bounds; 3], whole: Bounds) -> Option<(Kind, Bounds)> {
    use Primitive::*;
    let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1];
    let (is_whole, is_natural) = (within(a, whole) && within(b, whole), a.0 >= 0 && b.0 >= 0);
    // A bit operation keeps within any type that holds both arguments.
    let bits = [MASK, whole].into_iter().find(|&both| within(a, both) && within(b, both)).unwrap_or(ANY);
    let (kind, result) = match primitive {
        IntAdd => (Kind::Add, (a.0 + b.0, a.1 + b.1)),
        IntSub => (Kind::Sub, (a.0 - b.1, a.1 - b.0)),
        IntMul => (Kind::Mul, (corners.into_iter().min()?, corners.into_iter().max()?)),
        IntAnd | MaskAnd => (Kind::And, bits),
        IntOr | MaskOr => (Kind::Or, bits),
        IntXor | MaskXor | MaskNot => (Kind::Xor, bits),
        IntSelect => (Kind::Select, (b.0.min(c.0), b.1.max(c.1))),
        _ if !is_whole => return None,
        UnsignedLt | UnsignedMin | UnsignedMax if !is_natural => return None,
        IntEq => (Kind::Eq, MASK),
        SignedLt | UnsignedLt => (Kind::Lt, MASK),
        SignedMin | UnsignedMin => (Kind::Min, (a.0.min(b.0), a.1.min(b.1))),
        SignedMax | UnsignedMax => (Kind::Max, (a.0.max(b.0), a.1.max(b.1))),
        _ => return None,
    };
    Some((kind, if within(result, ANY) { result } else { ANY }))
}

impl Plan {
    /// The plan of a call that only changes the sign bit of halves, for lanes of `u16`.
    pub fn of_signs(op: &PointwiseOp, call: &PointwiseCall<'_>) -> Option<Self> {
        let changes = [(neg::op(), Kind::Xor, 0x8000), (abs::op(), Kind::And, 0x7fff)];
        let (_, kind, constant) = changes.into_iter().find(|&(known, ..)| std::ptr::eq(op, known))?;
        let (mut slots, dtype) = ([call.inputs()[0], call.outputs()[0]], half(call.iter().operands()[0].dtype())?);
        if slots.iter().any(|slot| stored(call, slot) != Some(dtype) || slot.via.is_some()) {
            return None;
        }
        slots.iter_mut().for_each(|slot| slot.dtype = dtype);
        let arguments = [Origin::Slot(0), Origin::Constant(0), Origin::Constant(0)];
        Some(Self { slots: slots.into(), passes: vec![(kind, arguments)], constants: vec![constant] })
    }

    pub fn of(program: &Program, call: &PointwiseCall<'_>, lanes: DType) -> Option<Self> {
        let (mut plan, mut known) = (Self::default(), vec![None; program.types.len()]);
        for (index, (slot, parts)) in call.inputs().iter().zip(&program.inputs).enumerate() {
            let stored = stored(call, slot).map(|dtype| if slot.dtype == DType::Bool { slot.dtype } else { dtype });
            let value = match slot.source {
                Source::Scalar([a, b, c, d, ..]) => plan.constant(i32::from_le_bytes([a, b, c, d])),
                _ => (Origin::Slot(index), stored.map_or(ANY, bounds)),
            };
            parts.iter().for_each(|part| known[part.index()] = Some(value));
            plan.slots.push(narrowed(call, slot, lanes, value.1));
        }
        for step in &program.steps {
            let (result, value) = match step {
                Step::Constant { result, bits, .. } => (result, plan.constant(*bits as i32)),
                Step::Apply { result, primitive, arguments, .. } => {
                    // `MaskNot` has one argument, and is an exclusive or with 1.
                    let mut padded = [plan.constant(1); 3];
                    for (to, argument) in padded.iter_mut().zip(arguments) {
                        *to = known[argument.index()]?;
                    }
                    (result, plan.apply(*primitive, padded, bounds(lanes))?)
                }
                _ => return None,
            };
            known[result.index()] = Some(value);
        }
        let (output, value): (_, &Value) = (&call.outputs()[0], program.outputs[0].first()?);
        let (origin, result) = known[value.index()]?;
        // A `bool` takes whether any bit is set, and other destinations take the low bits.
        if stored(call, output) == Some(DType::Bool) && !within(result, bounds(lanes)) {
            return None;
        }
        match origin {
            Origin::Pass(last) => plan.keep_needed(last),
            _ => plan.passes = vec![(Kind::Or, [origin; 3])],
        }
        plan.slots.push(narrowed(call, output, lanes, result));
        (plan.passes.len() <= MAX_PASSES).then_some(plan)
    }

    fn constant(&mut self, value: i32) -> (Origin, Bounds) {
        let value = i64::from(value);
        let index = self.constants.iter().position(|&known| known == value).unwrap_or_else(|| {
            self.constants.push(value);
            self.constants.len() - 1
        });
        (Origin::Constant(index), (value, value))
    }

    fn apply(&mut self, primitive: Primitive, given: [(Origin, Bounds); 3], whole: Bounds) -> Option<(Origin, Bounds)> {
        // Options such as `alpha` are usually 1.
        if let (Primitive::IntMul, [(_, (1, 1)), other, _] | [other, (_, (1, 1)), _]) = (primitive, given) {
            return Some(other);
        }
        let (kind, result) = pass(primitive, given.map(|(_, bounds)| bounds), whole)?;
        let arguments = given.map(|(origin, _)| origin);
        self.passes.push(self.fused(primitive, arguments).unwrap_or((kind, arguments)));
        Some((Origin::Pass(self.passes.len() - 1), result))
    }

    /// One pass for `(-b) + a`, or for the opposite of a comparison. That is how `sub`, `le`, `ge` and `ne` are written.
    fn fused(&self, primitive: Primitive, [first, second, _]: [Origin; 3]) -> Option<(Kind, [Origin; 3])> {
        let Origin::Pass(earlier) = first else { return None };
        match (primitive, self.passes[earlier]) {
            (Primitive::IntAdd, (Kind::Sub, [Origin::Constant(index), negated, _])) if self.constants[index] == 0 => {
                Some((Kind::Sub, [second, negated, negated]))
            }
            (Primitive::MaskNot, (Kind::Eq, compared)) => Some((Kind::Ne, compared)),
            (Primitive::MaskNot, (Kind::Lt, compared)) => Some((Kind::Ge, compared)),
            _ => None,
        }
    }

    /// Makes a pass the last, and drops those whose results no other reads.
    fn keep_needed(&mut self, last: usize) {
        self.passes.truncate(last + 1);
        for unread in (0..last).rev() {
            if self.passes.iter().all(|(_, arguments)| !arguments.contains(&Origin::Pass(unread))) {
                self.passes.remove(unread);
                for origin in self.passes.iter_mut().flat_map(|(_, arguments)| arguments) {
                    if let Origin::Pass(index) = origin {
                        *index -= usize::from(*index > unread);
                    }
                }
            }
        }
    }
}

/// A slot whose values, which lie within `values`, come or go as `lanes`.
fn narrowed(call: &PointwiseCall<'_>, slot: &Slot, lanes: DType, values: Bounds) -> Slot {
    let (mut narrowed, stored) = (*slot, stored(call, slot));
    let is_mask = slot.dtype == DType::Bool || (stored == Some(DType::Bool) && within(values, MASK));
    narrowed.dtype = if is_mask && lanes.size() == 1 { DType::Bool } else { lanes };
    if is_mask && narrowed.dtype != DType::Bool && stored.is_some_and(|dtype| dtype != DType::Bool) {
        narrowed.via = Some(DType::Bool);
    }
    if stored.is_none() {
        // The passes hold scalars among their constants.
        narrowed.source = Source::Absent;
    }
    narrowed
}
