//! Members of a list that differ from an earlier one only in length and addresses. Such a member follows that one's
//! call: it needs no validation or plan of its own, and a backend launches it alike.

use crate::iter::IterOperand;

/// More calls that are one flat call at other addresses. Only kernels that were registered as generated get any.
#[derive(Debug, Default)]
pub struct Followers(Option<Box<Members>>);

#[derive(Debug)]
struct Members {
    lens: Vec<usize>,
    /// The address of each operand of each follower.
    addresses: Vec<*mut u8>,
    operands: usize,
}

impl Followers {
    /// Their lengths, each of which fits 31 bits.
    #[inline]
    pub fn lens(&self) -> &[usize] {
        self.0.as_ref().map_or(&[], |members| &members.lens)
    }

    /// The address of each operand of one.
    #[inline]
    pub fn addresses(&self, index: usize) -> &[*mut u8] {
        let members = self.0.as_ref().expect("the call has followers");
        &members.addresses[index * members.operands..][..members.operands]
    }

    /// Adds one of at most `left` still to come, and gives its addresses to change. They start as the call's own.
    #[inline(always)]
    pub(crate) fn push(&mut self, len: usize, operands: &[IterOperand], left: usize) -> &mut [*mut u8] {
        let members = self.0.get_or_insert_with(|| {
            let (lens, addresses) = (Vec::with_capacity(left), Vec::with_capacity(left * operands.len()));
            Box::new(Members { lens, addresses, operands: operands.len() })
        });
        let start = members.addresses.len();
        members.lens.push(len);
        operands.iter().for_each(|operand| members.addresses.push(operand.data()));
        &mut members.addresses[start..]
    }
}
