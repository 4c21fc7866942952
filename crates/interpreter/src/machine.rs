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
}

impl Machine {
    pub fn new(program: Program) -> Self {
        Self { registers: Registers { bits: vec![0; program.types.len()], wide: program.bits == 64 }, program }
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
                _ => return Err(unknown(step)),
            }
        }
        Ok(())
    }
}
