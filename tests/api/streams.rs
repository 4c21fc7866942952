//! Users store seeds and saved generators, so the streams that they give never change.
//!
//! Each digest is that of the op's first release. If one differs, the code is wrong, and not the digest.

use polyop::ops::{rand, randn};
use polyop::prelude::*;
use polyop::{Result, bf16, f16};

use crate::common::devices;

type Draw = fn([usize; 1], DType, &Device, &mut Generator) -> Result<Tensor>;

/// Successive draws: part of a group of 512 elements, a whole one, and enough to share among threads.
const LENGTHS: [usize; 3] = [5, 512, 300_001];

/// A generator in the saved format. Its position is close to 2^63, so the longest draw wraps around.
const SAVED: [u8; 32] = *b"polyop\x00\x01\
    \xef\xcd\xab\x89\x67\x45\x23\x01\
    \x15\x7c\x4a\x7f\xb9\x79\x37\x9e\
    \x00\xf0\xff\xff\xff\xff\xff\x7f";

fn bytes(x: &Tensor) -> Result<Vec<u8>> {
    Ok(match x.dtype() {
        DType::F16 => x.to_vec()?.into_iter().flat_map(f16::to_le_bytes).collect(),
        DType::BF16 => x.to_vec()?.into_iter().flat_map(bf16::to_le_bytes).collect(),
        DType::I64 => x.to_vec()?.into_iter().flat_map(i64::to_le_bytes).collect(),
        DType::F32 => x.to_vec()?.into_iter().flat_map(f32::to_le_bytes).collect(),
        _ => x.to_vec()?.into_iter().flat_map(f64::to_le_bytes).collect(),
    })
}

/// The 64-bit FNV-1a hash of the values drawn, and of the generator's state after them.
fn digest(draw: Draw, dtype: DType, device: &Device, mut generator: Generator) -> Result<u64> {
    let mut all = Vec::new();
    for len in LENGTHS {
        all.extend(bytes(&draw([len], dtype, device, &mut generator)?)?);
    }
    all.extend(generator.to_bytes());
    Ok(all.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

/// Each row has a dtype, and the digests of its `rand` and its `randn`.
fn assert_digests(generator: &Generator, pinned: [(DType, u64, u64); 4]) -> Result<()> {
    for device in devices() {
        for (dtype, uniform, normal) in pinned {
            for (name, draw, expected) in [("rand", rand as Draw, uniform), ("randn", randn, normal)] {
                let found = digest(draw, dtype, &device, generator.clone())?;
                assert!(found == expected, "{name} of {dtype} on {device} has the digest {found:#018x}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_seed_gives_the_released_streams() -> Result<()> {
    let pinned = [
        (DType::F16, 0xd84e_e27d_5d1c_4b9f, 0x255c_fdd6_2517_04ff),
        (DType::BF16, 0xfd15_edeb_46af_ae5e, 0x3471_1c43_b323_d87d),
        (DType::F32, 0xfafb_30a5_d1ea_974c, 0xd8af_761d_f119_d197),
        (DType::F64, 0xcffa_d993_d6bb_8205, 0x1ad7_35f1_c4a5_f80d),
    ];
    assert_digests(&Generator::new(0xfeed_face_cafe_beef), pinned)
}

#[test]
fn saved_bytes_give_the_released_streams() -> Result<()> {
    let pinned = [
        (DType::F16, 0x0146_9e17_762e_2981, 0x9213_c306_16c7_71fb),
        (DType::BF16, 0xcd79_14b3_ddd0_4ebe, 0x60c6_578b_9aa3_8332),
        (DType::F32, 0x66c1_afc4_14d1_f55b, 0xfbe4_a59c_e424_639d),
        (DType::F64, 0xb779_182d_3d54_b5f2, 0xdc7f_c0d8_5146_44b2),
    ];
    assert_digests(&Generator::from_bytes(&SAVED)?, pinned)
}

#[test]
fn the_discrete_distributions_give_their_released_streams() -> Result<()> {
    fn weights(len: usize, device: &Device) -> Result<Tensor> {
        Tensor::arange(0, len, 1, DType::F32, device)?.div(len)
    }
    let pinned: [(Draw, [u64; 2]); 5] = [
        (
            |shape, dtype, device, generator| ops::randint(-5, 3_000_000_000_i64, shape, dtype, device, generator),
            [0x2f52_2a1e_0173_ba55, 0xdc08_fed4_77b7_61ea],
        ),
        (
            |[len], _, device, generator| ops::randperm(len, device, generator),
            [0xffb7_6f1b_04de_898f, 0xea1a_880e_3624_1021],
        ),
        (
            |[len], _, device, generator| weights(len, device)?.bernoulli(generator),
            [0x72f6_812a_39a5_2a9e, 0xb50c_6aa7_a268_4a31],
        ),
        (
            |[len], _, device, generator| weights(len, device)?.multinomial(len, true, generator),
            [0xa528_5551_0673_058a, 0xd236_daf4_260c_c380],
        ),
        (
            |[len], _, device, generator| weights(len, device)?.multinomial(len / 5, false, generator),
            [0xcfbd_afd7_fc43_c742, 0x6d34_f27a_d3b4_6f93],
        ),
    ];
    for device in devices() {
        let mut found = Vec::new();
        for (draw, _) in pinned {
            let [new, saved] = [Generator::new(7), Generator::from_bytes(&SAVED)?];
            found.push([digest(draw, DType::I64, &device, new)?, digest(draw, DType::I64, &device, saved)?]);
        }
        assert!(found == pinned.map(|(_, digests)| digests), "{device} gives {found:#018x?}");
    }
    Ok(())
}
