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
    /// Part number `index` of an input, counted through all its items.
    #[inline(never)]
    fn read(&self, input: usize, index: usize, ty: Type) -> Traced {
        let parts = &mut self.inputs.borrow_mut()[input];
        while parts.len() <= index {
            parts.push(Traced::input(ty));
        }
        parts[index]
    }

    #[inline(never)]
    fn write(&self, output: usize, part: Traced) {
        self.outputs.borrow_mut()[output].push(part.used());
    }
}

impl<const BITS: u32> Items<Tracer<BITS>> for (&Recorded, usize) {
    fn float(self, item: usize) -> Traced {
        self.0.read(self.1, item, Type::Float)
    }
    fn int(self, item: usize) -> Traced {
        self.0.read(self.1, item, Type::Int)
    }
    fn mask(self, item: usize) -> Traced {
        self.0.read(self.1, item, Type::Mask)
    }
    fn complex(self, item: usize) -> [Traced; 2] {
        [self.0.read(self.1, 2 * item, Type::Float), self.0.read(self.1, 2 * item + 1, Type::Float)]
    }
}

impl<const BITS: u32> Entries<Tracer<BITS>> for (&Recorded, usize) {
    fn count(self) -> Traced {
        self.0.read(self.1, 0, Type::Int)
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
        self.write(output, value);
    }
    fn set_int(&self, output: usize, _: usize, value: Traced) {
        self.write(output, value);
    }
    fn set_mask(&self, output: usize, value: Traced) {
        self.write(output, value);
    }
    fn set_complex(&self, output: usize, value: [Traced; 2]) {
        self.write(output, value[0]);
        self.write(output, value[1]);
    }
}

/// Traces `F`. This is what an op keeps of its formula.
pub fn trace<F: Formula>(compute: DType, absent: u32, run_len: usize, keeps: bool) -> Recording {
    let body = if compute.lane_bits() == 32 { body::<F, 32>(compute) } else { body::<F, 64>(compute) };
    follow(body, [F::INPUTS, F::OUTPUTS], (compute, absent, run_len, keeps))
}

#[inline(never)]
fn follow(body: fn(&Recorded), [inputs, outputs]: [usize; 2], request: (DType, u32, usize, bool)) -> Recording {
    let (compute, absent, run_len, keeps) = request;
    record(compute.lane_bits(), keeps, &|| {
        let (inputs, outputs) = (vec![Vec::new(); inputs].into(), vec![Vec::new(); outputs].into());
        let io = Recorded { absent, run_len, inputs, outputs };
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
    record(BITS, true, &follow).program
}

type Bits<const BITS: u32> = IntLanes<Tracer<BITS>, true>;

fn body<F: Formula, const BITS: u32>(compute: DType) -> fn(&Recorded) {
    // With constant conditions, nothing is compiled for the kinds that the formula lacks.
    match compute.category() {
        Category::Bool if const { F::SERVES[0] } => F::mask::<Tracer<32>>,
        Category::Int if const { F::SERVES[1] } && compute.is_signed() => F::int::<Tracer<BITS>, true>,
        Category::Int if const { F::SERVES[1] } => F::int::<Tracer<BITS>, false>,
        Category::Float if const { F::SERVES[2] } => F::float::<Tracer<BITS>>,
        Category::Complex if const { F::SERVES[3] } => F::complex::<Tracer<BITS>>,
        _ => nothing,
    }
}

fn nothing(_: &Recorded) {}
