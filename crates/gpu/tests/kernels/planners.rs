//! Which kernels a call takes, and in how many launches and blocks.

use polyop_core::{DType, Device, ErrorKind, Result, Tensor, ops};
use polyop_gpu::ir::{Instruction, Location, Op, Space, Ty};
use polyop_gpu::{Flushing, Limits};

use crate::collector::{LEAST, MOST, collector, count, device};

/// The template and the blocks of each launch that `call` makes.
fn launches<R>(device: &Device, call: impl FnOnce() -> Result<R>) -> Vec<(String, u32)> {
    collector(device).launches.lock().unwrap().clear();
    call().unwrap();
    let launches = collector(device).launches.lock().unwrap();
    launches.iter().map(|(key, blocks)| (key.entry().splitn(4, '_').last().unwrap().into(), *blocks)).collect()
}

/// How many instructions of a kind are in the first kernel that `call` launches.
fn instructions<R>(device: &Device, call: impl FnOnce() -> Result<R>, kind: impl Fn(&Instruction) -> bool) -> usize {
    launches(device, call);
    let key = &collector(device).launches.lock().unwrap()[0].0;
    count(&collector(device).kernels.lock().unwrap()[key].function.body, &kind)
}

#[test]
fn the_layout_picks_the_template_and_the_limits_size_its_blocks() -> Result<()> {
    for (limits, linear, tiled, short) in [(MOST, 1024, 256, 256), (LEAST, 2048, 1024, 512)] {
        let device = device(limits);
        let x = Tensor::zeros([1024, 1024], DType::F32, &device)?;
        assert_eq!(launches(&device, || x.neg()), [("linear".into(), linear)]);
        assert_eq!(launches(&device, || x.add(x.transpose(0, 1)?)), [("tiled".into(), tiled)]);
        assert_eq!(launches(&device, || x.reshape_view([1 << 18, 4])?.sum(1)), [("short".into(), short)]);
        assert_eq!(launches(&device, || x.narrow(0, 0, 8)?.transpose(0, 1)?.contiguous())[0].0, "linear");
        let passes = launches(&device, || x.sum(..));
        assert_eq!((&*passes[0].0, &passes[1..]), ("fold", &[("merge".into(), 1)][..]));
    }
    Ok(())
}

#[test]
fn only_aligned_rows_take_wide_accesses() -> Result<()> {
    let device = device(MOST);
    let x = Tensor::zeros([64, 64], DType::F16, &device)?;
    let is_wide = |load: &Instruction| {
        matches!(load, Instruction::Load { from: Location::Bytes { space: Space::ReadOnly, bytes: 16, .. }, .. })
    };
    for (start, is_aligned) in [(0, true), (8, true), (4, false), (1, false)] {
        assert_eq!(instructions(&device, || x.narrow(1, start, 32)?.neg(), is_wide) > 0, is_aligned, "{start}");
    }
    Ok(())
}

#[test]
fn a_thousand_small_tensors_take_one_launch_and_an_odd_one_only_adds_its_own() -> Result<()> {
    let device = device(MOST);
    let mut list = (0..1000).map(|_| Tensor::zeros([32, 32], DType::F32, &device)).collect::<Result<Vec<_>>>()?;
    let other = list[0].zeros_like()?;
    let mut others = vec![other.view(); 1000];
    assert_eq!(launches(&device, || ops::foreach_add_(&mut list, &others)), [("linear_list".into(), 1000)]);
    others[500] = other.transpose(0, 1)?;
    assert_eq!(launches(&device, || ops::foreach_add_(&mut list, &others)).len(), 2);
    Ok(())
}

#[test]
fn a_list_that_outgrows_the_parameters_is_launched_in_parts() -> Result<()> {
    let device = device(LEAST);
    let x = Tensor::zeros([100], DType::F32, &device)?;
    let parts = launches(&device, || ops::foreach_neg(vec![&x; 1000]));
    assert!(parts.len() > 1 && parts.iter().map(|(_, blocks)| blocks).sum::<u32>() == 1000, "{parts:?}");
    Ok(())
}

#[test]
fn sizes_and_scalar_values_share_a_kernel() -> Result<()> {
    let device = device(MOST);
    for (len, exponent) in [(5, 2.0), (1000, 0.5), (77_777, -3.25)] {
        Tensor::zeros([len], DType::F32, &device)?.pow(exponent)?;
    }
    assert_eq!(collector(&device).kernels.lock().unwrap().keys().filter(|key| key.op() == "pow").count(), 1);
    Ok(())
}

#[test]
fn without_f64_a_call_is_refused_before_any_launch() -> Result<()> {
    let device = device(LEAST);
    let single = Tensor::zeros([2], DType::F32, &device)?;
    let refused = || {
        single
            .cast(DType::C128)
            .map(|_| panic!())
            .or_else(|error| if error.kind() == ErrorKind::Unsupported { Ok(()) } else { Err(error) })
    };
    assert_eq!(launches(&device, refused), []);
    Ok(())
}

#[test]
fn where_fma_flushes_a_polynomial_needs_few_tests_and_a_sum_none() -> Result<()> {
    let device = device(Limits { flushing: [Flushing { mul_add: true, ..Flushing::default() }; 2], ..MOST });
    let x = Tensor::zeros([1 << 20], DType::F32, &device)?;
    let is_fma = |is_native: bool| move |step: &Instruction| matches!(*step, Instruction::Apply { op: Op::MulAdd, result, is_normal, .. } if result.ty == Ty::F32 && is_normal == is_native);
    let is_test = |step: &Instruction| matches!(step, Instruction::Apply { op: Op::MulAdd, operands, .. } if operands[2] == (-1_i64).into());
    let [native, replaced] = [true, false].map(|is_native| instructions(&device, || x.exp(), is_fma(is_native)));
    let tests = instructions(&device, || x.exp(), is_test);
    assert!(0 < tests && 3 * tests <= native && 0 < replaced && 2 * replaced < native, "{tests}, {native}, {replaced}");
    assert_eq!(instructions(&device, || x.sum(..), is_test), 0);
    Ok(())
}

#[test]
fn rows_that_fit_a_tile_take_one_launch_and_a_long_one_takes_many_blocks() -> Result<()> {
    let device = device(MOST);
    let x = Tensor::zeros([512, 8192], DType::F32, &device)?;
    let kinds = |launches: Vec<(String, u32)>| Vec::from_iter(launches.into_iter().map(|(kind, _)| kind));
    assert_eq!(kinds(launches(&device, || x.narrow(1, 0, 8000)?.softmax(1))), ["rows"]);
    assert_eq!(kinds(launches(&device, || x.cumsum(1))), ["scan"]);
    assert_eq!(kinds(launches(&device, || x.softmax(..))), ["fold", "merge", "linear"]);
    let long = launches(&device, || x.reshape_view([1 << 22])?.cumsum(0));
    assert!(long[0].1 >= 1024 && long[2].1 == long[0].1, "{long:?}");
    assert_eq!(kinds(long), ["fold", "carry", "scan"]);
    Ok(())
}

#[test]
fn a_block_takes_the_tiles_of_a_scan_in_turn_if_the_rows_are_many_or_the_tiles_few() -> Result<()> {
    let device = device(MOST);
    let count = |shape: [usize; 2], dim| {
        Tensor::zeros(shape, DType::F32, &device).map(|x| launches(&device, || x.cumsum(dim)).len())
    };
    assert_eq!([count([512, 50_000], 1)?, count([5000, 8192], 0)?, count([1000, 32], 0)?], [1; 3]);
    assert_eq!([count([16, 50_000], 1)?, count([5000, 1024], 0)?], [3; 2]);
    Ok(())
}

#[test]
fn the_second_reading_of_a_row_frees_the_cache_but_a_weight_stays() -> Result<()> {
    let device = device(MOST);
    let x = Tensor::zeros([512, 1000], DType::F32, &device)?;
    let weight = Tensor::zeros([1000], DType::F32, &device)?;
    let is_spent = |step: &Instruction| {
        matches!(step, Instruction::Load { from: Location::Bytes { space: Space::Spent, .. }, .. })
    };
    let plain = instructions(&device, || x.rms_norm(None, [1000], 1e-5), is_spent);
    assert!(plain > 0 && instructions(&device, || x.cumsum(1), is_spent) > 0);
    assert_eq!(instructions(&device, || x.rms_norm(&weight, [1000], 1e-5), is_spent), plain);
    assert_eq!(instructions(&device, || x.sum(1), is_spent), 0);
    Ok(())
}

#[test]
fn threads_hold_short_and_even_rows_and_swap_the_results_that_would_fill_parts_of_sectors() -> Result<()> {
    let device = device(MOST);
    let is_shared = |step: &Instruction| matches!(step, Instruction::Store { to: Location::Cell { .. }, .. });
    for (shape, kind, uses_shared) in [
        ([999, 4, 1], "held", false),
        ([999, 10, 1], "held", true),
        ([9, 21, 1024], "held", false),
        ([9, 21, 1025], "held", true),
        ([999, 768, 1], "held", true),
        ([999, 1280, 1], "rows", true),
        ([999, 33, 1], "rows", true),
    ] {
        let x = Tensor::zeros(shape, DType::F32, &device)?;
        let got = (&*launches(&device, || x.softmax(1))[0].0, instructions(&device, || x.softmax(1), is_shared) > 0);
        assert_eq!(got, (kind, uses_shared), "{shape:?}");
    }
    let emulating = crate::collector::device(Limits { emulates: [false, true], ..MOST });
    let x = Tensor::zeros([9, 10], DType::F64, &emulating)?;
    assert_eq!(launches(&emulating, || x.softmax(1))[0].0, "rows");
    Ok(())
}
