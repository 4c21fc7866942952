//! The error of every fallible call.

use std::borrow::Cow;
use std::fmt;

use crate::host::UsualFloats;
use crate::lanes::Fault;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes, strides or lengths do not fit together.
    Shape,
    /// A dtype is not supported, or cannot hold a value.
    DType,
    /// A dimension or an index along it does not exist.
    Dim,
    /// Operands are on different devices, or on the wrong one.
    DeviceMismatch,
    /// A device does not exist or cannot be opened.
    DeviceUnavailable,
    /// An allocation failed. The device stays usable.
    OutOfMemory,
    /// A destination overlaps itself.
    Overlap,
    /// An op has no kernel, or several, for the device.
    Unsupported,
    /// Another argument is wrong.
    Argument,
    /// A kernel met a value that it cannot work on. The destination's values are unspecified.
    Fault(Fault),
    /// The device's driver failed.
    Backend,
    /// A file cannot be read or written, or does not hold what its format requires.
    File,
}

/// An error that names the op and the offending values.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    op: Option<Cow<'static, str>>,
    index: Option<usize>,
    message: String,
}

impl Error {
    /// An error that says what was asked, what was found and what to do.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, op: None, index: None, message: message.into() }))
    }

    /// Names the op that failed, in place of one that it called. A fault keeps its first op, because a
    /// GPU reports it during a later call.
    #[cold]
    pub fn in_op(mut self, op: impl Into<Cow<'static, str>>) -> Self {
        if !(matches!(self.0.kind, ErrorKind::Fault(_)) && self.0.op.is_some()) {
            self.0.op = Some(op.into());
        }
        self
    }

    /// The fault of an op that was given a bad index. Of several, `index` is the least.
    #[cold]
    pub fn index_out_of_range(index: i128, len: usize) -> Self {
        let message = format!("index {index} is out of range for a dim of length {len}");
        Self::new(ErrorKind::Fault(Fault::IndexOutOfRange), message)
    }

    /// Names the position in a foreach list at which the call failed. With `None`, it names none.
    #[cold]
    pub fn at_index(mut self, index: impl Into<Option<usize>>) -> Self {
        self.0.index = index.into();
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The op that failed.
    pub fn op(&self) -> Option<&str> {
        self.0.op.as_deref()
    }

    /// The position in a foreach list at which the call is wrong.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(ErrorKind::Fault(fault), fault.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(op) = self.op() {
            write!(f, "{op}: ")?;
        }
        if let Some(index) = self.index() {
            write!(f, "at list index {index}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

// `main` prints an error that it returns with `Debug`, so this is a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {}

/// Runs the body of an op in the usual floating-point mode, and names `op` in its error.
#[inline]
pub(crate) fn named<T>(op: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let _mode = UsualFloats::enter();
    body().map_err(|error| error.in_op(op))
}

#[cold]
#[inline(never)]
pub(crate) fn formatted(kind: ErrorKind, message: std::fmt::Arguments<'_>) -> Error {
    Error::new(kind, message.to_string())
}

/// An error of a kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::formatted($crate::ErrorKind::$kind, format_args!($($message)*))
    };
}

/// Returns [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {ensure, error};
