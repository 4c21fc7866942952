//! Runs a formula on the tracing machine.

use std::cell::RefCell;

use super::io::{Formula, Io, Items};
use crate::lanes::lookup::Entries;
use crate::lanes::types::IntLanes;
use crate::trace::recorder::{Recording, Traced, Tracer, record};
use crate::trace::{Program, Type, Value};
use crate::{Category, DType};

/// Traces a formula in a compute dtype, given the inputs that are absent (a bit each) and the length of runs. The last
/// argument says whether to keep the steps, or only to count them.
pub type Trace = fn(DType, u32, usize, bool) -> Recording;

struct Recorded {
    absent: u32,
    run_len: usize,
    inputs: RefCell<Vec<Vec<Traced>>>,
    outputs: RefCell<Vec<Vec<Value>>>,
}

impl Recorded {
    fn read<const PARTS: usize>(&self, input: usize, item: usize, ty: Type) -> [Traced; PARTS] {
        let parts = &mut self.inputs.borrow_mut()[input];
        while parts.len() < (item + 1) * PARTS {
            parts.push(Traced::input(ty));
        }
        std::array::from_fn(|part| parts[item * PARTS + part])
    }

    fn write(&self, output: usize, parts: &[Traced]) {
        self.outputs.borrow_mut()[output].extend(parts.iter().map(|part| part.used()));
    }
}

impl<const BITS: u32> Items<Tracer<BITS>> for (&Recorded, usize) {
    fn float(self, item: usize) -> Traced {
        self.0.read::<1>(self.1, item, Type::Float)[0]
    }
    fn int(self, item: usize) -> Traced {
        self.0.read::<1>(self.1, item, Type::Int)[0]
    }
    fn mask(self, item: usize) -> Traced {
        self.0.read::<1>(self.1, item, Type::Mask)[0]
    }
    fn complex(self, item: usize) -> [Traced; 2] {
        self.0.read(self.1, item, Type::Float)
    }
}

impl<const BITS: u32> Entries<Tracer<BITS>> for (&Recorded, usize) {
    fn count(self) -> Traced {
        self.0.read::<1>(self.1, 0, Type::Int)[0]
    }
    fn parts<const PARTS: usize>(self, index: Traced) -> [Traced; PARTS] {
        index.look_up(self.1)
    }
}

impl<const BITS: u32> Io<Tracer<BITS>> for Recorded {
    fn entries(&self, input: usize) -> impl Entries<Tracer<BITS>> {
        (self, input)
    }
    fn has(&self, input: usize) -> bool {
        self.absent >> input & 1 == 0
    }
    fn run_len(&self) -> usize {
        self.run_len
    }
    fn input(&self, input: usize) -> impl Items<Tracer<BITS>> {
        (self, input)
    }
    fn set_float(&self, output: usize, value: Traced) {
        self.write(output, &[value]);
    }
    fn set_int(&self, output: usize, _: usize, value: Traced) {
        self.write(output, &[value]);
    }
    fn set_mask(&self, output: usize, value: Traced) {
        self.write(output, &[value]);
    }
    fn set_complex(&self, output: usize, value: [Traced; 2]) {
        self.write(output, &value);
    }
}

/// Traces `F`. This is what an op keeps of its formula.
pub fn trace<F: Formula>(compute: DType, absent: u32, run_len: usize, keeps: bool) -> Recording {
    let body = if compute.lane_bits() == 32 { body::<F, 32>(compute) } else { body::<F, 64>(compute) };
    let (inputs, outputs) = (vec![Vec::new(); F::INPUTS].into(), vec![Vec::new(); F::OUTPUTS].into());
    let io = Recorded { absent, run_len, inputs, outputs };
    record(compute.lane_bits(), keeps, || {
        body(&io);
        let values = |parts: Vec<Traced>| parts.into_iter().map(Traced::used).collect();
        [io.inputs.into_inner().into_iter().map(values).collect(), io.outputs.into_inner()]
    })
}

/// Traces a function of three integers, with which a backend stands in for an instruction.
pub fn trace_bits<const BITS: u32>(function: impl Fn([Bits<BITS>; 3]) -> Bits<BITS>) -> Program {
    let follow = || {
        let inputs = [(); 3].map(|()| Traced::input(Type::Int));
        [inputs.map(|input| vec![input.used()]).into(), vec![vec![function(inputs.map(IntLanes)).0.used()]]]
    };
    record(BITS, true, follow).program
}

type Bits<const BITS: u32> = IntLanes<Tracer<BITS>, true>;

fn body<F: Formula, const BITS: u32>(compute: DType) -> fn(&Recorded) {
    match compute.category() {
        Category::Bool => |io| F::mask::<Tracer<32>>(io),
        Category::Int if compute.is_signed() => |io| F::int::<Tracer<BITS>, true>(io),
        Category::Int => |io| F::int::<Tracer<BITS>, false>(io),
        Category::Float => |io| F::float::<Tracer<BITS>>(io),
        Category::Complex => |io| F::complex::<Tracer<BITS>>(io),
    }
}
