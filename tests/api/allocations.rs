//! Small calls into existing tensors allocate nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use polyop::Result;
use polyop::prelude::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn add_in_place_and_add_out_do_not_allocate() -> Result<()> {
    for len in [16, 37] {
        let a = Tensor::ones([len], DType::F32, &Device::cpu())?;
        let mut out = a.zeros_like()?;
        let mut calls = || ops::add_out(&a, &a, &mut out).and_then(|()| out.add_(&a));
        calls()?;
        let before = ALLOCATIONS.get();
        calls()?;
        assert_eq!(ALLOCATIONS.get(), before);
        assert_eq!(out.to_vec::<f32>()?, vec![3.0; len]);
    }
    Ok(())
}
