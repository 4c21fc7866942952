//! An op at each index of some lists. Every member is validated before anything is written.

use smallvec::{SmallVec, smallvec};

use super::reuse::{Flat, Recipe};
use super::{Followers, Op, OpCall};
use crate::Tensor;
use crate::error::{Result, ensure, error};
use crate::formula::signature::{Mode, Signature};
use crate::host::UsualFloats;
use crate::operand::{AsOperandList, Operand, Target};
use crate::tensor::Raw;

/// In a list with more kinds of member than this, the oldest recipe makes room.
const MAX_RECIPES: usize = 8;

/// The calls of a list so far.
struct Members<'l, 'a, O: 'static> {
    op: &'static O,
    lists: &'l [&'a dyn AsOperandList],
    targets: &'l [&'l [Target<'a>]],
    /// The parameters that a recipe looks at for each member: all but those that are one scalar, or absent, for all.
    changing: Vec<(usize, &'a dyn AsOperandList)>,
    /// The tensors in each of `targets` and `changing`.
    columns: Vec<Vec<Option<&'a Raw>>>,
    /// Whether each member follows an earlier one.
    follows: Vec<bool>,
    /// The recipes whose calls can have no followers.
    recipes: Vec<Recipe<O>>,
    calls: Vec<OpCall<'static, O>>,
    /// A list for each new output.
    results: Vec<Vec<Option<Tensor>>>,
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
    let changing: Vec<_> = lists.iter().copied().enumerate().filter(changes).collect();
    let columns = targets.iter().map(|list| list.iter().map(|target| Some(target.raw())).collect());
    let columns = columns.chain(changing.iter().map(|&(_, list)| AsOperandList::list_tensors(list, len))).collect();
    let unset = |_| std::iter::repeat_with(|| None).take(len).collect();
    let (results, follows) = ((targets.len()..op.signature().output_count()).map(unset).collect(), vec![false; len]);
    let mut members =
        Members { op, lists, targets, changing, columns, follows, recipes: Vec::new(), calls: Vec::new(), results };
    for index in 0..len {
        // SAFETY: the kernels write the new tensors, and they are dropped if one fails.
        unsafe {
            if !members.follows[index]
                && let Some(leader) = members.add(index).map_err(|error| error.at_index(index))?
            {
                members.add_followers(leader, index + 1)?;
            }
        }
    }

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
    let whole = |list: Vec<Option<Tensor>>| list.into_iter().map(|new| new.expect("each member has results")).collect();
    Ok(members.results.into_iter().map(whole).collect())
}

impl<'a, O: Op> Members<'_, 'a, O> {
    /// Adds a member as a call of its own, and gives its recipe if later members can follow it.
    ///
    /// # Safety
    /// The member's new results are uninitialised, as from [`Tensor::uninit`].
    unsafe fn add(&mut self, index: usize) -> Result<Option<Recipe<O>>> {
        for recipe in &mut self.recipes {
            let operands = self.changing.iter().map(|&(_, list)| AsOperandList::list_item(list, index));
            let Some(shape) = recipe.bind(self.targets.iter().map(|list| &list[index]), operands) else { continue };
            // It may have come to another device, whose kernel takes followers.
            if may_lead(recipe)? {
                break;
            }
            // SAFETY: passed on to the caller.
            unsafe { recipe.allocate(shape, distribute(&mut self.results, index))? };
            self.calls.push(OpCall { list_index: Some(index), ..recipe.call.duplicate() });
            return Ok(None);
        }
        let operands: SmallVec<[Operand<'a>; 8]> =
            self.lists.iter().map(|&list| AsOperandList::list_item(list, index)).collect();
        let targets: SmallVec<[Target<'_>; 4]> = self.targets.iter().map(|list| list[index].reborrow()).collect();
        // SAFETY: passed on to the caller.
        let (call, is_reusable) =
            unsafe { self.op.plan(&operands, &targets, &mut distribute(&mut self.results, index))? };
        self.op.kernels().kernel(call.iter.device())?;
        let changing = self.changing.iter().map(|&(param, _)| param);
        let recipe = is_reusable.then(|| Recipe::of(&call, &operands, &targets, changing)).flatten();
        self.calls.extend(Some(OpCall { list_index: Some(index), ..call }).filter(OpCall::has_work));
        match recipe {
            Some(recipe) if !may_lead(&recipe)? => {
                self.recipes.truncate(MAX_RECIPES - 1);
                self.recipes.insert(0, recipe);
                Ok(None)
            }
            leader => Ok(leader),
        }
    }

    /// Makes all members from `start` on that fit the last call's recipe its followers. It goes down one column at a time,
    /// since such short loops are much quicker than binding each member.
    ///
    /// # Safety
    /// As for [`add`](Self::add).
    #[inline(never)]
    unsafe fn add_followers(&mut self, mut recipe: Recipe<O>, start: usize) -> Result<()> {
        let (device, operands) = (recipe.call.iter.device(), recipe.call.iter.operands().len());
        let mut members = Vec::with_capacity(self.follows.len() - start);
        members.extend(
            (start..self.follows.len()).filter(|&index| !self.follows[index]).map(|index| (index, Flat::EMPTY)),
        );
        let mut sources: SmallVec<[Option<&[Option<&Raw>]>; 8]> = smallvec![None; operands];
        for (number, (tensor, column)) in recipe.tensors().zip(&self.columns).enumerate() {
            let Some((operand, like)) = tensor else {
                // The leader has nothing there, or its destination, and so must they.
                let (_, list) = self.changing[number - self.targets.len()];
                let kind = |index: usize| std::mem::discriminant(&AsOperandList::list_item(list, index).0);
                members.retain(|&(index, _)| kind(index) == kind(start - 1));
                continue;
            };
            members.retain_mut(|(index, flat)| {
                column[*index].is_some_and(|raw| flat.admits(like, raw) && raw.device == *device)
            });
            // Two tensors are one operand of the plan if they were the same, as in `x * x`.
            if let Some(earlier) = sources[operand].replace(column) {
                members.retain(|&(index, _)| earlier[index].map(Raw::data) == column[index].map(Raw::data));
            }
        }
        let mut followers = Followers::new(members.iter().map(|(index, flat)| (*index, flat.len)), &recipe.call.iter);
        for (operand, column) in sources.iter().enumerate().filter_map(|(operand, &column)| Some((operand, column?))) {
            for (place, &(index, _)) in followers.addresses_mut(operand).zip(&members) {
                *place = column[index].expect("it was admitted").data();
            }
        }
        members.iter().for_each(|&(index, _)| self.follows[index] = true);
        if !self.results.is_empty() {
            for (follower, &(index, flat)) in members.iter().enumerate() {
                let (shape, mut keep) = (recipe.resize(flat), distribute(&mut self.results, index));
                let mut places = followers.row_mut(follower)[self.targets.len()..].iter_mut();
                let created = |tensor: Tensor| {
                    *places.next().expect("each result is an operand") = tensor.raw.data();
                    keep(tensor);
                };
                // SAFETY: passed on to the caller.
                unsafe { recipe.allocate(shape, created) }.map_err(|error| error.at_index(index))?;
            }
        }
        self.calls.last_mut().expect("a call with a recipe has work").followers = followers;
        Ok(())
    }
}

/// Whether a recipe's later calls can be followers of its present one. It is an error if the device has no kernel.
fn may_lead<O: Op>(recipe: &Recipe<O>) -> Result<bool> {
    Ok(recipe.call.op.kernels().takes_followers(recipe.call.iter.device())? && !recipe.changes_scalars())
}

/// Puts a member's new results into one list each.
#[inline(always)]
fn distribute(results: &mut [Vec<Option<Tensor>>], index: usize) -> impl FnMut(Tensor) {
    let mut lists = results.iter_mut();
    move |tensor| lists.next().expect("there is a list for each new output")[index] = Some(tensor)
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
