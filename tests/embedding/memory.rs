//! Memory statistics, the cap on cached memory, and releasing it.

use polyop::prelude::*;

use crate::turns::on_each_device;

/// A power of two, so that it is not rounded up.
const BLOCK: usize = 4 << 20;

fn blocks(count: usize, device: &Device) -> polyop::Result<Vec<Tensor>> {
    (0..count).map(|_| Tensor::zeros([BLOCK], DType::U8, device)).collect()
}

#[test]
fn freed_memory_is_counted_reused_and_released() {
    on_each_device(|device| {
        device.release_cached_memory()?;
        let before = device.memory_stats().in_use;
        let counts = || (device.memory_stats().in_use - before, device.memory_stats().cached);

        let held = blocks(3, device)?;
        assert_eq!(counts(), (3 * BLOCK, 0));
        let addresses: Vec<_> = held.iter().map(Tensor::as_ptr).collect();
        drop(held);
        assert_eq!(counts(), (0, 3 * BLOCK));
        assert!(device.memory_stats().peak >= before + 3 * BLOCK);

        let again = blocks(1, device)?;
        assert!(addresses.contains(&again[0].as_ptr()));
        assert_eq!(counts(), (BLOCK, 2 * BLOCK));

        device.release_cached_memory()?;
        assert_eq!(counts(), (BLOCK, 0));
        assert_eq!(again[0].add(1)?.sum(..)?.item::<i64>()?, BLOCK as i64);
        Ok(())
    });
}

#[test]
fn the_cache_stays_under_its_cap() {
    on_each_device(|device| {
        device.release_cached_memory()?;
        let default = device.memory_stats().cache_limit;
        drop(blocks(4, device)?);

        device.set_cache_limit(5 * BLOCK / 2)?;
        let lowered = device.memory_stats();
        drop(blocks(4, device)?);
        let used = device.memory_stats();
        device.set_cache_limit(0)?;
        drop(blocks(1, device)?);
        let off = device.memory_stats();
        device.set_cache_limit(default)?;

        assert_eq!((lowered.cached, lowered.cache_limit), (2 * BLOCK, 5 * BLOCK / 2));
        assert_eq!((used.cached, off.cached), (2 * BLOCK, 0));
        Ok(())
    });
}
