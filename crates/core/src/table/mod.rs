//! The table of ops, for listing them and calling them by name.
//!
//! ```
//! use polyop::prelude::*;
//! use polyop::table::{self, Argument};
//!
//! let x = Tensor::from_vec(vec![1.0_f32, 2.0], [2])?;
//! let results = table::call("add", vec![x.view().into(), 1.into()], vec![("alpha", 10.into())])?;
//! assert_eq!(results[0].to_vec::<f32>()?, [11.0, 12.0]);
//! # Ok::<(), polyop::Error>(())
//! ```

mod argument;
pub(crate) mod call;
mod pointwise;
mod rows;

pub use argument::Argument;
pub use call::{Call, Form, required};
use linkme::distributed_slice;

use crate::device::{Backend, Claim};
use crate::error::{Result, ensure, error};
use crate::formula::signature::{Mode, Signature};
use crate::pointwise::PointwiseOp;
use crate::rows::reduction::ReductionOp;
use crate::rows::rowwise::RowwiseOp;
use crate::rows::scan::ScanOp;
use crate::{DType, Tensor};

#[doc(hidden)]
#[distributed_slice]
pub static SCHEMAS: [Schema];

/// Other ops that a string option selects in a call by name: the option, and each value with its op.
type Modes = Option<(&'static str, &'static [(&'static str, &'static PointwiseOp)])>;

/// An op in the table.
#[derive(Debug)]
pub struct Schema {
    module: &'static str,
    doc: &'static str,
    body: Body,
}

#[derive(Debug)]
enum Body {
    Pointwise(&'static PointwiseOp, Modes),
    Reduction(&'static ReductionOp),
    Rowwise(&'static RowwiseOp),
    Scan(&'static ScanOp),
    Custom(Custom),
}

/// An entry for an op that is written by hand. [`register_op!`](crate::register_op) adds it.
#[derive(Clone, Copy, Debug)]
pub struct Custom {
    name: &'static str,
    parameters: &'static str,
    forms: &'static [Form],
    dtypes: fn(DType) -> bool,
    backends: fn(&Backend) -> bool,
    claims: &'static [Claim],
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
}

impl Custom {
    /// An op that `call` runs. `parameters` is for people, such as `a, b; dim=0`.
    pub const fn new(
        name: &'static str,
        parameters: &'static str,
        call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
    ) -> Self {
        Self { name, parameters, forms: &[Form::New], dtypes: |_| true, backends: |_| true, claims: &[], call }
    }

    /// The forms that it has, if not [`Form::New`] alone.
    pub const fn forms(self, forms: &'static [Form]) -> Self {
        Self { forms, ..self }
    }

    /// The dtypes that it takes, if not all.
    pub const fn dtypes(self, dtypes: fn(DType) -> bool) -> Self {
        Self { dtypes, ..self }
    }

    /// The backends that it runs on, if not all.
    pub const fn backends(self, backends: fn(&Backend) -> bool) -> Self {
        Self { backends, ..self }
    }

    /// What a backend must claim to run it.
    pub(crate) const fn claims(self, claims: &'static [Claim]) -> Self {
        Self { claims, ..self }
    }
}

/// Adds a hand-written op to the table: `register_op!("What it does.", Custom::new(..))`.
#[macro_export]
macro_rules! register_op {
    ($doc:expr, $custom:expr $(,)?) => {
        $crate::__private::schema!($crate::table::Schema::custom(::core::module_path!(), $doc, $custom));
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __schema {
    ($schema:expr) => {
        const _: () = {
            #[$crate::__private::linkme::distributed_slice($crate::table::SCHEMAS)]
            #[linkme(crate = $crate::__private::linkme)]
            static SCHEMA: $crate::table::Schema = $schema;
        };
    };
}

#[doc(hidden)]
impl Schema {
    pub const fn pointwise(module: &'static str, doc: &'static str, op: &'static PointwiseOp, modes: Modes) -> Self {
        Self { module, doc, body: Body::Pointwise(op, modes) }
    }

    pub const fn reduction(module: &'static str, doc: &'static str, op: &'static ReductionOp) -> Self {
        Self { module, doc, body: Body::Reduction(op) }
    }

    pub const fn rowwise(module: &'static str, doc: &'static str, op: &'static RowwiseOp) -> Self {
        Self { module, doc, body: Body::Rowwise(op) }
    }

    pub const fn scan(module: &'static str, doc: &'static str, op: &'static ScanOp) -> Self {
        Self { module, doc, body: Body::Scan(op) }
    }

    pub const fn custom(module: &'static str, doc: &'static str, custom: Custom) -> Self {
        Self { module, doc, body: Body::Custom(custom) }
    }
}

impl Schema {
    /// Its name.
    pub fn name(&self) -> &'static str {
        match &self.body {
            Body::Pointwise(op, _) => op.name(),
            Body::Reduction(op) => op.name(),
            Body::Rowwise(op) => op.name(),
            Body::Scan(op) => op.name(),
            Body::Custom(custom) => custom.name,
        }
    }

    /// The module that defines it. `module::name` calls it even if another op has its name.
    pub fn module(&self) -> &'static str {
        self.module
    }

    /// Whether it is one of polyop's own.
    pub fn is_builtin(&self) -> bool {
        self.module.starts_with("polyop_core::")
    }

    /// The first paragraph of its documentation.
    pub fn summary(&self) -> &'static str {
        self.doc
    }

    /// Its operands, then its options after a semicolon, as in `add(a, b; alpha=1)`.
    pub fn signature(&self) -> String {
        let parameters = match &self.body {
            Body::Pointwise(op, modes) => {
                let values = |modes: &[(&str, _)]| modes.iter().map(|mode| mode.0).collect::<Vec<_>>().join("/");
                describe(&op.signature, modes.map(|(name, modes)| format!("{name}=none/{}", values(modes))))
            }
            Body::Reduction(op) => describe(&op.signature, Some("dim, keepdim=false".into())),
            Body::Rowwise(op) => describe(&op.signature, Some("dim".into())),
            Body::Scan(op) => describe(&op.signature, Some("dim, reverse=false, exclusive=false".into())),
            Body::Custom(custom) => custom.parameters.into(),
        };
        format!("{}({parameters})", self.name())
    }

    /// The forms that it has.
    pub fn forms(&self) -> &'static [Form] {
        match &self.body {
            Body::Pointwise(op, _) => pointwise::forms(&op.signature),
            Body::Reduction(_) => &[Form::New, Form::Out],
            Body::Rowwise(op) => rows::forms(&op.signature),
            Body::Scan(op) => rows::forms(&op.signature),
            Body::Custom(custom) => custom.forms,
        }
    }

    /// The dtypes that its operands may have.
    pub fn dtypes(&self) -> Vec<DType> {
        match &self.body {
            Body::Pointwise(op, _) => op.signature.dtypes(),
            Body::Reduction(op) => op.signature.dtypes(),
            Body::Rowwise(op) => op.signature.dtypes(),
            Body::Scan(op) => op.signature.dtypes(),
            Body::Custom(custom) => DType::ALL.iter().copied().filter(|&dtype| (custom.dtypes)(dtype)).collect(),
        }
    }

    /// Whether `backend` has a kernel for it.
    pub fn runs_on(&self, backend: &Backend) -> bool {
        match &self.body {
            Body::Pointwise(op, _) => {
                op.stub().supports(backend) && self.claims().iter().all(|&claim| backend.claims(claim))
            }
            Body::Reduction(op) => op.stub().supports(backend),
            Body::Rowwise(op) => op.runs_on(backend),
            Body::Scan(op) => op.stub().supports(backend),
            Body::Custom(custom) => {
                (custom.backends)(backend) && custom.claims.iter().all(|&claim| backend.claims(claim))
            }
        }
    }

    /// The claims by which a backend promises to run it. If there are none, every backend should.
    pub fn claims(&self) -> &'static [Claim] {
        match self.body {
            Body::Pointwise(op, _) if op.signature.has_lookups() => &[Claim::Lookups],
            Body::Scan(_) => &[Claim::Scans],
            Body::Custom(custom) => custom.claims,
            _ => &[],
        }
    }

    /// The name that calls one of its forms.
    pub fn spelling(&self, form: Form) -> String {
        let (prefix, suffix) = form.affixes();
        format!("{prefix}{}{suffix}", self.name())
    }
}

fn describe(signature: &Signature, more_options: Option<String>) -> String {
    let (mut operands, mut options) = (Vec::new(), Vec::new());
    for param in signature.params {
        match param.mode {
            Mode::Input | Mode::Lookup => operands.push(param.name.to_owned()),
            Mode::Optional => operands.push(format!("{}?", param.name)),
            Mode::Mutable => operands.push(format!("&mut {}", param.name)),
            Mode::Option(default) => options.push(format!("{}={default}", param.name)),
            Mode::Limit(_) | Mode::Position | Mode::Count => {}
        }
    }
    options.extend(more_options);
    [operands.join(", "), options.join(", ")].join("; ").trim_end_matches("; ").to_owned()
}

/// Every op in the program, by name.
pub fn ops() -> Vec<&'static Schema> {
    let mut ops: Vec<_> = SCHEMAS.iter().collect();
    ops.sort_by_key(|schema| (schema.name(), schema.module));
    ops
}

/// The op and form that a name such as `add`, `add_` or `foreach_add_` calls.
///
/// A program's own op hides a built-in of the same name, so that new built-ins break nothing.
pub fn find(name: &str) -> Result<(&'static Schema, Form)> {
    let (module, bare) = name.rsplit_once("::").map_or((None, name), |(module, bare)| (Some(module), bare));
    let form_of = |schema: &Schema| {
        let spells = |form: &&Form| {
            let (prefix, suffix) = form.affixes();
            bare.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix)) == Some(schema.name())
        };
        schema.forms().iter().find(spells).copied()
    };
    let candidates = SCHEMAS.iter().filter(|schema| module.is_none_or(|module| module == schema.module));
    let mut found: Vec<_> = candidates.filter_map(|schema| Some((schema, form_of(schema)?))).collect();
    found.sort_by_key(|(schema, _)| schema.is_builtin());
    let &(schema, form) = found.first().ok_or_else(|| {
        let stem = bare.trim_start_matches("foreach_").trim_end_matches('_');
        match SCHEMAS.iter().find(|schema| schema.name() == stem && module.is_none()) {
            Some(schema) => {
                let mut forms: Vec<_> = schema.forms().iter().map(|&form| schema.spelling(form)).collect();
                forms.dedup();
                error!(Argument, "there is no op {name:?}; its forms are: {}", forms.join(", "))
            }
            None => error!(Argument, "there is no op {name:?}"),
        }
    })?;
    if let Some((other, _)) = found.get(1) {
        let (a, b) = (schema.module, other.module);
        ensure!(other.is_builtin(), Argument, "{name:?} is ambiguous; write {a}::{bare} or {b}::{bare}");
    }
    Ok((schema, form))
}

/// Calls an op by name, and gives the tensors that it created.
///
/// An in-place form writes to its first operand, and the option `out` gives a destination: pass those as
/// [`Argument::Mut`]. An operand may also be given by name among the options.
pub fn call<'a>(name: &str, operands: Vec<Argument<'a>>, options: Vec<(&'a str, Argument<'a>)>) -> Result<Vec<Tensor>> {
    Call::new(name, operands, options)?.run()
}
