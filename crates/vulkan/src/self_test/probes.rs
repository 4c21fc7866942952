//! The expressions that the self-test computes. Beside each instruction alone, they are those that compilers like to
//! simplify.

use polyop_gpu::ir::{Builder, Op, Operand, Ty, Value};

use super::reference;
use crate::exact::{Grade, Operation};

#[derive(Clone, Copy)]
enum Term {
    /// This operand of the case.
    Input(usize),
    Constant(f64),
    /// The result of the probe's earlier step.
    Earlier,
}

use Term::{Constant, Earlier, Input};

const PLAIN: [Term; 3] = [Input(0), Input(1), Input(2)];

type Link = (Operation, [Term; 3]);

/// One or two steps. A wrong result counts against the last.
pub(super) struct Probe {
    earlier: Option<Link>,
    last: Link,
}

impl Probe {
    /// Every probe of an operation, the plain one first.
    pub fn all(operation: Operation) -> impl Iterator<Item = Self> {
        let with = |constant| [Input(0), Constant(constant), Constant(0.0)];
        let after = |op, terms, last| Self {
            earlier: Some((Operation { op, from: operation.from, to: operation.from }, terms)),
            last: (operation, last),
        };
        let (constants, chains): (&[f64], _) = match operation.op {
            Op::Add | Op::Sub => (
                &[0.0, -0.0],
                vec![
                    after(Op::Mul, PLAIN, [Earlier, Input(2), Earlier]),
                    after(Op::Add, with(1e9), [Earlier, Constant(1e9), Earlier]),
                ],
            ),
            Op::Mul | Op::Div => (&[0.0, 1.0, 3.0], vec![after(Op::Mul, with(3.0), [Earlier, Constant(0.1), Earlier])]),
            Op::MulAdd => (&[0.0, 1.0], vec![]),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => (&[0.0, f64::INFINITY], vec![]),
            Op::Min | Op::Max => (&[], vec![after(Op::Sub, PLAIN, [Earlier, Constant(0.0), Earlier])]),
            Op::PackF16 => (&[], vec![after(Op::Mul, PLAIN, [Earlier; 3])]),
            _ => (&[], vec![]),
        };
        let repeated = (!constants.is_empty()).then_some([Input(0); 3]);
        let single =
            std::iter::once(PLAIN).chain(repeated).chain(constants.iter().map(move |&constant| with(constant)));
        single.map(move |terms| Self { earlier: None, last: (operation, terms) }).chain(chains)
    }

    pub fn operation(&self) -> Operation {
        self.last.0
    }

    /// Passes each step and its operands to `apply`, and gives the last result.
    fn run<V: Copy>(
        &self,
        inputs: [V; 3],
        mut constant: impl FnMut(u64) -> V,
        mut apply: impl FnMut(Operation, [V; 3]) -> V,
    ) -> V {
        self.earlier.iter().chain([&self.last]).fold(inputs[0], |earlier, &(operation, terms)| {
            let operands = terms.map(|term| match term {
                Input(index) => inputs[index],
                Constant(number) if operation.from == Ty::F32 => constant((number as f32).to_bits().into()),
                Constant(number) => constant(number.to_bits()),
                Earlier => earlier,
            });
            apply(operation, operands)
        })
    }

    /// Computes it in a kernel.
    pub fn generate(&self, b: &mut Builder, inputs: [Value; 3]) -> Value {
        let b = std::cell::RefCell::new(b);
        self.run(
            inputs,
            |bits| b.borrow_mut().constant(inputs[0].ty, bits),
            |operation, operands| {
                let operands = if operation.op == Op::WidenF16 {
                    [operands[0].into(), Operand::Number(1), Operand::Number(0)]
                } else {
                    operands.map(Operand::from)
                };
                b.borrow_mut().apply(operation.op, operation.to, &operands[..operation.arity()])
            },
        )
    }

    /// What the device's result for a case says of the instruction.
    pub fn judge(&self, case: [u64; 3], got: u64) -> Grade {
        let mut steps = [None; 2];
        self.run(
            reference::operands(self.operation(), case),
            |bits| bits,
            |operation, operands| {
                steps = [Some((operation, operands)), steps[0]];
                reference::result(operation, operands)
            },
        );
        let [last, earlier] = steps;
        let is_tiny =
            |step: Option<_>| step.is_some_and(|(operation, operands)| reference::is_tiny(operation, operands));
        // An earlier step that flushes has its own probes.
        match last.is_some_and(|(operation, operands)| reference::allows(operation, operands, got)) || is_tiny(earlier)
        {
            true => Grade::Exact,
            false if is_tiny(last) => Grade::Flushes,
            false => Grade::Wrong,
        }
    }
}
