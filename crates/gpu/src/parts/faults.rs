//! How a kernel reports a fault, and how the host reads the report.
//!
//! A device has one report, in its own memory. The first call that meets a fault claims it, and that call's threads
//! then keep the least of what they found. So the error does not depend on which thread ran first.

use polyop_core::Error;
use polyop_core::lanes::Fault;

use crate::ir::{Builder, Location, Space, Ty, Value, Variable};

/// In their order. A kernel gives a fault as its position here.
const FAULTS: [Fault; 3] = [Fault::DivisionByZero, Fault::IndexOutOfRange, Fault::InvalidValue];
const NO_FAULT: usize = 3;

/// A device's report. All of it but `flag` is zero until a call claims it. Where the least of several values is wanted,
/// it holds the greatest of their complements.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Report {
    /// The tag of the call that has claimed it.
    pub(crate) owner: u32,
    /// The complement of `member << 2 | fault`.
    fault: u32,
    /// The complement of a bad index, whose top bit is flipped too if it is signed.
    index: u64,
    /// The length that the index exceeds.
    len: u64,
    /// 0 without an index, 1 for an unsigned one and 2 for a signed one.
    index_kind: u64,
    /// The address of a word in host memory, which the owner sets. The host then need not copy the report to find
    /// that there is none.
    flag: u64,
}

macro_rules! offset {
    ($field:ident) => {
        std::mem::offset_of!(Report, $field)
    };
}

impl Report {
    /// An empty report with that flag.
    pub fn new(flag: u64) -> Self {
        Self { flag, ..Self::default() }
    }

    /// The error, if a call has claimed the report.
    pub(crate) fn error(&self) -> Option<Error> {
        let (member, fault) = (!self.fault as usize >> 2, *FAULTS.get(!self.fault as usize & 3)?);
        let error = match self.index_kind {
            _ if fault != Fault::IndexOutOfRange => fault.into(),
            0 => fault.into(),
            1 => Error::index_out_of_range((!self.index).into(), self.len as usize),
            _ => Error::index_out_of_range((!self.index ^ 1 << 63).cast_signed().into(), self.len as usize),
        };
        Some(error.at_index(member.checked_sub(1)))
    }

    /// The word that stands for a call's position in a list.
    pub(crate) fn member(list_index: Option<usize>) -> u32 {
        list_index.and_then(|index| u32::try_from(index + 1).ok()).filter(|member| member >> 30 == 0).unwrap_or(0)
    }
}

/// A thread's faults so far, and where it reports them.
#[derive(Clone, Copy)]
pub(crate) struct Faults {
    report: Value,
    /// It tells this call from the device's other recent ones, and is never 0.
    tag: Value,
    least: Variable,
    /// The least bad index and its bound, in a kernel that names one. The bound is all ones until there is one.
    bad_index: Option<[Variable; 2]>,
}

/// An index of 64 bits, which is signed or not as its type says, and the length that it must be below.
#[derive(Clone, Copy)]
pub(crate) struct BadIndex {
    pub index: Value,
    pub len: Value,
}

impl Faults {
    pub fn new(b: &mut Builder, report: Value, tag: Value) -> Self {
        let none = b.constant(Ty::U32, NO_FAULT as u64);
        Self { report, tag, least: b.variable(none), bad_index: None }
    }

    /// Makes the report name the least bad index, which has this type. All of the kernel's must have one bound.
    pub fn naming_index(self, b: &mut Builder, ty: Ty) -> Self {
        let none = [b.constant(ty, u64::MAX >> u32::from(ty.is_signed())), b.constant(Ty::U64, u64::MAX)];
        Self { bad_index: b.limits.has_long_atomics.then(|| none.map(|value| b.variable(value))), ..self }
    }

    /// All that it keeps.
    pub fn variables(self) -> Vec<Variable> {
        std::iter::once(self.least).chain(self.bad_index.into_iter().flatten()).collect()
    }

    /// Notes an index if the mask says that it is out of range.
    pub fn fail_at(self, b: &mut Builder, mask: Value, bad: BadIndex) {
        self.fail_if(b, mask, Fault::IndexOutOfRange);
        let Some([index, len]) = self.bad_index else { return };
        b.update(index, |b, least| {
            let lesser = b.min(least, bad.index);
            b.select(mask, lesser, least)
        });
        b.update(len, |b, earlier| b.select(mask, bad.len, earlier));
    }

    pub fn fail_if(self, b: &mut Builder, mask: Value, fault: Fault) {
        b.update(self.least, |b, least| {
            let lesser = b.min(least, FAULTS.iter().position(|&known| known == fault).unwrap_or(FAULTS.len() - 1));
            b.select(mask, lesser, least)
        });
    }

    /// Reports the thread's fault, if it has met one. `member` is from [`Report::member`].
    pub fn report(self, b: &mut Builder, member: Value) {
        let least = b.get(self.least);
        let has_failed = b.ne(least, NO_FAULT);
        b.when(has_failed, |b| {
            let earlier = b.claim(Location::global(self.report, offset!(owner), Ty::U32), self.tag);
            let (is_first, is_same_call) = (b.eq(earlier, 0_usize), b.eq(earlier, self.tag));
            b.when(is_first, |b| {
                let flag = b.load(Space::Global, Ty::U64, self.report, offset!(flag), 8)[0];
                b.store(flag, 0, 4, &[self.tag]);
            });
            let is_owner = b.or(is_first, is_same_call);
            b.when(is_owner, |b| {
                let fault = b.mul_add(member, 4_usize, least);
                let complement = b.not(fault);
                b.raise(self.report, offset!(fault), complement);
                let Some([index, len]) = self.bad_index.map(|both| both.map(|variable| b.get(variable))) else {
                    return;
                };
                let (is_signed, has_index) = (index.ty == Ty::S64, b.ne(len, usize::MAX));
                b.when(has_index, |b| {
                    let complement = b.xor(index.read_as(Ty::U64), usize::MAX >> u32::from(is_signed));
                    let kind = b.constant(Ty::U64, 1 + u64::from(is_signed));
                    b.raise(self.report, offset!(index), complement);
                    b.store(self.report, offset!(len), 8, &[len]);
                    b.store(self.report, offset!(index_kind), 8, &[kind]);
                });
            });
        });
    }
}
