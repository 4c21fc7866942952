//! The compact form of a foreach list: one call, and only the lengths and addresses of the members that are like it.

use super::OpCall;
use crate::iter::TensorIterator;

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
    /// Those with these positions in the list and lengths. Each has the leader's addresses until it is given its own.
    pub(super) fn new(members: impl Iterator<Item = (usize, usize)> + Clone, leader: &TensorIterator<'_>) -> Self {
        let lens: Vec<_> = members.clone().map(|(_, len)| len).collect();
        let row: Vec<_> = leader.operands().iter().map(|operand| operand.data).collect();
        let list_indices = members.map(|(index, _)| index).collect();
        Self { addresses: row.repeat(lens.len()), operands: row.len(), lens, list_indices }
    }

    /// One operand's address in each follower.
    pub(super) fn addresses_mut(&mut self, operand: usize) -> impl Iterator<Item = &mut *mut u8> {
        self.addresses.chunks_exact_mut(self.operands).map(move |row| &mut row[operand])
    }

    #[inline]
    pub(super) fn row_mut(&mut self, index: usize) -> &mut [*mut u8] {
        &mut self.addresses[index * self.operands..][..self.operands]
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
}
