//! A kernel's working memory: each thread's small buffers, which are kept between calls, and large temporaries.

use std::cell::Cell;
use std::marker::PhantomData;

use polyop_core::__private::Cached;
use polyop_core::{DType, Error, ErrorKind, Result, Tensor};

use super::{Content, Grid, Rect};

#[derive(Clone)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "reached through pointers")] Cell<[u8; 64]>);

thread_local! {
    /// For the thread's own buffers, and for those that it shares with its helpers.
    static KEPT: [Cell<Vec<Line>>; 2] = const { [const { Cell::new(Vec::new()) }; 2] };
}

/// Memory that is aligned to a cache line, and goes back to its thread when dropped.
pub(crate) struct Scratch(Vec<Line>, usize);

impl Scratch {
    /// At least that many bytes, which hold whatever they held last.
    pub fn new(bytes: usize) -> Self {
        Self::take(bytes, 0)
    }

    /// The same, for memory that lives while the thread uses other scratch memory.
    pub fn shared(bytes: usize) -> Self {
        Self::take(bytes, 1)
    }

    fn take(bytes: usize, place: usize) -> Self {
        let (lines, count) =
            (KEPT.try_with(|kept| kept[place].take()).unwrap_or_default(), bytes.div_ceil(size_of::<Line>()));
        Self(if lines.len() < count { vec![Line([0; _].into()); count] } else { lines }, place)
    }

    /// All of it, as one row of bytes.
    #[inline]
    pub fn bytes(&self) -> Rect<'_> {
        let bytes = size_of_val(&self.0[..]);
        let grid = Grid::dense(self.0.as_ptr().cast_mut().cast(), DType::U8, bytes);
        Rect { grid, size: (bytes, 1), content: Content::Writable, memory: PhantomData }
    }

    /// Rows of these many bytes, each of which starts a cache line.
    #[inline]
    pub fn split<const N: usize>(&self, sizes: [usize; N]) -> [Rect<'_>; N] {
        let mut next = 0;
        sizes.map(|bytes| {
            let start = next;
            next += bytes.next_multiple_of(size_of::<Line>());
            self.bytes().part((start, 0), (bytes, 1))
        })
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        // While the thread is ending, the memory is simply freed.
        let _ = KEPT.try_with(|kept| kept[self.1].set(std::mem::take(&mut self.0)));
    }
}

/// Memory of a call's own, from the device's cache. Each element must be written before it is read.
pub(crate) struct Temporary(Tensor);

impl Temporary {
    /// Room for `len` elements of `T`, which has the size of some dtype.
    pub fn new<T>(len: usize) -> Result<Self> {
        let dtype = *DType::ALL.iter().find(|dtype| dtype.size() == size_of::<T>()).expect("some dtype has the size");
        Self::of(len, dtype)
    }

    pub fn of(len: usize, dtype: DType) -> Result<Self> {
        super::unwritten(len, dtype).map(Self)
    }

    /// All of it, as one row. Threads must write different elements of it.
    pub fn rect(&self) -> Rect<'_> {
        let grid = Grid::dense(self.0.as_ptr().cast_mut(), self.0.dtype(), self.0.numel());
        Rect { grid, size: (self.0.numel(), 1), content: Content::Writable, memory: PhantomData }
    }
}

/// A vector in memory from the device's cache.
pub(crate) type List<T> = allocator_api2::vec::Vec<T, Cached>;

/// An empty list with room for `len` items.
#[inline(never)]
pub(crate) fn reserve<T>(len: usize) -> Result<List<T>> {
    const { assert!(align_of::<T>() <= 16) };
    let mut items = List::new_in(Cached);
    items.try_reserve_exact(len).map(|()| items).map_err(|_| no_room::<T>(len))
}

/// Makes room for more items in a vector, or says that there is none.
pub(crate) fn grow<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    items.try_reserve(more).map_err(|_| no_room::<T>(more))
}

#[cold]
fn no_room<T>(len: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the cpu has no room for {} bytes", len.saturating_mul(size_of::<T>())))
}
