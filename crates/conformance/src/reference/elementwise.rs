//! Cases for an elementwise op, in every form and with every kind of operand.

use polyop::lanes::Fault;
use polyop::table::Form;
use polyop::{Category, DType};

use super::Reference;
use super::scalar::{self, Extra, ScalarOp};
use crate::case::{Arg, Case, Expected, Outcome};
use crate::draw::{Draw, Layout, Values, one_in, pick};
use crate::value::{Value, promote, promote_lesser};
use crate::want::Want;

/// What stands for an operand.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A tensor of the result's shape.
    Full(DType),
    /// A tensor with length 1 in one dimension, or without its first.
    Broadcast(DType, usize),
    ZeroDim(DType),
    /// A scalar of this dtype's category.
    Scalar(DType),
    Absent,
}

/// The choices that the calls of a foreach list share.
pub(super) struct Plan {
    pub form: Form,
    pub rank: usize,
    pub kinds: Vec<Kind>,
    /// The dtype that the operands promote to.
    pub common: DType,
    pub result: DType,
    pub options: Vec<(&'static str, Arg)>,
}

impl Kind {
    fn is_integers(self) -> bool {
        matches!(self, Self::Full(dtype) | Self::Broadcast(dtype, _) | Self::ZeroDim(dtype) if dtype.category() <= Category::Int)
    }

    fn is_tensor_of(self, category: Category) -> bool {
        matches!(self, Self::Full(dtype) if dtype.category() >= category)
    }
}

impl Plan {
    /// Draws the operands, with `value` giving elements for an operand and dtype, and asks `want` about each row
    /// of elements. `None` from it is a division by zero.
    pub fn case(
        self,
        draw: &mut Draw,
        value: &dyn Fn(usize, DType, &mut fastrand::Rng) -> Value,
        want: &dyn Fn(&[Option<Value>]) -> Option<Want>,
    ) -> Case {
        let form = match self.form {
            form if self.kinds[0].is_tensor_of(self.result.category()) => form,
            Form::InPlace => Form::Out,
            Form::ForeachInPlace => Form::Foreach,
            form => form,
        };
        let listed = matches!(form, Form::Foreach | Form::ForeachInPlace);
        let layouts = self.layouts(draw, matches!(form, Form::InPlace | Form::ForeachInPlace));
        let count = if listed { pick(&mut draw.data, &[0, 1, 2, 2, 3, 3, 5, 9]).min(draw.limit) } else { 1 };
        // A foreach operand that is no tensor list is one value for all, or for a scalar also a list.
        let shared: Vec<_> = (self.kinds.iter())
            .map(|kind| match kind {
                Kind::Full(_) | Kind::Broadcast(..) => !listed,
                Kind::Scalar(_) => !listed || (count > 0 && draw.data.bool()),
                Kind::ZeroDim(_) | Kind::Absent => count > 0,
            })
            .collect();
        let mut lists = vec![Vec::<(Arg, Option<Value>)>::new(); self.kinds.len()];
        let (mut results, mut faults) = (Vec::new(), false);
        for _ in 0..count {
            let shape = draw.shape(self.rank);
            let numel = shape.iter().product();
            let mut columns = Vec::new();
            for (index, list) in lists.iter_mut().enumerate() {
                if list.is_empty() || !shared[index] {
                    list.push(self.operand(draw, index, &shape, &layouts[index], value));
                }
                columns.push(match &list[list.len() - 1] {
                    (Arg::Tensor(array), _) => array.broadcast(&shape).into_iter().map(Some).collect(),
                    (_, scalar) => vec![*scalar; numel],
                });
            }
            let mut row = Vec::new();
            let mut element = |index: usize| {
                row.clear();
                row.extend(columns.iter().map(|column| column[index]));
                want(&row).unwrap_or_else(|| (faults = true, Want::Open).1)
            };
            results.push(Expected { dtype: self.result, shape, elements: (0..numel).map(&mut element).collect() });
        }
        let operands = lists.into_iter().zip(shared).map(|(list, shared)| {
            let mut args: Vec<_> = list.into_iter().map(|(arg, _)| arg).collect();
            if shared { args.remove(0) } else { Arg::List(args) }
        });
        let case = Case { elementwise: true, ..draw.case(form, operands.collect(), self.options, results) };
        if faults { Case { outcome: Outcome::Fault(Fault::DivisionByZero), ..case } } else { case }
    }

    /// Often all the same, since that is what makes a call dense.
    fn layouts(&self, draw: &mut Draw, in_place: bool) -> Vec<Layout> {
        let (first, alike) = (Layout::choose(&mut draw.pattern, self.rank, in_place), one_in(&mut draw.pattern, 3));
        let layout = |(index, kind): (usize, &Kind)| match *kind {
            Kind::Broadcast(_, dim) if dim == self.rank => Layout::choose(&mut draw.pattern, self.rank - 1, false),
            Kind::ZeroDim(_) => Layout::dense(0),
            _ if index == 0 || alike => first.clone(),
            _ => Layout::choose(&mut draw.pattern, self.rank, false),
        };
        self.kinds.iter().enumerate().map(layout).collect()
    }

    fn operand(
        &self,
        draw: &mut Draw,
        index: usize,
        shape: &[usize],
        layout: &Layout,
        value: &dyn Fn(usize, DType, &mut fastrand::Rng) -> Value,
    ) -> (Arg, Option<Value>) {
        let (dtype, shape) = match self.kinds[index] {
            Kind::Full(dtype) => (dtype, shape.to_vec()),
            Kind::Broadcast(dtype, dim) if dim == self.rank => (dtype, shape[1..].to_vec()),
            Kind::Broadcast(dtype, dim) => (dtype, [&shape[..dim], &[1], &shape[dim + 1..]].concat()),
            Kind::ZeroDim(dtype) => (dtype, Vec::new()),
            Kind::Scalar(dtype) => {
                // An integer must fit, and any other scalar has more precision than the tensors.
                let source = match dtype.category() {
                    Category::Int if self.common.category() == Category::Int => self.common,
                    Category::Float => DType::F64,
                    Category::Complex => DType::C128,
                    _ => dtype,
                };
                let scalar = value(index, source, &mut draw.data);
                return (Arg::Scalar(scalar.scalar(dtype)), Some(scalar));
            }
            Kind::Absent => return (Arg::None, None),
        };
        (Arg::Tensor(draw.tensor(dtype, &shape, layout, |rng| value(index, dtype, rng))), None)
    }
}

/// `arity` operands, of which the one at `lead` is a full tensor of the case's dtype, and their common dtype. The
/// others have that dtype or `other`.
pub(super) fn kinds(draw: &mut Draw, arity: usize, lead: usize, rank: usize, other: DType) -> (Vec<Kind>, DType) {
    let (dtype, mut common) = (draw.dtype, draw.dtype);
    // One way of mixing in a call keeps the order of promotions out of this code.
    let mixed = draw.pattern.u32(..4);
    let mut kind = |index: usize| {
        let choice = if index == lead { 0 } else { draw.pattern.u32(..if rank == 0 { 5 } else { 8 }) };
        let own = |way| if way == mixed && index != lead { other } else { dtype };
        let kind = match choice {
            0..3 => Kind::Full(own(0)),
            3 | 4 => Kind::Scalar(match own(1).category() {
                Category::Bool => DType::Bool,
                Category::Int => DType::I64,
                Category::Float => DType::F32,
                Category::Complex => DType::C64,
            }),
            5 => Kind::ZeroDim(own(2)),
            _ => Kind::Broadcast(own(3), draw.pattern.usize(..rank + usize::from(rank > 1))),
        };
        common = match kind {
            Kind::Full(own) | Kind::Broadcast(own, _) => promote(common, own).unwrap_or(common),
            Kind::Scalar(own) | Kind::ZeroDim(own) => promote_lesser(common, own),
            Kind::Absent => common,
        };
        kind
    };
    let kinds = (0..arity).map(&mut kind).collect();
    (kinds, common)
}

impl Reference for ScalarOp {
    fn covers(&self, dtype: DType) -> bool {
        self.computes_in(dtype).is_some()
    }

    fn case(&self, draw: &mut Draw) -> Case {
        let (mut op, mut options, dtype) = (*self, Vec::new(), draw.dtype);
        if op.extra == Extra::RoundingMode && matches!(dtype.category(), Category::Int | Category::Float) {
            let (mode, name) =
                pick(&mut draw.pattern, &[("none", "div"), ("trunc", "div_trunc"), ("floor", "div_floor")]);
            options.push(("rounding_mode", Arg::Text(mode)));
            op = scalar::find(name).expect("each mode has a reference");
        }
        if op.extra == Extra::Approximate && draw.pattern.bool() {
            options.push(("approximate", Arg::Text("tanh")));
            op = super::special::find("gelu_tanh").expect("the approximation has a reference");
        }
        let (form, rank) = (draw.form(), draw.rank());
        let meets = |other: &DType| promote(dtype, *other).is_some_and(|common| op.covers(common));
        let others: Vec<_> = DType::ALL.iter().copied().filter(meets).collect();
        let other = if draw.pattern.bool() { pick(&mut draw.pattern, &others) } else { dtype };
        let condition = if let Extra::Condition(place) = op.extra { Some(place) } else { None };
        let conditions = usize::from(condition.is_some());
        let first_leads = matches!(form, Form::InPlace | Form::ForeachInPlace) || op.extra == Extra::Bounds;
        let lead = if first_leads { 0 } else { draw.pattern.usize(..op.arity - conditions) };
        let (mut kinds, common) = kinds(draw, op.arity - conditions, lead, rank, other);
        if let Some(place) = condition {
            kinds.insert(place, Kind::Full(DType::Bool));
        }
        if op.extra == Extra::Bounds && other == dtype && draw.pattern.bool() {
            kinds[draw.pattern.usize(1..3)] = Kind::Absent;
        }
        let computed = op.computes_in(common).expect("the operands were chosen to suit the op");

        let is_limited = op.extra == Extra::Greatest && computed.category() == Category::Float;
        let mut factor = is_limited.then(|| Value::Float(crate::format::Format::of(computed).greatest()));
        if let Extra::Factor(name) = op.extra {
            let given = common != DType::Bool && draw.data.bool();
            let value = pick(&mut draw.data, &[Values::Few, Values::Ordinary]).one(computed, &mut draw.data);
            options.extend(given.then(|| (name, Arg::Scalar(value.scalar(computed)))));
            factor = Some(if given { value } else { Value::Int(1) });
        }

        let values = Values::elementwise(&mut draw.data);
        let no_zeros =
            op.extra == Extra::Divisor && computed.category() == Category::Int && !one_in(&mut draw.data, 32);
        let value = |index: usize, dtype: DType, rng: &mut fastrand::Rng| {
            let value = values.one(dtype, rng);
            if no_zeros && index == 1 && !value.to(computed).is_nonzero() { Value::Int(1) } else { value }
        };
        let is_single = |kind: Kind| rank == 0 || matches!(kind, Kind::Scalar(_) | Kind::ZeroDim(_));
        let is_exact =
            op.extra == Extra::Order && (0..2).any(|own| kinds[own].is_integers() && is_single(kinds[1 - own]));
        let want = |row: &[Option<Value>]| {
            if is_exact && let [Some(a), Some(b)] = *row {
                return op
                    .want([Value::Float(a.exact_order(b)), Value::Int(0), Value::Int(0), Value::Int(0)], DType::F64);
            }
            let mut operands = [Value::Int(0); 4];
            for (index, operand) in row.iter().chain(factor.is_some().then_some(&factor)).enumerate() {
                let own = if Some(index) == condition { DType::Bool } else { computed };
                // A missing bound is one that changes nothing.
                let unbounded = Value::Float(if index == 1 { f64::NEG_INFINITY } else { f64::INFINITY });
                operands[index] = match operand {
                    None if computed == DType::Bool => (index == 2).into(),
                    operand => operand.unwrap_or(unbounded).computed_as(own),
                };
            }
            op.want(operands, computed)
        };
        Plan { form, rank, kinds, common, result: op.result(computed), options }.case(draw, &value, &want)
    }
}
