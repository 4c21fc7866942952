//! Sorts, scatters and selections at sizes and in ways that the conformance suite does not reach.

use polyop::ops::Reduce;
use polyop::prelude::*;
use polyop::{ErrorKind, MAX_RANK, Result};

use crate::common::{devices, private_devices, tensor};

#[test]
fn long_rows_are_sorted_and_selected_as_a_stable_sort_does() -> Result<()> {
    const LEN: usize = 150_001;
    // Random keys with many equals, a rising row, and one whose period could fool a sample.
    let rows: [fn(usize) -> i32; 3] =
        [|i| (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as i32 - 2000, |i| i as i32, |i| (i % 64 == 0).into()];
    for (device, row) in devices().iter().flat_map(|device| rows.map(|row| (device, row))) {
        let mut order: Vec<i64> = (0..LEN as i64).collect();
        order.sort_by_key(|&index| row(index as usize));
        let x = tensor(&Vec::from_iter((0..LEN).map(row)), device).cast(DType::F32)?;
        assert!(x.argsort(0, false)?.to_vec::<i64>()? == order);
        for k in [1, 100, 20_000] {
            let (values, indices) = x.topk(k, 0, false)?;
            assert!(indices.to_vec::<i64>()? == order[..k]);
            assert!(values.to_vec::<f32>()?.into_iter().eq(order[..k].iter().map(|&index| row(index as usize) as f32)));
        }
        assert_eq!(x.median(0)?.1.item::<i64>()?, order[LEN / 2]);
    }
    Ok(())
}

#[test]
fn a_sort_keeps_the_memory_order_of_its_input() -> Result<()> {
    let x = Tensor::arange(6, 0, -1, DType::I32, &Device::cpu())?.reshape([2, 3])?;
    let (values, indices) = x.sort(0, false)?;
    assert_eq!((values.strides(), indices.strides()), (x.strides(), x.strides()));
    assert_eq!(values.to_vec::<i32>()?, [3, 2, 1, 6, 5, 4]);
    Ok(())
}

#[test]
fn a_million_updates_to_one_place_are_rounded_once() -> Result<()> {
    const LEN: usize = 1 << 20;
    for (device, dtype) in devices().iter().flat_map(|device| [DType::F32, DType::F64].map(|dtype| (device, dtype))) {
        let (index, term) = (Tensor::ones([LEN], DType::U8, device)?, Tensor::full([], 0.1, dtype, device)?);
        let sums = Tensor::zeros([2], dtype, device)?.index_add(0, &index, &term.expand([LEN])?)?;
        let exact = term.cast(DType::F64)?.item::<f64>()? * LEN as f64;
        assert_eq!(sums.cast(DType::F64)?.to_vec::<f64>()?, [0.0, exact]);
    }
    Ok(())
}

/// The order of `docs/reproducibility.md`, for `f32`.
fn total(updates: &[f32]) -> f64 {
    let mut states: Vec<f64> = updates.iter().map(|&x| x.into()).collect();
    while states.len() > 1 {
        states = states.chunks(64).map(|run| run.iter().sum()).collect();
    }
    states[0]
}

#[test]
fn a_place_gives_the_documented_bits_whatever_goes_elsewhere() -> Result<()> {
    // Large terms that cancel make the order show in the result.
    let term = |i: usize| [3e30, 1.0 / (i + 1) as f32, -3e30, 7e13 + 1e7 * i as f32, -7e13][i % 5];
    for (device, len) in devices().iter().flat_map(|device| [5, 65, 4095, 4100, 9000].map(|len| (device, len))) {
        let own: Vec<_> = (0..len).map(term).collect();
        let mixed: Vec<_> =
            (0..len).flat_map(|i| [(2, own[i]), (i % 2, 1.0)].into_iter().take(1 + usize::from(i % 3 > 0))).collect();
        let (index, source): (Vec<_>, Vec<_>) = mixed.into_iter().map(|(place, x)| (place as i32, x)).unzip();
        for places in [3, 100_000] {
            let sums = Tensor::zeros([places], DType::F32, device)?.scatter_add(
                0,
                &tensor(&index, device),
                tensor(&source, device),
            )?;
            assert_eq!(sums.select(0, 2)?.item::<f32>()?, total(&own) as f32, "{len} updates on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_long_line_of_updates_keeps_its_order_on_many_threads() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(6).build().unwrap();
    let term = |i: usize| [3e30, 1.0 / (i + 1) as f32, -3e30, 7e13 + 1e7 * i as f32, -7e13][i % 5];
    let source: Vec<_> = (0..70_001).map(term).collect();
    for (device, places) in devices().iter().flat_map(|device| [2, 1000, 4097, 100_000].map(|len| (device, len))) {
        let mut index: Vec<_> =
            (0..source.len()).map(|i| ((i * i % 1_000_003 % places) * (i % 7).min(1)) as i64).collect();
        let mut updates = vec![Vec::new(); places];
        index.iter().zip(&source).for_each(|(&place, &x)| updates[place as usize].push(x));
        let (x, values) = (Tensor::zeros([places], DType::F32, device)?, tensor(&source, device));
        let sums = pool.install(|| x.index_add(0, &tensor(&index, device), &values))?.to_vec::<f32>()?;
        let want = updates.iter().map(|own| if own.is_empty() { 0.0 } else { total(own) as f32 });
        assert!(sums.into_iter().eq(want), "sums in {places} places on {device}");
        let (x, values) = (x.cast(DType::BF16)?, values.cast(DType::BF16)?);
        let last = pool.install(|| x.index_copy(0, &tensor(&index, device), &values))?.to_vec::<polyop::bf16>()?;
        let want = updates.iter().map(|own| polyop::bf16::from_f32(own.last().copied().unwrap_or(0.0)));
        assert!(last.into_iter().eq(want), "copies in {places} places on {device}");
        if device.is_cpu() {
            (index[9], index[40_000], index[70_000]) = (places as i64, 1 << 32, -5);
            let error = pool.install(|| x.index_add(0, &tensor(&index, device), &values)).unwrap_err();
            assert!(error.to_string().contains("index -5 is out of range"), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_long_line_with_few_places_gives_the_bits_of_one_thread() -> Result<()> {
    let pools = [1, 2, 7].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let source = Vec::from_iter((0..300_001_u64).map(|i| 1.0 + ((i * i % 1001) as f32 - 500.0) / 3e5));
    // Place 0 has many updates, place 1 a few in the second half, place 2 only an infinity, and place 3 none.
    let place = |i: usize| match i {
        200_000 => 2,
        _ if i > 160_000 && i.is_multiple_of(5000) => 1,
        _ => (4 + i * i % 1_000_003 % 36) as i32 * (i % 3).min(1) as i32,
    };
    let (cpu, mut index) = (Device::cpu(), Vec::from_iter((0..source.len()).map(place)));
    let mut values = tensor(&source, &cpu);
    values.view_mut()?.select(0, 200_000)?.fill_(f32::NEG_INFINITY)?;
    let x = Tensor::full([40], 0.5, DType::F32, &cpu)?;
    for (reduce, includes_self) in
        [Reduce::Prod, Reduce::Mean, Reduce::Amax].into_iter().flat_map(|r| [(r, true), (r, false)])
    {
        let run = || x.scatter_reduce(0, &tensor(&index, &cpu), &values, reduce, includes_self)?.to_vec::<f32>();
        let [alone, two, seven] = pools.each_ref().map(|pool| pool.install(run).unwrap());
        assert!(alone == two && alone == seven, "{reduce:?}");
        let kept = if reduce == Reduce::Amax && includes_self { 0.5 } else { f32::NEG_INFINITY };
        assert_eq!(alone[2..4], [kept, 0.5], "{reduce:?}");
    }
    (index[9], index[290_000]) = (41, 40);
    let error = pools[2].install(|| x.index_add(0, &tensor(&index, &cpu), &values)).unwrap_err();
    assert!(error.to_string().contains("index 40 is out of range"), "{error}");
    Ok(())
}

#[test]
fn a_bad_index_is_named_and_nothing_beside_the_destination_is_written() -> Result<()> {
    for (device, len) in private_devices().iter().flat_map(|device| [9, 9000].map(|len| (device, len))) {
        let mut indices = vec![1_i64; len];
        (indices[0], indices[len - 1], indices[4]) = (3, -1, 1 << 32);
        let (index, mut all) = (tensor(&indices, device), Tensor::zeros([5], DType::I32, device)?);
        let outcome = all.view_mut()?.narrow(0, 1, 3)?.scatter_reduce_(0, &index, 7, Reduce::Amax, true);
        let error = outcome.and_then(|()| device.synchronize()).unwrap_err();
        assert_eq!((error.kind(), error.op()), (ErrorKind::Fault(Fault::IndexOutOfRange), Some("scatter_reduce")));
        assert!(
            device.is_emulated() || error.to_string().ends_with("index -1 is out of range for a dim of length 3"),
            "{error}"
        );
        assert_eq!(all.slice(0, .., 4)?.to_vec::<i32>()?, [0, 0]);
    }
    Ok(())
}

#[test]
fn an_index_of_any_rank_selects_and_the_greatest_rank_works() -> Result<()> {
    for device in devices() {
        let table = Tensor::arange(0, 6, 1, DType::I32, &device)?.reshape([3, 2])?;
        let tokens = tensor(&[2_u16, 0, 1, 1], &device).reshape([2, 2])?;
        let embedded = table.index_select(0, &tokens.transpose(0, 1)?)?;
        assert_eq!((embedded.shape(), embedded.to_vec::<i32>()?), (&[2, 2, 2][..], vec![4, 5, 2, 3, 0, 1, 2, 3]));

        let deep = |x: &Tensor| x.reshape([&[1; MAX_RANK - 2], x.shape()].concat());
        let (x, index) = (deep(&table)?, deep(&tokens)?);
        assert_eq!(x.gather(-2, &index)?.to_vec::<i32>()?, [4, 1, 2, 3]);
        assert_eq!(x.index_select(-2, &tokens.select(0, 0)?)?.to_vec::<i32>()?, [4, 5, 0, 1]);
        assert_eq!(x.scatter(-2, &index, 9)?.to_vec::<i32>()?, [0, 9, 9, 9, 9, 5]);
        assert_eq!(x.sort(-2, true)?.0.to_vec::<i32>()?, [4, 5, 2, 3, 0, 1]);
        assert_eq!(x.index_select(-2, &tokens).unwrap_err().kind(), ErrorKind::Shape);
    }
    Ok(())
}

#[test]
fn what_cannot_fit_is_refused() -> Result<()> {
    let cpu = Device::cpu();
    for huge in [1 << 63, 1 << 50] {
        assert_eq!(tensor(&[0_u64, huge], &cpu).bincount(None, 0).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    let one = Tensor::ones([1], DType::U8, &cpu)?;
    assert!(one.expand([1 << 31])?.sort(0, false).unwrap_err().to_string().contains("at most 2147483647"));
    assert_eq!(one.expand([1 << 30, 1 << 30])?.topk(1, 0, true).unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn alpha_scales_the_source_before_the_one_rounding() -> Result<()> {
    for device in devices() {
        let (x, index) = (Tensor::full([1], 256, DType::BF16, &device)?, tensor(&[0, 0, 0], &device));
        let sum = ops::index_add::with().alpha(0.5).call(&x, 0, &index, &Tensor::ones([3], DType::BF16, &device)?)?;
        assert_eq!(sum.cast(DType::F32)?.item::<f32>()?, 258.0);
    }
    Ok(())
}

#[test]
fn one_value_is_placed_exactly_among_integers() -> Result<()> {
    for device in devices() {
        let (bytes, large) = (tensor(&[0_u8, 100, 255], &device), tensor(&[1 << 24, (1 << 24) + 1], &device));
        for (value, place) in [(300, 3), (-1, 0), (255, 3), (0, 1)] {
            let alone = Tensor::full([], value, DType::I64, &device)?;
            for found in [bytes.searchsorted(value, true)?, bytes.searchsorted(&alone, true)?] {
                assert_eq!((found.rank(), found.item::<i64>()?), (0, place), "{value}");
            }
        }
        for (value, right, place) in
            [(16_777_216.0, true, 1), (16_777_216.5, false, 1), (f64::NAN, false, 2), (-1e99, true, 0)]
        {
            assert_eq!(large.searchsorted(value, right)?.item::<i64>()?, place, "{value}");
        }
    }
    Ok(())
}

#[test]
fn slices_get_their_own_updates_in_any_layout_and_at_any_size() -> Result<()> {
    let sizes = [[2, 2, 3000], [49, 300, 70], [700, 700, 300], [9000, 40, 33], [300_000, 300_000, 1]];
    for (device, [places, updates, width]) in devices().iter().flat_map(|device| sizes.map(|size| (device, size))) {
        let index: Vec<_> = (0..updates).map(|update| (update * update % 1_000_003 % places) as i32).collect();
        let values = |rows: usize| Vec::from_iter((0..rows * width).map(|at| (at * 37 % 101) as f32));
        let (mut want, source) = (values(places), values(updates));
        for (&place, row) in index.iter().zip(source.chunks(width)) {
            want[place as usize * width..].iter_mut().zip(row).for_each(|(sum, term)| *sum += term);
        }
        for (dtype, dim) in [(DType::F32, 0), (DType::F32, 1), (DType::F64, 0), (DType::I32, 1)] {
            let [x, source] = [places, updates].map(|rows| {
                let matrix = tensor(&values(rows), device).cast(dtype)?.reshape([rows, width])?;
                matrix.transpose(0, dim)?.contiguous()
            });
            let got = x?.index_add(dim, &tensor(&index, device), &source?)?.cast(DType::F32)?;
            assert!(
                got.transpose(0, dim)?.to_vec::<f32>()? == want,
                "{places} places of {dtype} in dim {dim} on {device}"
            );
        }
    }
    Ok(())
}
