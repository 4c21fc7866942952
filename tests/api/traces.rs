//! What is learnt from following a formula: its cost, its size, and whether it is valid.

use std::cell::Cell;

use polyop::kernel::register_kernel;
use polyop::prelude::*;
use polyop::{Error, ErrorKind, Result};

use crate::common::{devices, tensor};

#[pointwise]
fn leaks_from_a_branch<T: Float>(x: T, y: Option<T>) -> T {
    let leaked = Cell::new(x);
    let kept = x.gt(0).when(x, || {
        leaked.set(x * 2.0);
        x
    });
    if y.is_some() { kept } else { leaked.get() }
}

#[pointwise]
fn leaks_between_turns<T: Float>(x: T) -> T {
    let leaked = Cell::new(T::from(1));
    repeat(x, |x| x.lt(9), |x| x + leaked.replace(x))
}

#[reduction]
mod leaks_in_finish {
    fn map<T: Float>(x: T) -> T {
        x
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        leaks_from_a_branch::formula(total, None)
    }
}

#[test]
fn a_value_that_leaves_its_block_through_a_cell_is_an_error() -> Result<()> {
    for device in devices() {
        let x = tensor(&[1.0_f32, 2.0], &device);
        assert_eq!(leaks_from_a_branch(&x, 0)?.to_vec::<f32>()?, [1.0, 2.0]);
        for result in [leaks_from_a_branch(&x, None), leaks_between_turns(&x), leaks_in_finish(&x, ..)] {
            let error = result.unwrap_err();
            assert!(error.kind() == ErrorKind::Argument && error.to_string().contains("`Cell`"), "{error}");
        }
    }
    Ok(())
}

#[pointwise]
fn costly<T: Float>(x: T) -> T {
    repeat(x.sin(), |x| x.lt(0), |x| x.gt(-1).when(x / 3.0, || x.exp()))
}

register_kernel!(unsafe *costly::op().stub(), "cpu", |op, calls| {
    Err(Error::new(ErrorKind::Backend, format!("{} {}", op.cost(&calls[0]), op.trace(&calls[0]).cost())))
});

#[test]
fn the_counted_cost_is_that_of_the_stored_trace_in_each_dtype() -> Result<()> {
    let costs = [DType::F32, DType::F64].map(|dtype| {
        let text = costly(Tensor::ones([1], dtype, &Device::cpu()).unwrap()).unwrap_err().to_string();
        let [_, counted, stored] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
        assert_eq!(counted, stored);
        counted.parse::<usize>().unwrap()
    });
    assert!(costs[0] < costs[1]);
    Ok(())
}
