//! Tensors past 32-bit indices. They need 10 GB of memory, so they are opt-in: `-- --ignored --test-threads 1`.

use polyop::prelude::*;
use polyop::{Result, bf16};

use crate::common::devices;

const PAST: usize = (1 << 32) + 77;

#[test]
#[ignore = "large"]
fn a_list_member_may_have_more_than_2_to_the_32_elements() -> Result<()> {
    for device in devices() {
        let mut list =
            [5, PAST, 9].into_iter().map(|len| Tensor::ones([len], DType::U8, &device)).collect::<Result<Vec<_>>>()?;
        ops::foreach_add_(&mut list, [1, 2, 3])?;
        for (x, value) in list.iter().zip([2, 3, 4]) {
            assert_eq!((x.amin(..)?.item::<u8>()?, x.amax(..)?.item::<u8>()?), (value, value));
        }
    }
    Ok(())
}

#[test]
#[ignore = "large"]
fn argmax_finds_an_index_past_2_to_the_32() -> Result<()> {
    for device in devices() {
        let mut x = Tensor::zeros([PAST], DType::I8, &device)?;
        x.view_mut()?.slice(0, -9.., 4)?.fill_(1)?;
        assert_eq!(x.argmax(..)?.item::<i64>()?, PAST as i64 - 9);
        assert_eq!(x.sum(..)?.item::<i64>()?, 3);
    }
    Ok(())
}

#[test]
#[ignore = "large"]
fn rand_is_one_stream_to_either_side_of_2_to_the_31_elements() -> Result<()> {
    const START: usize = (1 << 31) - 1024;
    let state = [&Generator::new(1).to_bytes()[..24], &(START as u64 / 4).to_le_bytes()].concat();
    let expected =
        ops::rand([2048], DType::BF16, &Device::cpu(), &mut Generator::from_bytes(&state)?)?.to_vec::<bf16>()?;
    for device in devices() {
        for extra in [1023, 1024, 2048] {
            let x = ops::rand([START + extra], DType::BF16, &device, &mut Generator::new(1))?;
            assert_eq!(x.narrow(0, START, extra)?.to_vec::<bf16>()?, expected[..extra]);
        }
    }
    Ok(())
}
