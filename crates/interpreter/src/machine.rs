//! Runs a traced program on one element.

use polyop::trace::{Program, Step, Value};
use polyop::{Error, ErrorKind, Result};

use crate::primitive;

/// A program, with a register for each of its values.
pub(crate) struct Machine {
    program: Program,
    registers: Registers,
}

struct Registers {
    bits: Vec<u64>,
    wide: bool,
    /// The parts of the elements of each input that is a lookup.
    lookups: Vec<Vec<u64>>,
    /// The least index that was out of range, and its bound.
    bad_index: Option<(i64, usize)>,
}

impl Machine {
    pub fn new(program: Program) -> Self {
        let (bits, lookups) = (vec![0; program.types.len()], vec![Vec::new(); program.inputs.len()]);
        Self { registers: Registers { bits, wide: program.bits == 64, lookups, bad_index: None }, program }
    }

    /// Gives it the parts of a lookup's `len` elements.
    pub fn set_lookup(&mut self, input: usize, len: usize, parts: Vec<u64>) {
        self.set(input, &[len as u64]);
        self.registers.lookups[input] = parts;
    }

    /// The error for the least index that all runs so far have found out of range.
    pub fn check_indices(&self) -> Result<()> {
        self.registers.bad_index.map_or(Ok(()), |(index, len)| Err(Error::index_out_of_range(index.into(), len)))
    }

    /// Sets the parts of an input that the program reads.
    pub fn set(&mut self, input: usize, parts: &[u64]) {
        self.set_from(input, 0, parts);
    }

    /// The same for its parts from number `first` on.
    pub fn set_from(&mut self, input: usize, first: usize, parts: &[u64]) {
        self.registers.assign(self.program.inputs[input].get(first..).unwrap_or_default(), parts.iter().copied());
    }

    pub fn run(&mut self) -> Result<()> {
        self.registers.run(&self.program.steps)
    }

    pub fn output(&self, output: usize) -> impl Iterator<Item = u64> {
        self.program.outputs[output].iter().map(|value| self.registers.bits[value.index()])
    }
}

fn unknown(what: impl std::fmt::Debug) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the interpreter does not know {what:?}"))
}

impl Registers {
    fn assign(&mut self, values: &[Value], bits: impl IntoIterator<Item = u64>) {
        for (value, bits) in values.iter().zip(bits) {
            self.bits[value.index()] = bits;
        }
    }

    /// Reads all of `from` before it writes any of `to`.
    fn copy(&mut self, to: &[Value], from: &[Value]) {
        let bits: Vec<_> = from.iter().map(|value| self.bits[value.index()]).collect();
        self.assign(to, bits);
    }

    fn holds(&self, mask: Value) -> bool {
        self.bits[mask.index()] != 0
    }

    fn look_up(&mut self, results: &[Value], input: usize, index: Value) {
        let (bits, mut elements) = (self.bits[index.index()], self.lookups[input].chunks(results.len()));
        let (index, len) = (if self.wide { bits as i64 } else { i64::from(bits as i32) }, elements.len());
        let parts = usize::try_from(index).ok().and_then(|index| elements.nth(index)).map(<[u64]>::to_vec);
        if parts.is_none() {
            self.bad_index = self.bad_index.into_iter().chain([(index, len)]).min();
        }
        self.assign(results, parts.unwrap_or_default());
    }

    fn run(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            match step {
                Step::Constant { result, bits, .. } => self.bits[result.index()] = *bits,
                Step::Apply { result, primitive, arguments, .. } => {
                    let argument = |index: usize| arguments.get(index).map_or(0, |value| self.bits[value.index()]);
                    let apply = if self.wide { primitive::wide } else { primitive::narrow };
                    let bits = apply(*primitive, [argument(0), argument(1), argument(2)]);
                    self.bits[result.index()] = bits.ok_or_else(|| unknown(primitive))?;
                }
                Step::When { results, mask, then, .. } if self.holds(*mask) => {
                    self.run(&then.steps)?;
                    self.copy(results, &then.yields);
                }
                Step::When { results, otherwise, .. } => self.copy(results, otherwise),
                Step::Repeat { state, start, unfinished, step, .. } => {
                    self.copy(state, start);
                    while self.run(&unfinished.steps).map(|()| self.holds(unfinished.yields[0]))? {
                        self.run(&step.steps)?;
                        self.copy(state, &step.yields);
                    }
                }
                // After a fault the destination's values are unspecified, so the call may stop here.
                Step::FailIf { mask, fault, .. } if self.holds(*mask) => return Err((*fault).into()),
                Step::FailIf { .. } => {}
                Step::Lookup { results, input, index, .. } => self.look_up(results, *input, *index),
                _ => return Err(unknown(step)),
            }
        }
        Ok(())
    }
}
