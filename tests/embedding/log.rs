//! The `tracing` events of a thread, as an application's subscriber prints them.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LINES: RefCell<Vec<u8>> = RefCell::default();
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The events, down to `debug`, that `body` causes.
pub fn of<T>(body: impl FnOnce() -> polyop::Result<T>) -> polyop::Result<String> {
    static SUBSCRIBER: Once = Once::new();
    SUBSCRIBER.call_once(|| {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(|| ThisThread).init()
    });
    LINES.take();
    body()?;
    Ok(String::from_utf8_lossy(&LINES.take()).into_owned())
}
