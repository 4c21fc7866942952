//! Ops over lists.

use polyop::prelude::*;
use polyop::{ErrorKind, Result};

use crate::common::{devices, private_devices, tensor};

fn values(list: &[Tensor]) -> Result<Vec<Vec<f64>>> {
    list.iter().map(|x| x.cast(DType::F64)?.to_vec()).collect()
}

#[test]
fn each_kind_of_list_operand_works() -> Result<()> {
    for device in devices() {
        let list = [tensor(&[1.0_f32, 2.0], &device), tensor(&[3], &device)];
        let scale = Tensor::full([], 2, DType::I32, &device)?;
        assert_eq!(values(&ops::foreach_mul(&list, &list)?)?, [vec![1.0, 4.0], vec![9.0]]);
        assert_eq!(values(&ops::foreach_sub(10, &list)?)?, [vec![9.0, 8.0], vec![7.0]]);
        assert_eq!(values(&ops::foreach_mul(&list, [0.5, -1.0])?)?, [vec![0.5, 1.0], vec![-3.0]]);
        assert_eq!(values(&ops::foreach_pow(&list, &scale)?)?, [vec![1.0, 4.0], vec![9.0]]);
        assert!(ops::foreach_neg(&list[..0])?.is_empty());
    }
    Ok(())
}

#[test]
fn results_equal_those_of_a_loop_whatever_the_members() -> Result<()> {
    for device in devices() {
        let mut generator = Generator::new(1);
        let shapes = [[1, 5], [300, 300], [0, 4], [33, 65], [1, 1], [2, 70_001]];
        let dtypes = [DType::F32, DType::BF16, DType::F64, DType::F32];
        let owners = (0..24)
            .map(|i| ops::randn(shapes[i % 6], dtypes[i / 6], &device, &mut generator))
            .collect::<Result<Vec<_>>>()?;
        let views = owners
            .iter()
            .enumerate()
            .map(|(i, x)| if i % 5 == 0 { x.flip([1]) } else { Ok(x.view()) })
            .collect::<Result<Vec<_>>>()?;
        let looped = views.iter().zip(&owners).map(|(a, b)| a.atan2(b)).collect::<Result<Vec<_>>>()?;
        assert_eq!(values(&ops::foreach_atan2(&views, &owners)?)?, values(&looped)?);
        let norms = views.iter().map(|x| x.norm(2, ..)).collect::<Result<Vec<_>>>()?;
        assert_eq!(values(&ops::foreach_norm(&views, 2)?)?, values(&norms)?);
    }
    Ok(())
}

#[test]
fn norms_equal_those_of_a_loop_whichever_member_comes_first() -> Result<()> {
    for device in devices() {
        let all = ops::randn([80_000], DType::F32, &device, &mut Generator::new(2))?;
        let lens = [1, 2, 70_001, 0, 15, 16, 17, 4099];
        let mut list = (0..).zip(lens).map(|(start, len)| all.narrow(0, start, len)).collect::<Result<Vec<_>>>()?;
        for _ in lens {
            list.rotate_left(1);
            for p in [0.0, 1.0, 2.0, 3.5] {
                let looped = list.iter().map(|x| x.norm(p, ..)).collect::<Result<Vec<_>>>()?;
                assert_eq!(values(&ops::foreach_norm(&list, p)?)?, values(&looped)?);
            }
        }
    }
    Ok(())
}

/// Adds 1 to tensors of these lengths, and checks every element.
fn increment(lens: impl Iterator<Item = usize> + Clone, device: &Device) -> Result<()> {
    let total = lens.clone().sum::<usize>();
    let flat = Tensor::arange(0, total, 1, DType::I32, device)?;
    let starts = lens.clone().scan(0, |start, len| Some(std::mem::replace(start, *start + len)));
    let list = starts.zip(lens).map(|(start, len)| flat.narrow(0, start, len)).collect::<Result<Vec<_>>>()?;
    assert_eq!(ops::cat(&ops::foreach_add(&list, 1)?, 0)?.to_vec::<i32>()?, Vec::from_iter(1..=total as i32));
    Ok(())
}

#[test]
fn members_whose_operands_are_one_tensor_may_stand_among_others() -> Result<()> {
    for device in devices() {
        let [x, y] = [[2.0_f32, 3.0], [5.0, 7.0]].map(|values| tensor(&values, &device));
        let products = ops::foreach_mul([&x, &x, &y, &y, &x], [&x, &y, &y, &x, &x])?;
        assert_eq!(values(&products)?, [[4.0, 9.0], [10.0, 21.0], [25.0, 49.0], [10.0, 21.0], [4.0, 9.0]]);
    }
    Ok(())
}

#[test]
fn some_members_may_lack_an_optional_operand() -> Result<()> {
    for device in devices() {
        let [x, bound] = [[1.0_f32, 5.0], [2.0, 3.0]].map(|values| tensor(&values, &device));
        let (none, some) = (polyop::Operand::NONE, polyop::Operand::optional(Some(&bound)));
        let clamped = ops::foreach_clamp([&x; 4], [none, some, none, some], [some, none, some, some])?;
        assert_eq!(values(&clamped)?, [[1.0, 3.0], [2.0, 5.0], [1.0, 3.0], [2.0, 3.0]]);
    }
    Ok(())
}

#[test]
fn an_empty_tensor_may_stand_anywhere_in_a_list_of_several_launches() -> Result<()> {
    // A launch holds fewer than 1200 of these.
    const LEN: usize = 2400;
    devices().iter().try_for_each(|device| {
        (0..LEN).try_for_each(|empty| increment((0..LEN).map(|i| 4 * usize::from(i != empty)), device))
    })
}

#[test]
fn a_list_may_have_ten_thousand_tensors() -> Result<()> {
    devices()
        .iter()
        .try_for_each(|device| increment((0..10_000).map(|i| i % 67 + 5000 * usize::from(i % 1000 == 0)), device))
}

#[test]
fn a_bad_member_is_named_before_anything_is_written() -> Result<()> {
    for device in devices() {
        let mut list = vec![tensor(&[1.0_f32], &device), tensor(&[2.0_f32], &device), tensor(&[3], &device)];
        let error = ops::foreach_mul_(&mut list, 0.5).unwrap_err();
        assert_eq!((error.kind(), error.op(), error.index()), (ErrorKind::DType, Some("foreach_mul"), Some(2)));
        assert_eq!(ops::foreach_mul_(&mut list, [1, 2]).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(values(&list)?, [[1.0], [2.0], [3.0]]);
    }
    Ok(())
}

#[test]
fn one_list_may_span_devices() -> Result<()> {
    let list: Vec<_> = devices().iter().cycle().take(5).map(|device| tensor(&[2.0_f32], device)).collect();
    assert_eq!(values(&ops::foreach_square(&list)?)?, [[4.0]; 5]);
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn a_thousand_small_tensors_take_at_most_two_launches() -> Result<()> {
    for gpu in private_devices().iter().filter(|device| device.backend().name() == "cuda") {
        let ones = || (0..1000).map(|_| Tensor::ones([1024], DType::F32, gpu)).collect::<Result<Vec<_>>>();
        let (mut a, b, before) = (ones()?, ones()?, polyop::cuda::kernel_stats(gpu)?.launched);
        ops::foreach_add_(&mut a, &b)?;
        assert!(polyop::cuda::kernel_stats(gpu)?.launched - before <= 2);
        assert_eq!(ops::cat(&a, 0)?.to_vec::<f32>()?, vec![2.0; 1_024_000]);
    }
    Ok(())
}

#[test]
fn an_option_may_be_a_list_of_tensors_in_a_call_by_name() -> Result<()> {
    for (device, dtype) in
        devices().iter().flat_map(|device| [DType::F32, DType::BF16, DType::I16].map(|dtype| (device, dtype)))
    {
        for (len, alpha_len) in [(5, 5), (700, 700), (700, 1), (20_001, 20_001)] {
            let numbers = |len: i32| Vec::from_iter((0..len).map(|index| index % 7 + 2));
            let [x, alpha] = [len, alpha_len].map(|len| tensor(&numbers(len), device).cast(dtype).unwrap());
            let [first, second, alphas] = [&x, &x, &alpha].map(|tensor| vec![tensor.view()].into());
            let sums = polyop::table::call("foreach_add", vec![first, second], vec![("alpha", alphas)])?;
            let want =
                numbers(len).into_iter().zip(numbers(alpha_len).into_iter().cycle()).map(|(x, alpha)| x + alpha * x);
            assert!(sums[0].cast(DType::I32)?.to_vec::<i32>()?.into_iter().eq(want), "{len} of {dtype} on {device}");
        }
    }
    Ok(())
}

#[test]
fn an_option_that_a_list_leaves_out_has_its_default() -> Result<()> {
    for device in devices() {
        let x = tensor(&[1.0_f32, 2.0], &device);
        let [first, second] = [(); 2].map(|()| vec![x.view(); 3].into());
        let alphas = vec![polyop::table::Argument::None, 3.into(), polyop::table::Argument::None].into();
        let sums = polyop::table::call("foreach_add", vec![first, second], vec![("alpha", alphas)])?;
        assert_eq!(values(&sums)?, [[2.0, 4.0], [4.0, 8.0], [2.0, 4.0]], "on {device}");
    }
    Ok(())
}
