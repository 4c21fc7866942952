//! The fast route through a list: finding the members that can follow an earlier one's call.

use super::PointwiseCall;
use super::flat::{Flat, Pattern};
use crate::formula::followers::Followers;
use crate::formula::signature::Signature;
use crate::formula::slots::Slots;
use crate::operand::{AsOperandList, Target};
use crate::{Result, Tensor};

/// A list with more kinds of member than this takes the general route for the rest.
const MAX_LEADERS: usize = 8;

#[doc(hidden)]
impl PointwiseCall<'_> {
    #[inline]
    pub fn followers(&self) -> &Followers {
        &self.followers
    }

    /// A follower as a call of its own.
    #[inline]
    pub fn follower(&self, index: usize) -> PointwiseCall<'_> {
        // SAFETY: `try_follow` recorded contiguous operands of that length, from the same list.
        let iter = unsafe { self.iter.moved(self.followers.lens()[index], self.followers.addresses(index)) };
        let (compute, slots) = (self.compute, Slots::from_slice(&self.slots));
        PointwiseCall { iter, compute, slots, followers: Followers::default() }
    }
}

pub(super) struct Leaders<'a> {
    /// The operands that are lists, with their parameter's index.
    lists: Vec<(usize, &'a dyn AsOperandList)>,
    /// The index of each one's call.
    leaders: Vec<(usize, Pattern)>,
}

impl<'a> Leaders<'a> {
    pub fn new(lists: &[&'a dyn AsOperandList]) -> Self {
        let lists = lists.iter().copied().enumerate().filter(|(_, list)| list.list_len().is_some()).collect();
        Self { lists, leaders: Vec::new() }
    }

    /// Takes a member's destinations and items of the lists, and says whether they are flat.
    #[inline(always)]
    pub fn look_at(&self, index: usize, targets: &[&[Target<'a>]], flat: &mut Flat<'a>) -> bool {
        flat.clear();
        let mut items = self.lists.iter().map(|&(_, list)| AsOperandList::list_item(list, index).tensor());
        targets.iter().all(|list| flat.push(list[index].raw()))
            && items.all(|raw| raw.is_some_and(|raw| flat.push(raw)))
    }

    /// Lets later members follow a flat one, which has `targets` destinations and will be call number `index`.
    pub fn add(
        &mut self,
        signature: &Signature,
        index: usize,
        call: &PointwiseCall<'_>,
        flat: &Flat<'_>,
        targets: usize,
    ) {
        let pattern = Pattern::of(signature, call, flat, targets, self.lists.iter().map(|&(param, _)| param));
        // The newest is tried first, since it may be there because an older one did not suit.
        if let Some(pattern) = pattern.filter(|_| self.leaders.len() < MAX_LEADERS) {
            self.leaders.insert(0, (index, pattern));
        }
    }

    /// Makes a flat member a follower, if a leader is like it, and allocates its new results. At most `left` are
    /// still to come.
    #[inline(always)]
    pub fn try_follow(
        &self,
        flat: &Flat<'a>,
        calls: &mut [PointwiseCall<'a>],
        results: &mut [Vec<Tensor>],
        left: usize,
    ) -> Result<bool> {
        let Some((call, pattern)) = self.leaders.iter().find(|(call, pattern)| pattern.suits(flat, &calls[*call].iter))
        else {
            return Ok(false);
        };
        let PointwiseCall { iter, followers, .. } = &mut calls[*call];
        let (operands, first_new) = (iter.operands(), iter.output_count() - results.len());
        // A tensor that all members share keeps the leader's address.
        let addresses = followers.push(flat.len, operands, left);
        pattern.places(flat).for_each(|(operand, data)| addresses[operand] = data);
        for (list, operand) in results.iter_mut().zip(first_new..) {
            // SAFETY: the kernel writes the tensor, which is dropped if that fails.
            let tensor = unsafe { flat.new_result(operands[operand].dtype())? };
            addresses[operand] = tensor.raw.data();
            list.push(tensor);
        }
        Ok(true)
    }
}
