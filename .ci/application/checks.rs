//! What an application that depends on `polyop` alone does with it.

use polyop::prelude::*;

/// `x * sigmoid(beta * x)`.
#[pointwise]
fn swish<T: Float>(x: T, beta: T) -> T {
    x * (beta * x).sigmoid()
}

/// The dot product.
#[reduction]
mod dot {
    fn map<T: Float>(a: T, b: T) -> T {
        a * b
    }
    fn combine<T: Float>(a: T, b: T) -> T {
        a + b
    }
    fn finish<T: Float>(total: T) -> T {
        total
    }
}

/// Without optimisation, every temporary of an inlined function has a stack slot of its own.
#[cfg(feature = "large")]
#[pointwise]
fn large<T: Float>(x: T) -> T {
    (x.sin() + 2.0).pow(x.tanh()) + x.atan2(3.0) * x.exp().log1p()
}

/// A scan's loop has its steps many times over.
#[cfg(feature = "large")]
#[scan]
mod log_total {
    fn map<T: Float>(x: T) -> (T, T) {
        (x, T::from(1))
    }
    fn combine<T: Float>(a: (T, T), b: (T, T)) -> (T, T) {
        let greatest = a.0.max(b.0);
        (greatest, a.1 * (a.0 - greatest).exp() + b.1 * (b.0 - greatest).exp())
    }
    fn finish<T: Float>(state: (T, T)) -> T {
        state.0 + state.1.log()
    }
}

/// Long enough for Rayon's threads to take part.
const LEN: usize = 200_001;

fn assert_close(found: &Tensor, expected: impl IntoIterator<Item = f64>) -> polyop::Result<()> {
    let (found, expected) = (found.cast(DType::F64)?.to_vec::<f64>()?, Vec::from_iter(expected));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.into_iter().zip(expected) {
        assert!((found - expected).abs() <= 1e-5 * expected.abs().max(1.0), "{found} is not {expected}");
    }
    Ok(())
}

fn check(device: &Device, dtype: DType) -> polyop::Result<()> {
    let values = || (0..LEN).map(|index| (index % 64) as f64 / 8.0 - 4.0);
    let x = Tensor::from_vec(values().collect(), [LEN])?.cast(dtype)?.to(device)?;
    assert_close(&swish(&x, 1.5)?, values().map(|x| x / (1.0 + (-1.5 * x).exp())))?;
    assert_close(&dot(&x, &x, ..)?, [values().map(|x| x * x).sum()])?;
    assert_close(&x.exp()?, values().map(f64::exp))?;
    #[cfg(feature = "large")]
    assert_close(&large(&x)?, values().map(|x| (x.sin() + 2.0).powf(x.tanh()) + x.atan2(3.0) * x.exp().ln_1p()))?;
    #[cfg(feature = "large")]
    assert_close(&log_total(&x, 0)?, values().scan(0.0, |sum, x| Some((*sum += x.exp(), f64::ln(*sum)).1)))?;
    Ok(())
}

/// Panics if a result is wrong.
pub fn run() -> polyop::Result<()> {
    // These are what a linker could drop.
    let backends: Vec<_> = polyop::kernel::Backend::all().map(|backend| backend.name()).collect();
    assert_eq!(backends, if cfg!(feature = "defaults") { &["cuda", "cpu"][..] } else { &["cpu"] });
    for name in ["swish", "dot", "add", "gather"] {
        let (op, _) = polyop::table::find(name)?;
        assert!(polyop::kernel::Backend::all().all(|backend| op.runs_on(backend)), "{name} has lost a kernel");
    }

    for device in Device::all() {
        // A spawned thread has a smaller stack than the main one.
        let both = || check(&device, DType::F32).and_then(|()| check(&device, DType::F64));
        std::thread::scope(|scope| scope.spawn(both).join()).expect("the results are right")?;
        println!("right on {device} ({})", device.description());
    }
    Ok(())
}
