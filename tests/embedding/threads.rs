//! Tensors that pass between the application's threads.

use std::sync::mpsc;
use std::thread;

use polyop::prelude::*;

use crate::turns::on_each_device;

const LEN: usize = 1 << 18;

#[test]
fn a_tensor_made_on_one_thread_is_used_and_freed_on_another() {
    on_each_device(|device| {
        let (sender, receiver) = mpsc::sync_channel::<Tensor>(2);
        thread::scope(|scope| {
            let make = move |step| Tensor::full([LEN], step, DType::I32, device)?.mul(3);
            scope.spawn(move || (0..100).try_for_each(|step| sender.send(make(step).unwrap()).ok()));
            // Each tensor is freed, for the producer to reuse, before anything waits for its sum.
            let sums = receiver.into_iter().map(|x| x.sum(..)).collect::<Result<Vec<_>, _>>()?;
            let expected: Vec<_> = (0..100).map(|step| 3 * step * LEN as i64).collect();
            assert_eq!(ops::stack(&sums, 0)?.to_vec::<i64>()?, expected);
            Ok(())
        })
    });
}

#[test]
fn threads_that_write_to_clones_do_not_see_each_other() {
    on_each_device(|device| {
        let shared = Tensor::zeros([LEN], DType::I32, device)?;
        thread::scope(|scope| {
            for step in 1..=4 {
                let mut own = shared.clone();
                scope.spawn(move || {
                    (0..25).for_each(|_| own.add_(step).unwrap());
                    assert!(own.to_vec::<i32>().unwrap() == vec![25 * step; LEN]);
                });
            }
        });
        assert!(shared.to_vec::<i32>()? == vec![0; LEN]);
        Ok(())
    });
}
