//! Reusing a plan, which is the one way in which a call skips validation and planning.
//!
//! Those take longer than a small call's work. A call is *flat* if its tensors are on one device, and are each 0-dim or
//! else contiguous with one shape. Its plan then depends only on what kind of thing each operand is. A [`Recipe`] keeps
//! such a plan, and makes it the plan of a later call by changing its length, addresses and scalars.

use std::cell::Cell;

use super::{Op, OpCall, Results, fill};
use crate::formula::signature::Mode;
use crate::formula::slots::{Slot, Source};
use crate::iter::IterOperand;
use crate::layout::Layout;
use crate::operand::{Input, Operand, Target};
use crate::tensor::Raw;
use crate::{Category, DType, Device, Result, Scalar, Tensor};

const PLACES: usize = 64;

/// A thread's recipes, each in the place that its op and first operands hash to.
pub(crate) type Recipes<O> = [Cell<Option<Box<Recipe<O>>>>; PLACES];

/// What a flat plan depends on in a destination or an operand, and where the plan holds it.
#[derive(Clone, Copy)]
enum Kind {
    /// `is_repeat` says that an earlier tensor is the same operand of the plan, as in `x * x`.
    Tensor {
        operand: u8,
        like: Like,
        is_repeat: bool,
    },
    /// The value must fit `holder`.
    Scalar {
        slot: u8,
        category: Category,
        holder: DType,
    },
    /// A reduction's number of elements.
    Count {
        slot: u8,
    },
    Absent,
    Dest,
}

/// What a flat plan depends on in a tensor.
#[derive(Clone, Copy)]
pub(super) struct Like {
    dtype: DType,
    has_dims: bool,
}

pub(crate) struct Recipe<O: 'static> {
    /// Its addresses are stale between calls.
    pub call: OpCall<'static, O>,
    targets: usize,
    /// One for each destination, then one for each operand that may change.
    kinds: Vec<Kind>,
}

impl<O: Op> Recipe<O> {
    /// The recipe of a planned call, if that is flat. Only the operands of the parameters `changing` may differ later.
    pub fn of(
        call: &OpCall<'_, O>,
        operands: &[Operand<'_>],
        targets: &[Target<'_>],
        changing: impl Iterator<Item = usize> + Clone,
    ) -> Option<Self> {
        if call.iter.shape().len() > 1 + call.iter.reduced_dims() {
            return None;
        }
        let (signature, mut seen) = (call.op.signature(), 0_u64);
        let mut tensor = |operand: u8, has_dims| {
            let is_repeat = seen >> operand & 1 == 1;
            seen |= 1 << operand;
            let like = Like { dtype: call.iter.operands()[usize::from(operand)].dtype(), has_dims };
            Kind::Tensor { operand, like, is_repeat }
        };
        let mut kinds: Vec<_> =
            (0..).zip(targets).map(|(index, target)| tensor(index, !target.raw().shape().is_empty())).collect();
        for param in changing.clone() {
            let slot = param as u8;
            kinds.push(match (operands[param].0, call.slots[param].source) {
                _ if signature.params[param].mode == Mode::Count => Kind::Count { slot },
                (Input::Tensor(raw), Source::Operand(operand)) => tensor(operand, !raw.shape().is_empty()),
                (Input::Scalar(scalar), _) => {
                    Kind::Scalar { slot, category: scalar.category(), holder: signature.holder(param, call.types) }
                }
                (Input::Dest, _) => Kind::Dest,
                _ => Kind::Absent,
            });
        }
        let mut recipe = Self { call: call.duplicate(), targets: targets.len(), kinds };
        recipe.bind(targets.iter(), changing.map(|param| operands[param])).map(|_| recipe)
    }

    /// Whether two of its calls may differ in a scalar.
    pub fn changes_scalars(&self) -> bool {
        self.kinds.iter().any(|kind| matches!(kind, Kind::Scalar { .. } | Kind::Count { .. }))
    }

    /// For each destination and changing operand that is a tensor, its operand in the plan and what it has to be like.
    pub(super) fn tensors(&self) -> impl Iterator<Item = Option<(usize, Like)>> {
        self.kinds.iter().map(|kind| match *kind {
            Kind::Tensor { operand, like, .. } => Some((operand.into(), like)),
            _ => None,
        })
    }

    /// Makes the plan that of a call with these destinations and changing operands, and gives the shape of its new
    /// results. If the call is not flat or not of the recipe's kinds, it gives `None` and the plan is left half changed.
    #[inline(always)]
    pub fn bind<'t, 'a: 't>(
        &mut self,
        targets: impl Iterator<Item = &'t Target<'a>>,
        operands: impl Iterator<Item = Operand<'a>>,
    ) -> Option<&'a [usize]> {
        let (planned, slots) = (&mut *self.call.iter.operands, &mut *self.call.slots);
        let mut binding = Binding { planned, slots, flat: Flat::EMPTY, device: None, has_count: false };
        let (for_targets, for_operands) = self.kinds.split_at(self.targets);
        for (&kind, target) in for_targets.iter().zip(targets) {
            binding.take(kind, &Input::Tensor(target.raw()))?;
        }
        for (&kind, operand) in for_operands.iter().zip(operands) {
            binding.take(kind, &operand.0)?;
        }
        let Binding { slots, flat, device, has_count, .. } = binding;
        if has_count {
            set_counts(&self.kinds, slots, flat.len);
        }
        if let Some(other) = Some(device?).filter(|&device| *device != self.call.iter.device) {
            self.call.iter.device = other.clone();
        }
        Some(self.resize(flat))
    }

    /// Gives the plan a call's length, and gives the shape of its new results.
    #[inline(always)]
    pub(super) fn resize<'a>(&mut self, flat: Flat<'a>) -> &'a [usize] {
        self.call.iter.shape[0] = flat.len;
        if self.call.iter.reduced_dims() > 0 { &[] } else { flat.shape }
    }

    /// Gives the call that was just bound its new results.
    ///
    /// # Safety
    /// They are uninitialised, as from [`Tensor::uninit`].
    #[inline(always)]
    pub unsafe fn allocate(&mut self, shape: &[usize], mut created: impl FnMut(Tensor)) -> Result<()> {
        let (outputs, iter) = (self.call.iter.output_count(), &mut self.call.iter);
        let len = if iter.reduced_dims() > 0 { 1 } else { iter.shape[0] };
        for operand in &mut (*iter.operands)[self.targets..outputs] {
            let layout = Layout::dense(shape, (0..shape.len()).rev());
            // SAFETY: passed on to the caller.
            let tensor = unsafe { Tensor::uninit(layout, len, operand.dtype(), &iter.device)? };
            operand.data = tensor.raw.data();
            created(tensor);
        }
        Ok(())
    }
}

#[inline(never)]
fn set_counts(kinds: &[Kind], slots: &mut [Slot], count: usize) {
    for kind in kinds {
        if let &Kind::Count { slot } = kind {
            let slot = &mut slots[usize::from(slot)];
            slot.source = Source::Scalar(Scalar::from(count).to_bytes(slot.dtype));
        }
    }
}

/// The shape that a call's tensors have had so far, unless they are 0-dim, and its number of elements.
#[derive(Clone, Copy)]
pub(super) struct Flat<'a> {
    shape: &'a [usize],
    pub len: usize,
}

impl<'a> Flat<'a> {
    pub const EMPTY: Self = Self { shape: &[], len: 1 };

    /// Whether the next tensor is as a recipe wants it, and the call is still flat.
    #[inline(always)]
    pub fn admits(&mut self, Like { dtype, has_dims }: Like, raw: &'a Raw) -> bool {
        let shape = raw.shape();
        if raw.dtype != dtype || shape.is_empty() == has_dims {
            return false;
        }
        if has_dims {
            self.shape = if self.shape.is_empty() { shape } else { self.shape };
            self.len = raw.layout.row_major_len(self.shape).unwrap_or(0);
        }
        // Longer calls may compute in wider lanes.
        (1..=i32::MAX as usize).contains(&self.len)
    }
}

/// A plan while it is given another call's operands, and what those have had in common so far.
struct Binding<'p, 'a> {
    planned: &'p mut [IterOperand],
    slots: &'p mut [Slot],
    flat: Flat<'a>,
    device: Option<&'a Device>,
    has_count: bool,
}

impl<'a> Binding<'_, 'a> {
    /// Puts an input in the plan, or gives `None` if it is not of this kind.
    #[inline(always)]
    fn take(&mut self, kind: Kind, input: &Input<'a>) -> Option<()> {
        let fits = match (input, kind) {
            (&Input::Tensor(raw), kind) => {
                let Kind::Tensor { operand, like, is_repeat } = kind else { return None };
                let is_same = std::mem::replace(&mut self.planned[usize::from(operand)].data, raw.data()) == raw.data();
                self.flat.admits(like, raw)
                    && (is_same || !is_repeat)
                    && *self.device.get_or_insert(&raw.device) == &raw.device
            }
            (Input::Scalar(scalar), Kind::Scalar { slot, category, holder }) => {
                let slot = &mut self.slots[usize::from(slot)];
                slot.source = Source::Scalar(scalar.to_bytes(slot.dtype));
                scalar.category() == category && scalar.fits(holder)
            }
            (_, Kind::Count { .. }) => {
                self.has_count = true;
                true
            }
            (Input::Absent, Kind::Absent) | (Input::Dest, Kind::Dest) => true,
            _ => false,
        };
        fits.then_some(())
    }
}

/// Runs one call, with the plan of this thread's last call like it if there is one.
#[inline(always)]
pub(crate) fn apply<'a, O: Op>(
    op: &'static O,
    operands: &[Operand<'a>],
    targets: &[Target<'a>],
    results: Results<'_>,
) -> Result<()> {
    let kind = |index: usize| operands.get(index).and_then(Operand::tensor).map_or(15, |raw| raw.dtype as usize);
    let hash = (std::ptr::from_ref(op).addr() + (targets.len() << 8 | kind(0) << 4 | kind(1))) as u32;
    let place = (hash.wrapping_mul(0x9e37_79b9) >> (32 - PLACES.ilog2())) as usize;
    // The recipe is taken out meanwhile, since a kernel may call an op.
    let mut kept = O::recipes().try_with(|recipes| recipes[place].take()).ok().flatten();
    let result = if let Some(recipe) = &mut kept
        && std::ptr::eq(recipe.call.op, op)
        && recipe.targets == targets.len()
        && let Some(shape) = recipe.bind(targets.iter(), operands.iter().copied())
    {
        // SAFETY: the kernel writes the new tensors, and they are dropped if it fails.
        unsafe { recipe.allocate(shape, fill(results)) }.and_then(|()| super::run(&recipe.call))
    } else {
        plan_and_keep(op, operands, targets, results, &mut kept)
    };
    // A kept plan must not keep an adopted device alive.
    if let Some(recipe) = kept.as_mut().filter(|recipe| recipe.call.iter.device.is_adopted()) {
        recipe.call.iter.device = Device::cpu();
    }
    let _ = O::recipes().try_with(|recipes| recipes[place].set(kept));
    result
}

#[inline(never)]
fn plan_and_keep<O: Op>(
    op: &'static O,
    operands: &[Operand<'_>],
    targets: &[Target<'_>],
    results: Results<'_>,
    kept: &mut Option<Box<Recipe<O>>>,
) -> Result<()> {
    // SAFETY: the kernel writes the new tensors, and they are dropped if it fails.
    let (call, is_reusable) = unsafe { op.plan(operands, targets, &mut fill(results))? };
    match (is_reusable.then(|| Recipe::of(&call, operands, targets, 0..operands.len())).flatten(), kept) {
        (Some(recipe), Some(place)) => **place = recipe,
        (Some(recipe), empty) => *empty = Some(Box::new(recipe)),
        (None, _) => {}
    }
    super::run(&call)
}
