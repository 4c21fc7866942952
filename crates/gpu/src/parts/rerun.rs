//! Runs a formula, with exact results even where the fast instructions flush subnormals to zero.
//!
//! An exact replacement costs tens of instructions, and tiny values are rare. So the formula runs with the fast
//! instructions, and with the few tests that [`Floors`] asks for. If one fails, it runs again with the replacements.

use polyop_core::trace::Program;

use super::Faults;
use super::floors::Floors;
use super::program::{Ports, Rendering};
use crate::ir::{Builder, Ty, Value};

impl Builder {
    /// Runs `program` on the parts of each input, and gives those of each output.
    pub(crate) fn run(&mut self, program: &Program, inputs: &[Vec<Value>], faults: Faults) -> Ports {
        self.run_together(program, &[inputs.to_vec()], faults).remove(0)
    }

    /// Runs a program that meets no fault, with no second run.
    pub fn inline(&mut self, program: &Program, inputs: Vec<Vec<Value>>) -> Vec<Vec<Value>> {
        let floors = &Floors::new(program, |_| false);
        Rendering { program, floors, faults: None, is_suspect: None }.render(self, &[inputs]).remove(0)
    }

    /// [`run`](Self::run) for each of some elements.
    pub(crate) fn run_together(&mut self, program: &Program, elements: &[Ports], faults: Faults) -> Vec<Ports> {
        let flushing = self.limits.flushing[program.bits as usize / 64];
        let tested = Floors::new(program, |primitive| flushing.includes(primitive));
        let fast = Rendering { program, floors: &tested, faults: Some(faults), is_suspect: None };
        if !tested.has_tests() {
            return fast.render(self, elements);
        }
        let (no, earlier_faults) = (self.constant(Ty::Mask, 0), self.get_all(&faults.variables()));
        let is_suspect = self.variable(no);
        let results = Rendering { is_suspect: Some(is_suspect), ..fast }.render(self, elements);
        let variables: Vec<_> = results.iter().map(|ports| self.variables(&ports.concat())).collect();

        let is_suspect = self.get(is_suspect);
        self.when(is_suspect, |b| {
            b.set_all(&faults.variables(), &earlier_faults);
            // The exact formula is long, so the elements take turns in one copy of it.
            let turns = [0, elements.len() as u64].map(|number| b.constant(Ty::U32, number));
            b.count(turns, 1_usize, |b, element| {
                let is_turn: Vec<_> = (0..elements.len()).map(|index| b.eq(element, index)).collect();
                let exact = Rendering { floors: &Floors::new(program, |_| false), ..fast };
                let inputs = b.pick(&is_turn, elements);
                let results = exact.render(b, &[inputs]).remove(0).concat();
                is_turn
                    .iter()
                    .zip(&variables)
                    .for_each(|(&is_turn, own)| b.when(is_turn, |b| b.set_all(own, &results)));
            });
        });
        let read = |(ports, variables): (&Ports, &Vec<_>)| {
            let mut values = self.get_all(variables).into_iter();
            ports.iter().map(|parts| values.by_ref().take(parts.len()).collect()).collect()
        };
        results.iter().zip(&variables).map(read).collect()
    }

    /// The inputs of the element whose mask is set.
    fn pick(&mut self, masks: &[Value], elements: &[Ports]) -> Ports {
        let mut picked = elements[0].clone();
        for (&mask, ports) in masks.iter().zip(elements).skip(1) {
            for (picked, &own) in picked.iter_mut().flatten().zip(ports.iter().flatten()).filter(|(a, b)| *a != *b) {
                *picked = if own.ty == Ty::Mask {
                    let differs = self.xor(own, *picked);
                    let flips = self.and(mask, differs);
                    self.xor(*picked, flips)
                } else {
                    self.select(mask, own, *picked)
                };
            }
        }
        picked
    }

    /// Whether a float is not zero, and yet below `2^exponent` in magnitude.
    pub(crate) fn is_tiny(&mut self, float: Value, exponent: i32) -> Value {
        let (bits, limit) = match float.ty.bits() {
            32 => (float.read_as(Ty::U32), (exponent as i64 + 127) << 23),
            _ => (float.read_as(Ty::U64), (exponent as i64 + 1023) << 52),
        };
        // Doubling drops the sign, and zero then wraps to the greatest number.
        let key = self.mul_add(bits, 2_usize, -1_i64);
        self.lt(key, 2 * limit - 1)
    }
}
