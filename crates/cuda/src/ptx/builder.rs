//! A typed builder of one PTX kernel. An instruction takes its type from its first operand.

use std::fmt::{self, Display, Write};

/// What the GPU and its driver can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// Whether it has the half-precision conversions and NaN-keeping `min` of `sm_80`. If not, it is `sm_70`.
    pub ampere: bool,
    /// Whether a kernel may have more than 4 KB of parameters, which needs driver 530.
    pub large_params: bool,
    /// Whether a kernel may be started while the one before it drains, which needs `sm_90` and driver 530.
    pub overlaps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Pred,
    U16,
    U32,
    S32,
    U64,
    S64,
    F32,
    F64,
}

impl Ty {
    pub fn bits(self) -> usize {
        match self {
            Self::Pred => 1,
            Self::U16 => 16,
            Self::U32 | Self::S32 | Self::F32 => 32,
            Self::U64 | Self::S64 | Self::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Its name in instructions that care only for the width.
    fn untyped(self) -> String {
        if self == Self::Pred { "pred".into() } else { format!("b{}", self.bits()) }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A register. Its bits can be read as any type of its width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reg {
    pub ty: Ty,
    id: u32,
}

impl Reg {
    pub fn read_as(self, ty: Ty) -> Self {
        assert_eq!(self.ty.bits(), ty.bits());
        Self { ty, ..self }
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%r{}_{}", self.ty.bits(), self.id)
    }
}

/// A register, or an integer.
pub(crate) trait Operand: Display + Copy {}
impl Operand for Reg {}
impl Operand for usize {}
impl Operand for i64 {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Param,
    Global,
    /// Global memory that the kernel does not write.
    ReadOnly,
    Shared,
}

impl Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["param", "global", "global.nc", "shared"][*self as usize])
    }
}

pub(crate) struct Builder {
    pub features: Features,
    declarations: String,
    body: String,
    /// How many registers there are of 1, 16, 32 and 64 bits.
    registers: [u32; 4],
    labels: u32,
    /// The predicate of the loads and stores being written.
    guard: Option<Reg>,
}

fn list(registers: &[Reg]) -> String {
    match registers {
        [only] => only.to_string(),
        _ => format!("{{{}}}", registers.iter().map(Reg::to_string).collect::<Vec<_>>().join(", ")),
    }
}

macro_rules! emit {
    ($builder:expr, $($line:tt)*) => {{
        let _ = writeln!($builder.body, "  {};", format_args!($($line)*));
    }};
}

macro_rules! binary {
    ($($method:ident $name:literal),*) => {$(
        pub fn $method(&mut self, a: Reg, b: impl Operand) -> Reg {
            self.arithmetic($name, a.ty, &[&a, &b])
        }
    )*};
}

macro_rules! bitwise {
    ($($method:ident),*) => {$(
        pub fn $method(&mut self, a: Reg, b: impl Operand) -> Reg {
            self.define(a.ty, &format!("{}.{}", stringify!($method), a.ty.untyped()), &[&a, &b])
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident),*) => {$(
        pub fn $method(&mut self, a: Reg, b: impl Operand) -> Reg {
            self.define(Ty::Pred, &format!("setp.{}.{}", stringify!($method), a.ty), &[&a, &b])
        }
    )*};
}

impl Builder {
    pub fn new(features: Features) -> Self {
        Self { features, declarations: String::new(), body: String::new(), registers: [0; 4], labels: 0, guard: None }
    }

    /// The module, with one kernel whose parameters are `param_bytes` bytes called `params`.
    pub fn finish(self, name: &str, param_bytes: usize, threads: usize) -> String {
        let Features { ampere, overlaps, .. } = self.features;
        let version = if param_bytes > 4096 || overlaps { "8.1" } else { "7.0" };
        let sm = if overlaps {
            90
        } else if ampere {
            80
        } else {
            70
        };
        let mut text = format!(".version {version}\n.target sm_{sm}\n.address_size 64\n\n");
        let _ =
            writeln!(text, ".visible .entry {name}(.param .align 8 .b8 params[{param_bytes}])\n.maxntid {threads}\n{{");
        for (ty, count) in [Ty::Pred, Ty::U16, Ty::U32, Ty::U64].into_iter().zip(self.registers) {
            let _ = writeln!(text, "  .reg .{} %r{}_<{}>;", ty.untyped(), ty.bits(), count.max(1));
        }
        text + &self.declarations + &self.body + "  ret;\n}\n"
    }

    /// A register that has no value yet.
    pub fn register(&mut self, ty: Ty) -> Reg {
        let count = &mut self.registers[(ty.bits() / 8).next_power_of_two().ilog2() as usize];
        *count += 1;
        Reg { ty, id: *count - 1 }
    }

    fn define(&mut self, ty: Ty, instruction: &str, operands: &[&dyn Display]) -> Reg {
        let result = self.register(ty);
        let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
        emit!(self, "{instruction} {result}, {}", operands.join(", "));
        result
    }

    /// Only float arithmetic with an explicit rounding is safe from being fused.
    fn arithmetic(&mut self, name: &str, ty: Ty, operands: &[&dyn Display]) -> Reg {
        let modifier = match name {
            "min" | "max" | "neg" | "abs" => "",
            _ if ty.is_float() => ".rn",
            "mul" | "mad" => ".lo",
            _ => "",
        };
        self.define(ty, &format!("{name}{modifier}.{ty}"), operands)
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Reg {
        self.define(ty, &format!("mov.{}", ty.untyped()), &[&bits])
    }

    pub fn assign(&mut self, to: Reg, from: Reg) {
        emit!(self, "mov.{} {to}, {from}", to.ty.untyped());
    }

    /// A new register with this value, which can be assigned to.
    pub fn variable(&mut self, value: Reg) -> Reg {
        self.define(value.ty, &format!("mov.{}", value.ty.untyped()), &[&value])
    }

    pub fn thread(&mut self) -> Reg {
        self.define(Ty::U32, "mov.u32", &[&"%tid.x"])
    }

    pub fn block(&mut self) -> Reg {
        self.define(Ty::U32, "mov.u32", &[&"%ctaid.x"])
    }

    pub fn params(&mut self) -> Reg {
        self.define(Ty::U64, "mov.u64", &[&"params"])
    }

    /// The address of new shared memory.
    pub fn shared(&mut self, bytes: usize) -> Reg {
        let name = format!("shared{}", self.declarations.len());
        let _ = writeln!(self.declarations, "  .shared .align 16 .b8 {name}[{bytes}];");
        self.define(Ty::U32, "mov.u32", &[&name])
    }

    binary!(add "add", sub "sub", mul "mul", div "div", min "min", max "max");
    bitwise!(and, or, xor, shl);
    comparisons!(eq, ne, lt, le, neu, nan);

    pub fn mul_add(&mut self, a: Reg, b: impl Operand, c: impl Operand) -> Reg {
        self.arithmetic(if a.ty.is_float() { "fma" } else { "mad" }, a.ty, &[&a, &b, &c])
    }

    pub fn mul_high(&mut self, a: Reg, b: Reg) -> Reg {
        self.define(a.ty, &format!("mul.hi.{}", a.ty), &[&a, &b])
    }

    /// `base + index * size` in 64 bits, for a signed index.
    pub fn address(&mut self, base: Reg, index: Reg, size: usize) -> Reg {
        let instruction = if index.ty.bits() == 32 { "mad.wide.s32" } else { "mad.lo.s64" };
        self.define(Ty::U64, instruction, &[&index, &size, &base])
    }

    pub fn shr(&mut self, a: Reg, amount: impl Operand) -> Reg {
        self.arithmetic("shr", a.ty, &[&a, &amount])
    }

    pub fn not(&mut self, a: Reg) -> Reg {
        self.define(a.ty, &format!("not.{}", a.ty.untyped()), &[&a])
    }

    pub fn neg(&mut self, a: Reg) -> Reg {
        self.arithmetic("neg", a.ty, &[&a])
    }

    pub fn abs(&mut self, a: Reg) -> Reg {
        self.arithmetic("abs", a.ty, &[&a])
    }

    pub fn sqrt(&mut self, a: Reg) -> Reg {
        self.arithmetic("sqrt", a.ty, &[&a])
    }

    /// IEEE 754's `minimum` or `maximum`.
    pub fn extremum(&mut self, greatest: bool, a: Reg, b: Reg) -> Reg {
        let name = if greatest { "max" } else { "min" };
        if self.features.ampere && a.ty == Ty::F32 {
            return self.define(a.ty, &format!("{name}.NaN.f32"), &[&a, &b]);
        }
        let (number, unordered, nan) = (
            self.arithmetic(name, a.ty, &[&a, &b]),
            self.nan(a, b),
            self.constant(a.ty, u64::MAX >> (65 - a.ty.bits())),
        );
        self.select(unordered, nan, number)
    }

    pub fn count_ones(&mut self, a: Reg) -> Reg {
        self.define(Ty::U32, &format!("popc.{}", a.ty.untyped()), &[&a])
    }

    pub fn select(&mut self, mask: Reg, a: Reg, b: impl Operand) -> Reg {
        self.define(a.ty, &format!("selp.{}", a.ty.untyped()), &[&a, &b, &mask])
    }

    /// `cvt`, with a rounding such as `.rn` or `.rzi` where the pair of types needs one.
    pub fn convert(&mut self, rounding: &str, to: Ty, from: Reg) -> Reg {
        if rounding.is_empty() && to.bits() == from.ty.bits() {
            return from.read_as(to);
        }
        self.define(to, &format!("cvt{rounding}.{to}.{}", from.ty), &[&from])
    }

    /// `count` bits from bit `start` on, extended as the type says.
    pub fn field(&mut self, word: Reg, start: usize, count: usize) -> Reg {
        self.define(word.ty, &format!("bfe.{}", word.ty), &[&word, &start, &count])
    }

    /// `word` with `count` bits from bit `start` on replaced.
    pub fn with_field(&mut self, word: Reg, field: Reg, start: usize, count: usize) -> Reg {
        self.define(Ty::U32, "bfi.b32", &[&field, &word, &start, &count])
    }

    /// Joins two registers, the low half first.
    pub fn join(&mut self, ty: Ty, halves: [Reg; 2]) -> Reg {
        self.define(ty, &format!("mov.{}", ty.untyped()), &[&list(&halves)])
    }

    pub fn halves(&mut self, whole: Reg) -> [Reg; 2] {
        let halves = [(); 2].map(|()| self.register(if whole.ty.bits() == 64 { Ty::U32 } else { Ty::U16 }));
        emit!(self, "mov.{} {}, {whole}", whole.ty.untyped(), list(&halves));
        halves
    }

    pub fn widen_f16(&mut self, half: Reg) -> Reg {
        self.define(Ty::F32, "cvt.f32.f16", &[&half])
    }

    pub fn narrow_f16(&mut self, float: Reg) -> Reg {
        self.define(Ty::U16, "cvt.rn.f16.f32", &[&float])
    }

    /// Rounds two floats to `f16` or `bf16` in one word. It needs `sm_80`.
    pub fn narrow_pair(&mut self, format: &str, [low, high]: [Reg; 2]) -> Reg {
        self.define(Ty::U32, &format!("cvt.rn.{format}x2.f32"), &[&high, &low])
    }

    fn access(&mut self, operation: &str, space: Space, bytes: usize, registers: &[Reg], operands: &str) {
        let vector = if registers.len() > 1 { format!(".v{}", registers.len()) } else { String::new() };
        let guard = self.guard.map(|guard| format!("@{guard} ")).unwrap_or_default();
        // What an overlapped kernel reads may still be written after its start.
        let space = if space == Space::ReadOnly && self.features.overlaps { Space::Global } else { space };
        emit!(self, "{guard}{operation}.{space}{vector}.u{} {operands}", 8 * bytes / registers.len());
    }

    /// Reads `bytes` bytes in one access, into registers of `ty`. Fewer bytes than a register are zero-extended.
    pub fn load(&mut self, space: Space, ty: Ty, address: Reg, offset: usize, bytes: usize) -> Vec<Reg> {
        let registers: Vec<_> = (0..(8 * bytes).div_ceil(ty.bits())).map(|_| self.register(ty)).collect();
        self.access("ld", space, bytes, &registers, &format!("{}, [{address}+{offset}]", list(&registers)));
        registers
    }

    pub fn store(&mut self, space: Space, address: Reg, offset: usize, bytes: usize, registers: &[Reg]) {
        self.access("st", space, bytes, registers, &format!("[{address}+{offset}], {}", list(registers)));
    }

    /// Atomically sets a word of global memory if it is 0, and gives what it was.
    pub fn claim(&mut self, address: Reg, offset: usize, value: Reg) -> Reg {
        self.define(Ty::U32, "atom.global.cas.b32", &[&format!("[{address}+{offset}]"), &0, &value])
    }

    pub fn atomic_max(&mut self, address: Reg, offset: usize, value: Reg) {
        emit!(self, "red.global.max.{} [{address}+{offset}], {value}", value.ty);
    }

    /// The value of the thread `distance` further on in the warp. The whole warp must come here.
    pub fn shuffle_down(&mut self, value: Reg, distance: Reg) -> Reg {
        if value.ty.bits() == 64 {
            let halves = self.halves(value).map(|half| self.shuffle_down(half, distance));
            return self.join(value.ty, halves);
        }
        self.define(value.ty, "shfl.sync.down.b32", &[&value, &distance, &31, &-1])
    }

    /// Waits until earlier kernels have finished. It comes before any global access.
    pub fn await_turn(&mut self) {
        if self.features.overlaps {
            emit!(self, "griddepcontrol.wait");
        }
    }

    pub fn barrier(&mut self) {
        emit!(self, "bar.sync 0");
    }

    /// Makes the loads and stores of `body` depend on `mask` without a branch, so that they can overlap others.
    pub fn guarded<R>(&mut self, mask: Reg, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.guard.replace(mask);
        let result = body(self);
        self.guard = outer;
        result
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    pub fn when(&mut self, mask: Reg, body: impl FnOnce(&mut Self)) {
        let end = self.label();
        emit!(self, "@!{mask} bra {end}");
        body(self);
        let _ = writeln!(self.body, "{end}:");
    }

    /// Runs `body` while `condition` gives a true mask.
    pub fn repeat(&mut self, condition: impl FnOnce(&mut Self) -> Reg, body: impl FnOnce(&mut Self)) {
        let start = self.label();
        let _ = writeln!(self.body, "{start}:");
        let mask = condition(self);
        self.when(mask, |b| {
            body(b);
            emit!(b, "bra {start}");
        });
    }
}
