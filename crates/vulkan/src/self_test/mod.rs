//! Finds out which of a driver's float instructions are exact. Its feature flags do not tell.

mod cases;
mod probes;
mod reference;
#[cfg(test)]
mod tests;

use polyop_core::__private::UsualFloats;
use polyop_core::Result;
use polyop_gpu::ir::{Builder, Kernel, Space, Ty};
use probes::Probe;

use crate::driver::{Gpu, unavailable};
use crate::exact::{Grade, Grades, Operation};
use crate::spirv::Dialect;

/// The cases of each width: a multiple of any block's threads.
const CASES: usize = 4096;

/// Grades the device's instructions, and checks the replacements that it then needs.
pub(crate) fn grade(gpu: &Gpu, replaces_all: bool) -> Result<Grades> {
    let _usual = UsualFloats::enter();
    let cases = [32, 64].map(|bits| cases::hard(bits, CASES));
    let mut grades = Grades::uniform(&gpu.dialect.limits, if replaces_all { Grade::Wrong } else { Grade::Exact });
    if !replaces_all {
        let probes: Vec<_> = grades.0.iter().flat_map(|&(operation, _)| Probe::all(operation)).collect();
        for (probe, found) in probes.iter().zip(run(gpu, &grades, &probes, &cases)?) {
            let own = grades.0.iter_mut().filter(|(operation, _)| *operation == probe.operation());
            own.for_each(|(_, grade)| *grade = found.max(*grade));
        }
    }
    let replaced = Operation::all().filter(|&operation| grades.of(operation) != Grade::Exact);
    let probes: Vec<_> = {
        // What Vulkan lacks is replaced in every kernel, so it is also tried beside the device's own instructions.
        let probes =
            |operation: Operation| Probe::all(operation).take(if operation.is_in_vulkan() { 1 } else { usize::MAX });
        replaced.flat_map(probes).collect()
    };
    match probes.iter().zip(run(gpu, &grades, &probes, &cases)?).find(|(_, found)| *found != Grade::Exact) {
        Some((probe, _)) => Err(unavailable(format!("the driver miscompiles polyop's own {}", probe.operation()))),
        None => Ok(grades),
    }
}

/// Runs every probe on every case of its width, and gives the worst that each showed.
fn run(gpu: &Gpu, grades: &Grades, probes: &[Probe], cases: &[Vec<[u64; 3]>; 2]) -> Result<Vec<Grade>> {
    let (dialect, inputs) = (Dialect { grades: grades.clone(), ..gpu.dialect.clone() }, cases.concat());
    let (kernel, limits, words) = (kernel(&dialect, probes), dialect.limits, (probes.len() + 1) * CASES);
    // SAFETY: each of its threads reads the cases of each width, and writes one word in each row.
    let results = unsafe { gpu.run_once(&dialect, &kernel, CASES / limits.threads, inputs.as_flattened(), words)? };
    let (results, shuffled) = results.split_at(probes.len() * CASES);
    let is_neighbour = |(thread, &got): (usize, &u64)| (thread + 1) % limits.subgroup == 0 || got == thread as u64 + 1;
    if !shuffled.iter().enumerate().all(is_neighbour) {
        return Err(unavailable(format!("its subgroups are not {} neighbouring threads", limits.subgroup)));
    }
    let worst = |(number, (probe, results)): (usize, (&Probe, &[u64]))| {
        let cases = &cases[probe.operation().from.bits() / 64];
        let grades = results.iter().enumerate().map(|(thread, &got)| probe.judge(cases[thread ^ number], got));
        grades.max().unwrap_or(Grade::Exact)
    };
    Ok(probes.iter().zip(results.chunks(CASES)).enumerate().map(worst).collect())
}

/// A kernel whose parameters are the addresses of the cases and of the results. After a row of results for each probe
/// comes one of each thread's neighbour.
fn kernel(dialect: &Dialect, probes: &[Probe]) -> Kernel {
    let (mut b, threads) = (Builder::new(dialect.limits), dialect.limits.threads);
    let (params, block, thread) = (b.params(), b.block(), b.thread());
    let [inputs, outputs] = [0, 8].map(|offset| b.load(Space::Param, Ty::U64, params, offset, 8)[0]);
    let (thread, one) = (b.mul_add(block, threads, thread), b.constant(Ty::U32, 1));
    let (output, neighbour) = (b.address(outputs, thread, 8), b.shuffle_down(thread, one));
    let mut results = Vec::new();
    for (number, probe) in probes.iter().enumerate() {
        // Probes that shared operands would share steps too, and a step that has two uses is seldom fused.
        let (from, case) = (probe.operation().from, b.xor(thread, number));
        let (case, start) = (b.address(inputs, case, 24), from.bits() / 64 * 24 * CASES);
        let operands = [0, 8, 16].map(|offset| b.load(Space::ReadOnly, from, case, start + offset, from.bits() / 8)[0]);
        results.push(probe.generate(&mut b, operands));
    }
    for (row, result) in results.into_iter().chain([neighbour]).enumerate() {
        let bits = match result.ty.bits() {
            1 => b.select(result, one, 0_usize),
            32 => result.read_as(Ty::U32),
            _ => result.read_as(Ty::U64),
        };
        let bits = b.convert(Ty::U64, bits);
        b.store(output, row * 8 * CASES, 8, &[bits]);
    }
    Kernel { name: "polyop_self_test".into(), param_words: 4, threads, resident: None, function: b.finish() }
}
