//! The fast route through a list. Most members differ from an earlier one only in length and addresses. Such a
//! member follows that one's call: it needs no validation or plan of its own, and a backend launches it alike.

use smallvec::SmallVec;

use super::PointwiseCall;
use crate::formula::signature::{Mode, Signature};
use crate::formula::slots::{Slots, Source};
use crate::iter::build::same;
use crate::layout::Layout;
use crate::operand::{AsOperandList, Input, Target};
use crate::tensor::Raw;
use crate::{Result, Tensor};

/// A list with more kinds of member than this takes the general route for the rest.
const MAX_LEADERS: usize = 8;
/// A backend's widest access. Alignment picks its kernel, so leaders and followers must all have it.
const ALIGNMENT: usize = 16;

#[derive(Debug)]
pub(super) struct Followers {
    lens: Vec<usize>,
    /// The address of each operand of each follower.
    addresses: Vec<*mut u8>,
}

#[doc(hidden)]
impl PointwiseCall<'_> {
    /// The lengths of more calls that are this one at other addresses. Each fits 31 bits. Only kernels that were
    /// registered as generated get any.
    #[inline]
    pub fn follower_lens(&self) -> &[usize] {
        self.followers.as_ref().map_or(&[], |followers| &followers.lens)
    }

    /// The address of each operand of a follower.
    #[inline]
    pub fn follower_addresses(&self, index: usize) -> &[*mut u8] {
        let count = self.iter.operands().len();
        &self.followers.as_ref().expect("the call has followers").addresses[index * count..][..count]
    }

    /// A follower as a call of its own.
    #[inline]
    pub fn follower(&self, index: usize) -> PointwiseCall<'_> {
        // SAFETY: `try_follow` recorded contiguous operands of that length, from the same list.
        let iter = unsafe { self.iter.moved(self.follower_lens()[index], self.follower_addresses(index)) };
        PointwiseCall { iter, compute: self.compute, slots: Slots::from_slice(&self.slots), followers: None }
    }
}

struct Leader {
    call: usize,
    /// The iterator's operand for each of a member's tensors.
    operands: SmallVec<[u8; 8]>,
}

pub(super) struct Leaders<'a> {
    /// The operands that are lists, with their parameter's index.
    lists: SmallVec<[(usize, &'a dyn AsOperandList); 4]>,
    has_position: bool,
    leaders: SmallVec<[Leader; 2]>,
    /// The member in hand: its destinations, then its items of those lists.
    member: SmallVec<[&'a Raw; 8]>,
    len: usize,
}

impl<'a> Leaders<'a> {
    pub fn new(signature: &Signature, lists: &[&'a dyn AsOperandList]) -> Self {
        Self {
            lists: lists.iter().copied().enumerate().filter(|(_, list)| list.list_len().is_some()).collect(),
            has_position: signature.params.iter().any(|param| param.mode == Mode::Position),
            leaders: SmallVec::new(),
            member: SmallVec::new(),
            len: 0,
        }
    }

    /// Takes a member in hand, and says whether it is aligned, contiguous tensors of one shape.
    #[inline]
    pub fn look_at(&mut self, index: usize, targets: &[&[Target<'a>]]) -> bool {
        self.member.clear();
        targets.iter().for_each(|list| self.member.push(list[index].raw()));
        for &(_, list) in &self.lists {
            let Input::Tensor(raw) = AsOperandList::list_item(list, index).0 else { return false };
            self.member.push(raw);
        }
        let shape = self.member[0].shape();
        self.len = shape.iter().product();
        let is_flat = |raw: &&Raw| {
            raw.data().addr().is_multiple_of(ALIGNMENT) && same(raw.shape(), shape) && raw.layout.is_contiguous()
        };
        // A 0-dim tensor promotes by other rules.
        let may_lead = !self.has_position && !shape.is_empty() && (1..=i32::MAX as usize).contains(&self.len);
        may_lead && self.member.iter().all(is_flat)
    }

    /// Lets later members follow the one in hand, which is flat and became `call`.
    pub fn add(&mut self, index: usize, call: &PointwiseCall<'_>) {
        let listed = self.lists.iter().map(|&(param, _)| match call.inputs()[param].source {
            Source::Operand(operand) => operand,
            _ => unreachable!("a flat member's items are tensors"),
        });
        let operands = (0..(self.member.len() - self.lists.len()) as u8).chain(listed).collect();
        // The newest is tried first, since it may be there because an older one did not suit.
        if self.leaders.len() < MAX_LEADERS {
            self.leaders.insert(0, Leader { call: index, operands });
        }
    }

    /// Makes the flat member in hand a follower, if a leader is like it, and allocates its new results.
    #[inline]
    pub fn try_follow(
        &self,
        calls: &mut [PointwiseCall<'a>],
        results: &mut [Vec<Tensor>],
        left: usize,
    ) -> Result<bool> {
        let is_alike = |leader: &&Leader| {
            let iter = &calls[leader.call].iter;
            let mut pairs = self.member.iter().zip(&leader.operands);
            pairs.all(|(raw, &operand)| {
                raw.dtype == iter.operands()[usize::from(operand)].dtype() && raw.device == *iter.device()
            })
        };
        let Some(leader) = self.leaders.iter().find(is_alike) else { return Ok(false) };
        let PointwiseCall { iter, followers, .. } = &mut calls[leader.call];
        let operands = iter.operands();
        let followers = followers.get_or_insert_with(|| {
            Box::new(Followers { lens: Vec::with_capacity(left), addresses: Vec::with_capacity(left * operands.len()) })
        });
        let start = followers.addresses.len();
        followers.addresses.extend(operands.iter().map(|operand| operand.data()));
        let addresses = &mut followers.addresses[start..];
        let pairs =
            || self.member.iter().zip(&leader.operands).map(|(raw, &operand)| (raw.data(), usize::from(operand)));
        pairs().for_each(|(data, operand)| addresses[operand] = data);
        // The leader may have had one tensor in two places, where this member has two.
        if pairs().any(|(data, operand)| addresses[operand] != data) {
            followers.addresses.truncate(start);
            return Ok(false);
        }
        let shape = self.member[0].shape();
        for (list, operand) in results.iter_mut().zip(self.member.len() - self.lists.len()..) {
            let layout = Layout::dense(shape, (0..shape.len()).rev());
            // SAFETY: the kernel writes the tensor, which is dropped if that fails.
            let tensor = unsafe { Tensor::uninit(layout, self.len, operands[operand].dtype(), iter.device())? };
            addresses[operand] = tensor.raw.data();
            list.push(tensor);
        }
        followers.lens.push(self.len);
        Ok(true)
    }
}
