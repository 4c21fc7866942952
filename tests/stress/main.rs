//! Polyop at its limits, on every device. The tests that need many gigabytes are ignored unless asked for.

mod chains;
#[path = "../common/mod.rs"]
mod common;
mod counting;
mod large;
mod limits;
mod memory;
mod recovery;
mod threads;

use std::sync::{Mutex, PoisonError};

use polyop::Device;

/// Runs `test` on each device, and no other test meanwhile: they count memory, and a GPU reports a fault to
/// whichever thread waits first.
fn on_each_device(test: impl Fn(&Device)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    common::devices().iter().for_each(test);
}
