//! Ops share the application's Rayon pool, and do without one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use polyop::kernel::TensorIterator;
use polyop::prelude::*;

use crate::common::{devices, in_own_process};

#[test]
fn a_job_of_the_application_runs_while_a_long_op_has_every_thread() {
    const ROWS: usize = 20_000;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let x = Tensor::zeros([ROWS, 3], DType::U8, &Device::cpu()).unwrap();
    let (rows_done, has_run, (joined, is_joined)) =
        (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)), mpsc::channel());
    std::thread::scope(|scope| {
        let (pool, flag) = (&pool, Arc::clone(&has_run));
        scope.spawn(move || is_joined.recv().map(|()| pool.spawn(move || flag.store(true, Relaxed))));
        pool.install(|| {
            let (caller, rows) = (rayon::current_thread_index(), x.narrow(1, 0, 2).unwrap());
            let iter = TensorIterator::builder("slow").input(&rows).build().unwrap();
            // Until the job has run, each row takes as long as its cost says.
            let visit = |_: polyop::kernel::Row<'_>| {
                if rayon::current_thread_index() != caller {
                    let _ = joined.send(());
                }
                if !has_run.load(Relaxed) {
                    rows_done.fetch_add(1, Relaxed);
                    std::thread::sleep(Duration::from_micros(100));
                }
            };
            polyop::cpu::for_each_row(&iter, 100_000, visit).unwrap();
        });
    });
    assert!(rows_done.into_inner() < ROWS / 2);
}

fn large_ops_work() {
    for device in devices() {
        for _ in 0..2 {
            let x = Tensor::ones([1 << 22], DType::F32, &Device::cpu()).unwrap().to(&device).unwrap();
            assert_eq!(x.add(1).unwrap().sum(..).unwrap().item::<f32>().unwrap(), 8_388_608.0);
        }
    }
    assert!(Device::cpu().description().ends_with(" 1 threads"));
}

/// No system has room for a stack of a petabyte.
const HUGE_STACK: usize = 1 << 50;

#[test]
fn ops_run_on_the_caller_if_rayon_cannot_start_threads() {
    in_own_process(&[("RUST_MIN_STACK", &HUGE_STACK.to_string())], large_ops_work);
}

#[test]
fn ops_run_on_the_caller_if_the_application_has_failed_to_start_the_pool() {
    in_own_process(&[], || {
        assert!(rayon::ThreadPoolBuilder::new().stack_size(HUGE_STACK).build_global().is_err());
        large_ops_work();
    });
}
