//! Prints a kernel as PTX.

use std::fmt::{self, Display, Write};

use polyop_gpu::Limits;
use polyop_gpu::ir::{Change, Instruction, Kernel, Location, Op, Operand, Space, Ty, Value};

/// The most threads in a block.
const THREADS: usize = 256;

/// What the GPU and its driver can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// Whether it has the half-precision conversions and NaN-keeping `min` of `sm_80`. If not, it is `sm_70`.
    pub ampere: bool,
    /// Whether a kernel may have more than 4 KB of parameters, which needs driver 530.
    pub large_params: bool,
    /// Whether a kernel may be started while the one before it drains, which needs `sm_90` and driver 530. That saves
    /// about 2 µs a launch.
    pub overlaps: bool,
}

impl Features {
    /// What planners may count on.
    pub fn limits(self) -> Limits {
        Limits {
            threads: THREADS,
            subgroup: 32,
            shared_bytes: 48 << 10,
            modest_shared_bytes: 36 << 10,
            param_words: if self.large_params { 8190 } else { 1024 },
            packs_bf16: self.ampere,
            has_long_atomics: true,
            has_f64: true,
            flushing: Default::default(),
            emulates: [false; 2],
        }
    }

    /// A module with the one kernel, whose parameters are an array called `params`.
    pub fn print(self, kernel: &Kernel) -> String {
        let mut printer = Printer {
            features: self,
            body: String::new(),
            values: vec![Register::default(); kernel.function.values],
            variables: Vec::new(),
            counts: [0; 4],
            labels: 0,
            loops: 0,
        };
        printer.variables =
            kernel.function.variables.iter().map(|variable| printer.register(variable.ty.bits())).collect();
        printer.block(&kernel.function.body);

        let (Kernel { name, threads, .. }, bytes) = (kernel, 4 * kernel.param_words);
        let version = if bytes > 4096 || self.overlaps { "8.1" } else { "7.0" };
        let sm = if self.overlaps { 90 } else { 70 + 10 * u32::from(self.ampere) };
        let mut text = format!(".version {version}\n.target sm_{sm}\n.address_size 64\n\n");
        let _ = writeln!(text, ".visible .entry {name}(.param .align 8 .b8 params[{bytes}])\n.maxntid {threads}");
        text.extend(kernel.resident.map(|blocks| format!(".minnctapersm {blocks}\n")));
        text += "{\n";
        for (bits, count) in [1, 16, 32, 64].into_iter().zip(printer.counts) {
            let _ = writeln!(text, "  .reg .{} %r{bits}_<{}>;", untyped(bits), count.max(1));
        }
        for array in &kernel.function.shared {
            let _ = writeln!(text, "  .shared .align 16 .b8 shared{}[{}];", array.id, array.len * array.cell_bytes());
        }
        text + &printer.body + "  ret;\n}\n"
    }
}

#[derive(Clone, Copy, Default)]
struct Register {
    bits: usize,
    number: u32,
}

impl Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%r{}_{}", self.bits, self.number)
    }
}

fn typed(ty: Ty) -> &'static str {
    ["pred", "u32", "s32", "u64", "s64", "f32", "f64"][ty as usize]
}

/// The type of an instruction that cares only for the width.
fn untyped(bits: usize) -> String {
    if bits == 1 { "pred".into() } else { format!("b{bits}") }
}

fn list(registers: &[Register]) -> String {
    match registers {
        [only] => only.to_string(),
        _ => format!("{{{}}}", registers.iter().map(Register::to_string).collect::<Vec<_>>().join(", ")),
    }
}

struct Printer {
    features: Features,
    body: String,
    /// The register of each value, and of each variable.
    values: Vec<Register>,
    variables: Vec<Register>,
    /// How many registers there are of 1, 16, 32 and 64 bits.
    counts: [u32; 4],
    labels: u32,
    /// How many loops are open.
    loops: u32,
}

macro_rules! emit {
    ($printer:expr, $($line:tt)*) => {{
        let line = format!($($line)*);
        let _ = writeln!($printer.body, "  {line};");
    }};
}

/// Prints an instruction whose result is a new register of some width.
macro_rules! define {
    ($printer:expr, $bits:expr, $instruction:literal, $($operands:tt)*) => {{
        let result = $printer.register($bits);
        emit!($printer, "{} {result}, {}", format_args!($instruction), format_args!($($operands)*));
        result
    }};
}

impl Printer {
    fn register(&mut self, bits: usize) -> Register {
        let count = &mut self.counts[(bits / 8).next_power_of_two().ilog2() as usize];
        *count += 1;
        Register { bits, number: *count - 1 }
    }

    fn of(&self, value: Value) -> Register {
        self.values[value.id]
    }

    /// New registers for some results.
    fn results(&mut self, values: &[Value]) -> String {
        values.iter().for_each(|value| self.values[value.id] = self.register(value.ty.bits()));
        self.list(values)
    }

    fn list(&self, values: &[Value]) -> String {
        list(&values.iter().map(|&value| self.of(value)).collect::<Vec<_>>())
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    fn block(&mut self, instructions: &[Instruction]) {
        for instruction in instructions {
            match instruction {
                Instruction::Apply { result, op, operands, .. } => {
                    self.values[result.id] = self.apply(*op, result.ty, operands)
                }
                Instruction::Split { halves, whole } => {
                    emit!(self, "mov.b64 {}, {}", self.results(halves), self.of(*whole))
                }
                Instruction::Get { result, variable } => {
                    emit!(
                        self,
                        "mov.{} {}, {}",
                        untyped(result.ty.bits()),
                        self.results(&[*result]),
                        self.variables[variable.id]
                    );
                }
                Instruction::Set { variable, value } => {
                    emit!(
                        self,
                        "mov.{} {}, {}",
                        untyped(value.ty.bits()),
                        self.variables[variable.id],
                        self.of(*value)
                    );
                }
                Instruction::Load { results, from, guard } => {
                    let load = self.access("ld", from, results.len(), *guard);
                    let registers = self.results(results);
                    // A load that may not happen would keep the last turn's value in its registers, for all of a loop.
                    for &result in if guard.is_some() && self.loops > 0 { &results[..] } else { &[] } {
                        emit!(self, "mov.{} {}, 0", untyped(result.ty.bits()), self.of(result));
                    }
                    emit!(self, "{load} {registers}, {}", self.place(from));
                }
                Instruction::Store { values, to, guard } => {
                    let store = self.access("st", to, values.len(), *guard);
                    emit!(self, "{store} {}, {}", self.place(to), self.list(values));
                }
                Instruction::Atomic { change, at, value, earlier } => {
                    let space = if matches!(at, Location::Cell { .. }) { "shared" } else { "global" };
                    let (place, ty, value) = (self.place(at), typed(value.ty), self.of(*value));
                    match change {
                        Change::Claim => emit!(
                            self,
                            "atom.{space}.cas.b32 {}, {place}, 0, {value}",
                            self.results(earlier.as_slice())
                        ),
                        Change::Raise => emit!(self, "red.{space}.max.{ty} {place}, {value}"),
                        Change::Add => emit!(self, "red.{space}.add.{ty} {place}, {value}"),
                    }
                }
                Instruction::AwaitTurn if self.features.overlaps => emit!(self, "griddepcontrol.wait"),
                Instruction::AwaitTurn => {}
                Instruction::Barrier => emit!(self, "bar.sync 0"),
                Instruction::SubgroupBarrier => emit!(self, "bar.warp.sync -1"),
                Instruction::When { mask, body } => self.when(*mask, body, None),
                Instruction::Repeat { test, mask, body } => {
                    let start = self.label();
                    let _ = writeln!(self.body, "{start}:");
                    self.loops += 1;
                    self.block(test);
                    self.when(*mask, body, Some(start));
                    self.loops -= 1;
                }
            }
        }
    }

    fn when(&mut self, mask: Value, body: &[Instruction], then: Option<String>) {
        let end = self.label();
        emit!(self, "@!{} bra {end}", self.of(mask));
        self.block(body);
        then.into_iter().for_each(|label| emit!(self, "bra {label}"));
        let _ = writeln!(self.body, "{end}:");
    }

    fn place(&mut self, location: &Location) -> String {
        match *location {
            Location::Bytes { address, offset, .. } => format!("[{}+{offset}]", self.of(address)),
            Location::Cell { array, index, offset } => {
                let (start, size) = (define!(self, 32, "mov.u32", "shared{}", array.id), array.cell_bytes());
                format!(
                    "[{}+{}]",
                    define!(self, 32, "mad.lo.u32", "{}, {size}, {start}", self.of(index)),
                    offset * size
                )
            }
        }
    }

    fn access(&self, operation: &str, location: &Location, registers: usize, guard: Option<Value>) -> String {
        let vector = if registers > 1 { format!(".v{registers}") } else { String::new() };
        let guard = guard.map(|guard| format!("@{} ", self.of(guard))).unwrap_or_default();
        let (space, bytes) = match *location {
            Location::Cell { array, .. } => ("shared", array.cell_bytes()),
            Location::Bytes { space: Space::Param, bytes, .. } => ("param", bytes),
            Location::Bytes { space: Space::Spent, bytes, .. } => ("global.cs", bytes),
            // What an overlapped kernel reads may still be written after its start.
            Location::Bytes { space: Space::ReadOnly, bytes, .. } if !self.features.overlaps => ("global.nc", bytes),
            Location::Bytes { bytes, .. } => ("global", bytes),
        };
        format!("{guard}{operation}.{space}{vector}.u{}", 8 * bytes / registers)
    }

    fn apply(&mut self, op: Op, result: Ty, operands: &[Operand]) -> Register {
        let spell = |operand: &Operand| match *operand {
            Operand::Value(value) => self.of(value).to_string(),
            Operand::Number(number) => number.to_string(),
        };
        let each: Vec<_> = operands.iter().map(spell).collect();
        let first = if let Some(Operand::Value(first)) = operands.first() { first.ty } else { result };
        let (ty, raw, to, all) = (typed(first), untyped(first.bits()), typed(result), each.join(", "));
        let name = format!("{op:?}").to_lowercase();
        let instruction = match op {
            Op::Copy => format!("mov.{raw}"),
            Op::Thread => return define!(self, 32, "mov.u32", "%tid.x"),
            Op::Block => return define!(self, 32, "mov.u32", "%ctaid.x"),
            Op::Params => return define!(self, 64, "mov.u64", "params"),
            // Only float arithmetic with an explicit rounding is safe from being fused.
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt if first.is_float() => format!("{name}.rn.{ty}"),
            Op::MulAdd if first.is_float() => format!("fma.rn.{ty}"),
            Op::Min | Op::Max if first == Ty::F32 && self.features.ampere => format!("{name}.NaN.f32"),
            Op::Min | Op::Max if first.is_float() => {
                let (bits, number) = (first.bits(), define!(self, first.bits(), "{name}.{ty}", "{all}"));
                let unordered = define!(self, 1, "setp.nan.{ty}", "{all}");
                let nan = define!(self, bits, "mov.{raw}", "{}", u64::MAX >> (65 - bits));
                return define!(self, bits, "selp.{raw}", "{nan}, {number}, {unordered}");
            }
            Op::Add | Op::Sub | Op::Div | Op::Sqrt | Op::Min | Op::Max | Op::Neg | Op::Abs | Op::Shr => {
                format!("{name}.{ty}")
            }
            Op::Mul => format!("mul.lo.{ty}"),
            Op::MulAdd => format!("mad.lo.{ty}"),
            Op::MulHigh => format!("mul.hi.{ty}"),
            Op::Floor => format!("cvt.rmi.{ty}.{ty}"),
            Op::Ceil => format!("cvt.rpi.{ty}.{ty}"),
            Op::Trunc => format!("cvt.rzi.{ty}.{ty}"),
            Op::Round => format!("cvt.rni.{ty}.{ty}"),
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Shl => format!("{name}.{raw}"),
            Op::CountOnes => format!("popc.{raw}"),
            Op::Ne if first.is_float() => format!("setp.neu.{ty}"),
            Op::Eq | Op::Ne | Op::Lt | Op::Le => format!("setp.{name}.{ty}"),
            Op::Select => format!("selp.{raw}"),
            Op::Convert => match (first, result) {
                (Ty::F32, Ty::F64) => "cvt.f64.f32".into(),
                (_, Ty::F32 | Ty::F64) => format!("cvt.rn.{to}.{ty}"),
                (Ty::F32 | Ty::F64, _) => format!("cvt.rzi.{to}.{ty}"),
                _ => format!("cvt.{to}.{ty}"),
            },
            Op::RoundToOdd => {
                let [truncated, below, above] =
                    ["rz", "rm", "rp"].map(|mode| define!(self, 32, "cvt.{mode}.f32.{ty}", "{all}"));
                let inexact = define!(self, 1, "setp.ne.f32", "{below}, {above}");
                let odd = define!(self, 32, "or.b32", "{truncated}, 1");
                return define!(self, 32, "selp.b32", "{odd}, {truncated}, {inexact}");
            }
            // The assembler makes one instruction of these two, but four of `mad.wide`.
            Op::Address if first.bits() == 32 => {
                let offset = define!(self, 64, "mul.wide.s32", "{}, {}", each[0], each[1]);
                return define!(self, 64, "add.s64", "{}, {offset}", each[2]);
            }
            Op::Address => "mad.lo.s64".into(),
            Op::Field => format!("bfe.{ty}"),
            Op::WithField => "bfi.b32".into(),
            Op::Join => return define!(self, 64, "mov.b64", "{{{all}}}"),
            Op::WidenF16 => {
                let halves = [(); 2].map(|()| self.register(16));
                emit!(self, "mov.b32 {}, {}", list(&halves), each[0]);
                return define!(self, 32, "cvt.f32.f16", "{}", halves[usize::from(operands[1] != Operand::Number(0))]);
            }
            Op::PackF16 | Op::PackBf16 if self.features.ampere => {
                let format = &name["pack".len()..];
                return define!(self, 32, "cvt.rn.{format}x2.f32", "{}, {}", each[each.len() - 1], each[0]);
            }
            Op::PackF16 | Op::PackBf16 => {
                let narrow = |float: &String| {
                    let half = define!(self, 16, "cvt.rn.f16.f32", "{float}");
                    define!(self, 32, "cvt.u32.u16", "{half}")
                };
                let words: Vec<_> = each.iter().map(narrow).collect();
                let [low, high] = words[..] else { return words[0] };
                return define!(self, 32, "bfi.b32", "{high}, {low}, 16, 16");
            }
            Op::ShuffleDown => return define!(self, 32, "shfl.sync.down.b32", "{all}, 31, -1"),
            Op::Vote => return define!(self, 32, "vote.sync.ballot.b32", "{all}, -1"),
        };
        define!(self, result.bits(), "{instruction}", "{all}")
    }
}
