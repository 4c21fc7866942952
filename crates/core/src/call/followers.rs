//! The compact form of a foreach list: one call, and only the lengths and addresses of the members that are like it.

use std::ops::Range;

use super::OpCall;

/// Calls of a list that differ from an earlier call, their leader, only in length and addresses.
///
/// The length is that of dimension 0, and no other dimension is longer than 1. A kernel gets followers only if it was
/// [registered](crate::register_kernel) as one that takes them. It can then plan once for a thousand small tensors.
#[derive(Debug, Default)]
pub struct Followers {
    lens: Vec<usize>,
    list_indices: Vec<usize>,
    /// The address of each operand of each follower.
    addresses: Vec<*mut u8>,
    operands: usize,
}

impl Followers {
    /// Makes room for many of the members that are left. A list may have many leaders, so it is not for all.
    #[cold]
    fn grow(&mut self, operands: usize, left: usize) {
        let more = left.min(64 * self.lens.len().max(16));
        self.lens.reserve(more);
        self.list_indices.reserve(more);
        self.addresses.reserve(more * operands);
        self.operands = operands;
    }

    /// The length of each follower, which is from 1 to `i32::MAX`.
    #[inline]
    pub fn lens(&self) -> &[usize] {
        &self.lens
    }

    /// The position of each follower in the list.
    #[inline]
    pub fn list_indices(&self) -> &[usize] {
        &self.list_indices
    }

    /// The address of each operand of follower number `index`.
    #[inline]
    pub fn addresses(&self, index: usize) -> &[*mut u8] {
        &self.addresses[index * self.operands..][..self.operands]
    }
}

impl<O> OpCall<'_, O> {
    /// The later members of a list that are like this one.
    #[inline]
    pub fn followers(&self) -> &Followers {
        &self.followers
    }

    /// Follower number `index` as a call of its own.
    #[inline]
    pub fn follower(&self, index: usize) -> Self {
        let mut call = self.duplicate();
        (call.iter.shape[0], call.list_index) = (self.followers.lens[index], Some(self.followers.list_indices[index]));
        let operands = call.iter.operands.iter_mut();
        operands.zip(self.followers.addresses(index)).for_each(|(operand, &data)| operand.data = data);
        call
    }

    /// Adds a call that has this one's plan, device and scalars as a follower. It is the first of `rest` in the list.
    #[inline(always)]
    pub(super) fn lead(&mut self, member: &Self, rest: Range<usize>) {
        let (operands, followers) = (member.iter.operands(), &mut self.followers);
        if followers.lens.len() == followers.lens.capacity() {
            followers.grow(operands.len(), rest.len());
        }
        followers.lens.push(member.iter.shape[0]);
        followers.list_indices.push(rest.start);
        followers.addresses.extend(operands.iter().map(|operand| operand.data));
    }
}
