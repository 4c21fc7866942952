//! Many threads calling at once.

use std::sync::Barrier;

use polyop::Result;
use polyop::prelude::*;

use crate::common::tensor;
use crate::counting::live_bytes;
use crate::on_each_device;

const THREADS: i64 = 16;
/// The op calls in [`round`].
const CALLS: i64 = 25;

/// Nothing else calls this op, so the threads race for its first use.
#[pointwise]
fn triple_and_add<T: Int>(a: T, b: T) -> T {
    a * 3 + b
}

/// A chain of calls in which the result depends on every one. The same on the host is its reference.
fn round(device: &Device, seed: i64) -> Result<()> {
    // Most calls are small, and a few are large enough to be shared among threads.
    let rows = if seed % 512 == 511 { 20_000 } else { 1 + seed as usize % 47 };
    let start: Vec<i64> = (0..3 * rows as i64).map(|index| (index * 7 + seed) % 101).collect();
    let mut x = tensor(&start, device).reshape([rows, 3])?;
    let mut expected = start;
    for _ in 0..3 {
        let mut pair = [triple_and_add(&x, x.flip([0])?)?, x.cast(DType::F32)?.square()?.sqrt()?.cast(DType::I64)?];
        ops::foreach_add_(&mut pair, 5)?;
        x = pair[0].add(pair[1].amax(keepdim(1))?)?;
        expected = (0..3 * rows)
            .map(|i| {
                let (mirrored, row) = (expected[(rows - 1 - i / 3) * 3 + i % 3], &expected[i / 3 * 3..][..3]);
                3 * expected[i] + mirrored + row.iter().max().unwrap() + 10
            })
            .collect();
    }
    x.remainder_(1000)?;
    expected.iter_mut().for_each(|value| *value %= 1000);
    assert_eq!(x.to_vec::<i64>()?, expected);
    Ok(())
}

fn run_rounds(device: &Device, rounds: std::ops::Range<i64>) {
    let start = Barrier::new(THREADS as usize);
    std::thread::scope(|scope| {
        let spawn = |thread| {
            let (start, rounds) = (&start, rounds.clone());
            scope.spawn(move || {
                start.wait();
                rounds.for_each(|number| round(device, number * THREADS + thread).unwrap());
            })
        };
        // Unlike the end of the scope, `join` waits until a thread has freed its buffers.
        (0..THREADS).map(spawn).collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    });
    device.synchronize().unwrap();
}

#[test]
fn a_million_calls_from_sixteen_threads_are_right_and_keep_memory_flat() {
    on_each_device(|device| {
        let held = || {
            device.release_cached_memory().unwrap();
            (device.memory_stats().in_use, live_bytes())
        };
        // These meet every kernel, so that what is compiled and kept does not count as growth.
        run_rounds(device, 0..64);
        // Each of the pool's threads keeps its buffers.
        rayon::broadcast(|_| round(device, 511).unwrap());
        let before = held();
        run_rounds(device, 64..64 + 1_000_000 / (THREADS * CALLS));
        let after = held();
        assert_eq!(after.0, before.0, "tensor memory on {device}");
        assert!(after.1 < before.1 + 100_000, "host memory grew from {} to {} bytes on {device}", before.1, after.1);
    });
}
