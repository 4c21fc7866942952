//! These tests take turns. Memory statistics belong to the process, and one test's wait for the whole GPU would
//! spoil another's graph capture.

use std::sync::{Mutex, MutexGuard, PoisonError};

use polyop::Device;

use crate::common;

pub fn take() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn on_cpu(test: impl FnOnce() -> anyhow::Result<()>) {
    let _turn = take();
    test().unwrap();
}

pub fn on_each_device(test: impl Fn(&Device) -> anyhow::Result<()>) {
    let _turn = take();
    for device in common::devices() {
        println!("on {device}");
        test(&device).unwrap();
    }
}
