//! An op at each index of some lists. Every member is validated before anything is written.

use smallvec::SmallVec;

use super::reuse::Recipe;
use super::{Op, OpCall};
use crate::Tensor;
use crate::error::{Result, ensure, error};
use crate::formula::signature::{Mode, Signature};
use crate::host::UsualFloats;
use crate::operand::{AsOperandList, Operand, Target};

/// In a list with more kinds of member than this, the oldest recipe makes room.
const MAX_RECIPES: usize = 8;

struct Known<O: 'static> {
    recipe: Recipe<O>,
    /// The call that its next member may follow.
    leader: Option<usize>,
}

/// The calls of a list so far.
struct Members<'l, 'a, O: 'static> {
    op: &'static O,
    len: usize,
    lists: &'l [&'a dyn AsOperandList],
    targets: &'l [&'l [Target<'a>]],
    /// The parameters that a recipe looks at for each member: all but those that are one scalar, or absent, for all.
    changing: Vec<(usize, &'a dyn AsOperandList)>,
    recipes: Vec<Known<O>>,
    calls: Vec<OpCall<'static, O>>,
    /// A list for each new output.
    results: Vec<Vec<Tensor>>,
}

/// Runs `op` with an operand from each of `lists` and a destination from each of `targets`. Gives a list for each of
/// its other outputs.
pub(crate) fn apply<'a, O: Op>(
    op: &'static O,
    lists: &[&'a dyn AsOperandList],
    targets: &[&[Target<'a>]],
) -> Result<Vec<Vec<Tensor>>> {
    let _mode = UsualFloats::enter();
    let (params, len) = (op.signature().params, common_len(op.signature(), lists, targets)?);
    let changes = |&(param, list): &(usize, &dyn AsOperandList)| {
        list.list_len().is_some() || list.list_item(0).tensor().is_some() || params[param].mode == Mode::Count
    };
    let changing = lists.iter().copied().enumerate().filter(changes).collect();
    let results = (targets.len()..op.signature().output_count()).map(|_| Vec::with_capacity(len)).collect();
    let mut members = Members { op, len, lists, targets, changing, recipes: Vec::new(), calls: Vec::new(), results };
    // SAFETY: the kernels write the new tensors, and they are dropped if one fails.
    (0..len).try_for_each(|index| unsafe { members.add(index) }.map_err(|error| error.at_index(index)))?;

    let mut calls = &mut members.calls[..];
    while let Some(device) = calls.first().map(|call| call.iter.device().clone()) {
        let is_here = |call: &OpCall<'_, O>| *call.iter.device() == device;
        if !calls.iter().all(is_here) {
            calls.sort_by_key(|call| !is_here(call));
        }
        let (here, elsewhere) = calls.split_at_mut(calls.partition_point(is_here));
        op.kernels().kernel(&device)?(op, here)?;
        calls = elsewhere;
    }
    Ok(members.results)
}

impl<'a, O: Op> Members<'_, 'a, O> {
    /// # Safety
    /// The member's new results are uninitialised, as from [`Tensor::uninit`].
    #[inline(always)]
    unsafe fn add(&mut self, index: usize) -> Result<()> {
        for Known { recipe, leader } in &mut self.recipes {
            let operands = self.changing.iter().map(|&(_, list)| AsOperandList::list_item(list, index));
            let Some(shape) = recipe.bind(self.targets.iter().map(|list| &list[index]), operands) else { continue };
            if !self.results.is_empty() {
                // SAFETY: passed on to the caller.
                unsafe { recipe.allocate(shape, distribute(&mut self.results))? };
            }
            match leader.map(|leader| &mut self.calls[leader]) {
                Some(leader) if leader.iter.device() == recipe.call.iter.device() => {
                    leader.lead(&recipe.call, index..self.len)
                }
                _ => {
                    *leader = may_lead(recipe)?.then_some(self.calls.len());
                    self.calls.push(OpCall { list_index: Some(index), ..recipe.call.duplicate() });
                }
            }
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe { self.plan(index) }
    }

    /// # Safety
    /// As for [`add`](Self::add).
    #[inline(never)]
    unsafe fn plan(&mut self, index: usize) -> Result<()> {
        let operands: SmallVec<[Operand<'a>; 8]> =
            self.lists.iter().map(|&list| AsOperandList::list_item(list, index)).collect();
        let targets: SmallVec<[Target<'_>; 4]> = self.targets.iter().map(|list| list[index].reborrow()).collect();
        // SAFETY: passed on to the caller.
        let (call, is_reusable) = unsafe { self.op.plan(&operands, &targets, &mut distribute(&mut self.results))? };
        self.op.kernels().kernel(call.iter.device())?;
        if is_reusable
            && let Some(recipe) = Recipe::of(&call, &operands, &targets, self.changing.iter().map(|&(param, _)| param))
        {
            let leader = may_lead(&recipe)?.then_some(self.calls.len());
            self.recipes.truncate(MAX_RECIPES - 1);
            self.recipes.insert(0, Known { recipe, leader });
        }
        self.calls.extend(Some(OpCall { list_index: Some(index), ..call }).filter(OpCall::has_work));
        Ok(())
    }
}

/// Whether a recipe's later calls can be followers of its present one. It is an error if the device has no kernel.
fn may_lead<O: Op>(recipe: &Recipe<O>) -> Result<bool> {
    Ok(recipe.call.op.kernels().takes_followers(recipe.call.iter.device())? && !recipe.changes_scalars())
}

/// Puts a member's new results into one list each.
#[inline(always)]
fn distribute(results: &mut [Vec<Tensor>]) -> impl FnMut(Tensor) {
    let mut lists = results.iter_mut();
    move |tensor| lists.next().expect("there is a list for each new output").push(tensor)
}

fn common_len(signature: &Signature, lists: &[&dyn AsOperandList], targets: &[&[Target<'_>]]) -> Result<usize> {
    for (param, list) in signature.params.iter().zip(lists).filter(|(_, list)| list.list_len().is_none()) {
        let (name, shape) = (param.name, list.list_item(0).tensor().map_or(&[][..], |raw| raw.shape()));
        ensure!(
            shape.is_empty() || param.mode == Mode::Lookup,
            Shape,
            "`{name}` is one tensor of shape {shape:?}; give a list, or a 0-dim tensor"
        );
    }
    let mut lens = targets.iter().map(|list| list.len()).chain(lists.iter().filter_map(|list| list.list_len()));
    let len = lens.next().ok_or_else(|| error!(Argument, "at least one operand must be a list"))?;
    lens.find(|&other| other != len)
        .map_or(Ok(len), |other| Err(error!(Shape, "the lists have lengths {len} and {other}")))
}
