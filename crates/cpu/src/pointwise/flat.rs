//! Runs a formula's loop straight over one-dimensional operands that need no conversion. Most small calls and
//! most members of a list are such, and setting up tiles would take longer than their work.

use std::mem::MaybeUninit;
use std::ops::Range;

use polyop_core::DType;
use polyop_core::kernel::{PointwiseCall, Source};

use crate::dense::{Cursor, Extent, Loop, MAX_LANES, MAX_SLOTS, half};

/// Room for one vector of any dtype.
#[repr(align(64))]
struct Vector(#[allow(dead_code, reason = "reached through pointers")] [[u64; 2]; MAX_LANES]);

/// Runs some elements of a call, whose operands start at `address`. If it is not such a call, does nothing and says so.
///
/// # Safety
/// The call is not empty. If it has one dimension, each operand's address is valid for those elements.
#[inline]
pub(super) unsafe fn run(
    call: &PointwiseCall<'_>,
    body: Loop,
    address: impl Fn(usize) -> *mut u8,
    elements: Range<usize>,
) -> bool {
    let (inputs, outputs, operands) = (call.inputs(), call.outputs(), call.iter().operands());
    let (mut cursors, mut vectors) = ([MaybeUninit::uninit(); MAX_SLOTS], MaybeUninit::<[Vector; MAX_SLOTS]>::uninit());
    let vectors = vectors.as_mut_ptr().cast::<Vector>();
    let vector = |index: usize| vectors.wrapping_add(index).cast::<u8>();
    let mut extent = Extent { width: elements.len() & !(body.lanes - 1), rows: 1, run: 1, absent: 0 };
    for (index, slot) in inputs.iter().chain(outputs).enumerate() {
        let mut cursor = Cursor { start: vector(index), ..Cursor::UNUSED };
        // SAFETY: a scalar and a uniform operand each hold an element.
        let splat = |value: *const u8, dtype: DType| unsafe { pad(value, 1, dtype.size(), vector(index)) };
        match &slot.source {
            &Source::Operand(operand) => {
                let (data, operand) = (address(operand.into()), &operands[usize::from(operand)]);
                let dtype = operand.dtype();
                match operand.strides() {
                    _ if !body.takes_as_is(slot, dtype) => return false,
                    [1] => {
                        cursor.start = data.wrapping_add(elements.start * dtype.size());
                        cursor.column = dtype.size() as isize;
                    }
                    [0] if index < inputs.len() => splat(data, dtype),
                    _ => return false,
                }
                cursor.half = half(dtype);
            }
            Source::Scalar(bytes) => splat(bytes.as_ptr(), slot.dtype),
            Source::Absent => extent.absent |= 1 << index,
            _ => return false,
        }
        cursors[index].write(cursor);
    }
    // SAFETY: a cursor was written for each slot.
    let cursors = unsafe { cursors[..inputs.len() + outputs.len()].assume_init_mut() };
    let (whole, rest) = (extent.width, elements.len() - extent.width);
    if whole > 0 {
        // SAFETY: each cursor covers the whole vectors, in its operand or as one constant vector.
        unsafe { (body.run)(cursors.as_ptr(), &extent) };
    }
    if rest == 0 {
        return true;
    }

    let mut tails = [MaybeUninit::uninit(); MAX_SLOTS];
    for (index, cursor) in cursors.iter_mut().enumerate().filter(|(_, cursor)| cursor.column != 0) {
        let size = cursor.column as usize;
        let tail = *tails[index].write(std::mem::replace(&mut cursor.start, vector(index)).wrapping_add(whole * size));
        if index < inputs.len() {
            // SAFETY: the operand has `rest` more elements.
            unsafe { pad(tail, rest, size, cursor.start) };
        }
    }
    // SAFETY: each cursor is at one vector. Outputs step, so their tails were recorded, and take `rest` elements.
    unsafe {
        (body.run)(cursors.as_ptr(), &Extent { width: body.lanes, ..extent });
        for (cursor, tail) in cursors.iter().zip(&tails).skip(inputs.len()) {
            cursor.start.copy_to_nonoverlapping(tail.assume_init(), rest * cursor.column as usize);
        }
    }
    true
}

/// Fills a vector with `count` elements and then repeats the last, so that padding lanes behave as a real one does.
///
/// # Safety
/// `from` holds that many elements of `size` bytes, at least one, and `to` is a [`Vector`].
#[inline(always)]
unsafe fn pad(from: *const u8, count: usize, size: usize, to: *mut u8) {
    #[inline(always)]
    unsafe fn typed<T: Copy>(from: *const T, count: usize, to: *mut [T; MAX_LANES]) {
        // SAFETY: passed on to the caller.
        unsafe { to.write(std::array::from_fn(|lane| from.add(lane.min(count - 1)).read_unaligned())) }
    }
    // SAFETY: passed on to the caller. Lanes have one of these sizes.
    unsafe {
        match size {
            1 => typed::<u8>(from, count, to.cast()),
            2 => typed::<u16>(from.cast(), count, to.cast()),
            4 => typed::<u32>(from.cast(), count, to.cast()),
            8 => typed::<u64>(from.cast(), count, to.cast()),
            _ => typed::<[u64; 2]>(from.cast(), count, to.cast()),
        }
    }
}
