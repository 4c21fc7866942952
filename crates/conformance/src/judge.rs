//! Runs a case and holds what it did against what it must do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{PoisonError, RwLock};

use polyop::kernel::Claim;
use polyop::{Device, ErrorKind};

use crate::array::{Array, row_major};
use crate::case::{Case, Expected, Observed, Outcome};
use crate::properties;
use crate::want::Want;

/// What a case that passed has shown.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    pub judged: u64,
    pub open: u64,
    /// A hash of the results' bits.
    pub digest: u64,
}

pub(crate) enum Verdict {
    Passed(Evidence),
    /// The backend has no kernel.
    Unsupported,
    /// The device says that it lacks a dtype of the case and has refused it, or its backend does not claim the op.
    Lacking,
    Failed(String),
}

pub(crate) fn judge(case: &Case, device: &Device) -> Verdict {
    // A queue reports a fault to whichever thread waits first, so a case that causes one runs alone.
    static QUEUES: RwLock<()> = RwLock::new(());
    let alone = matches!(case.outcome, Outcome::Fault(_)) && !device.is_cpu();
    let _alone = alone.then(|| QUEUES.write().unwrap_or_else(PoisonError::into_inner));
    let _together = (!alone).then(|| QUEUES.read().unwrap_or_else(PoisonError::into_inner));
    let verdict = catch_unwind(AssertUnwindSafe(|| check(case, device))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(format!("the call panicked: {}", text.unwrap_or("no message")))
    });
    verdict.unwrap_or_else(Verdict::Failed)
}

fn check(case: &Case, device: &Device) -> Result<Verdict, String> {
    let observed = case.run(device).map_err(|error| format!("moving the operands failed: {error}"))?;
    check_guards(case, &observed)?;
    let expected = match (&case.outcome, observed.created.as_ref().map_err(|error| (error.kind(), error))) {
        (_, Err((ErrorKind::Unsupported, _))) if !case.dtypes().all(|dtype| device.supports(dtype)) => {
            return Ok(Verdict::Lacking);
        }
        (_, Err((ErrorKind::Unsupported, _))) => return Ok(Verdict::Unsupported),
        (Outcome::Results(expected), Ok(_)) => expected,
        (Outcome::Refusal, Err((ErrorKind::Shape, _))) => return Ok(Verdict::Passed(Evidence::default())),
        (Outcome::Fault(want), Err((ErrorKind::Fault(got), _))) if *want == got => {
            return Ok(Verdict::Passed(Evidence::default()));
        }
        (_, Err((_, error))) => return Err(format!("the call failed: {error}")),
        (Outcome::Fault(fault), Ok(_)) => return Err(format!("the call must fail with \"{fault}\", but did not")),
        (Outcome::Refusal, Ok(_)) => return Err("the call must be refused, but was not".into()),
    };
    let got = results(case, &observed);
    if got.len() != expected.len() {
        return Err(format!("there are {} results, but should be {}", got.len(), expected.len()));
    }
    let (mut evidence, created) = (Evidence::default(), observed.created.as_ref().is_ok_and(|new| !new.is_empty()));
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        check_form(case, got, expected, created)
            .and_then(|()| check_elements(got, expected, &mut evidence))
            .map_err(|message| format!("result {index}: {message}"))?;
    }
    let has_order = device.backend().claims(Claim::CommonOrder);
    if let (Some(along), Ok(results)) = (case.along.as_ref().filter(|_| has_order && created), &observed.created) {
        properties::check(case, along, results, device)?;
    }
    if (case.portable || has_order) && !device.is_cpu() {
        check_bits(case, &got)?;
    }
    Ok(Verdict::Passed(evidence))
}

/// The destinations, then the new tensors.
fn results<'a>(case: &Case, observed: &'a Observed) -> Vec<&'a Array> {
    let written =
        observed.tensors.iter().zip(case.tensors()).filter_map(|(after, (_, written))| written.then_some(after));
    written.chain(observed.created.iter().flatten()).collect()
}

/// Nothing but the elements of a destination may change.
fn check_guards(case: &Case, observed: &Observed) -> Result<(), String> {
    for (index, ((before, written), after)) in case.tensors().into_iter().zip(&observed.tensors).enumerate() {
        let (size, mut restored) = (before.dtype.size(), after.storage.clone());
        if written && !matches!(case.outcome, Outcome::Refusal) {
            for bytes in before.places().into_iter().map(|place| place * size..(place + 1) * size) {
                restored[bytes.clone()].copy_from_slice(&before.storage[bytes]);
            }
        }
        if restored != before.storage {
            let place = restored.iter().zip(&before.storage).take_while(|(a, b)| a == b).count() / size;
            return Err(format!("a stray write changed storage element {place} of tensor {index}"));
        }
    }
    Ok(())
}

fn check_form(case: &Case, got: &Array, expected: &Expected, created: bool) -> Result<(), String> {
    if got.shape != expected.shape || (created && got.dtype != expected.dtype) {
        return Err(format!(
            "it is {} {:?}, but should be {} {:?}",
            got.dtype, got.shape, expected.dtype, expected.shape
        ));
    }
    let in_order = |(dim, stride): (usize, isize)| got.shape[dim] == 1 || got.strides[dim] == stride;
    if case.contiguous && !expected.elements.is_empty() && !row_major(&got.shape).into_iter().enumerate().all(in_order)
    {
        return Err(format!("strides {:?} are not row-major", got.strides));
    }
    Ok(())
}

fn check_elements(got: &Array, expected: &Expected, evidence: &mut Evidence) -> Result<(), String> {
    for (index, (value, want)) in got.values().into_iter().zip(&expected.elements).enumerate() {
        if !want.allows(value, expected.dtype, got.dtype) {
            return Err(format!("element {index} is {value}, but the reference gives {want}"));
        }
        *(if matches!(want, Want::Open) { &mut evidence.open } else { &mut evidence.judged }) += 1;
        let bits = value.bits();
        evidence.digest = mix(mix(evidence.digest, bits as u64), (bits >> 64) as u64);
    }
    Ok(())
}

fn check_bits(case: &Case, got: &[&Array]) -> Result<(), String> {
    let on_cpu = case.run(&Device::cpu()).and_then(|observed| observed.created.clone().map(|_| observed));
    let on_cpu = on_cpu.map_err(|error| format!("the call failed on the cpu: {error}"))?;
    for (index, (got, want)) in got.iter().zip(results(case, &on_cpu)).enumerate() {
        let mut pairs = got.values().into_iter().zip(want.values()).enumerate();
        if let Some((element, (got, want))) = pairs.find(|(_, (got, want))| got.bits() != want.bits()) {
            return Err(format!("result {index}: element {element} is {got}, but the cpu gives {want}"));
        }
    }
    Ok(())
}

/// One step of a hash that is the same on every machine and in every release of Rust.
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}
