//! `#[reduction]`, `#[rowwise]` and `#[scan]`. Each takes a module of steps, of which they share all but `apply`.

mod glue;
mod parse;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use self::parse::Module;
use crate::common::{Form, Op, Receiver, private, tuple};
use crate::signature::{Mode, Param};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Reduction,
    Rowwise,
    Scan,
}

impl Kind {
    /// The name of its macro.
    fn name(self) -> &'static str {
        ["reduction", "rowwise", "scan"][self as usize]
    }
}

const SWITCHES: [(&str, &str); 2] = [
    ("reverse", "Scans from the end of `dim` to its start."),
    ("exclusive", "Leaves each element out of its own result. The first result is that of no elements."),
];

pub fn expand(kind: Kind, arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let module = Module::parse(kind, arguments, item)?;
    let Module { op, steps, .. } = &module;
    let (name, signature, has_empty) = (&op.name, op.signature(), steps.empty.is_some());
    let (op_type, arguments) = match kind {
        Kind::Reduction => (quote!(ReductionOp), quote!(#signature, #has_empty)),
        Kind::Rowwise => (quote!(RowwiseOp), rowwise_parts(&module)),
        Kind::Scan => (quote!(ScanOp), quote!(#signature, #has_empty)),
    };
    let definition = op.definition(
        // A state is how an op works, which must stay free to change.
        (&steps.all(), quote!(pub(crate))),
        (&forms(kind, op), if kind == Kind::Scan { &SWITCHES } else { &[] }),
        &quote!(::polyop::kernel::#op_type),
        &quote!(::polyop::kernel::#op_type::new::<#name>(#arguments)),
    );
    let (kind, summary, glue) = (format_ident!("{}", kind.name()), op.summary(), glue::glue(&module));
    let schema = quote!(::polyop::table::Schema::#kind(::core::module_path!(), #summary, #name::op()));
    let schema = (!op.attributes.unlisted).then(|| quote!(::polyop::__private::schema!(#schema);));
    Ok(quote!(#definition #glue #schema ::polyop::__private::register!(#kind #name);))
}

/// The signatures of a row-wise op, of its reduction and of its elementwise op, and the parameters that the reduction
/// reads.
fn rowwise_parts(Module { op, steps, finished, .. }: &Module) -> TokenStream {
    let reduction = op.signature_with(&op.params, &op.serves().map(|served| served.then(|| finished.clone())));
    let value = |&role| Param { name: private("row"), role, mode: Mode::Input, is_run: false };
    let params: Vec<_> = op.params.iter().cloned().chain(finished.iter().map(value)).collect();
    let (own, pointwise) = (op.signature(), op.signature_with(&params, &op.results));
    let read = [&steps.first, &steps.combine, &steps.finish].into_iter().flat_map(|step| &step.params);
    let reduced = read.fold(0_u32, |bits, param| bits | 1 << op.index_of(param));
    quote!([#own, #reduction, #pointwise], #reduced)
}

fn forms(kind: Kind, op: &Op) -> Vec<Form> {
    let axis = private(if kind == Kind::Scan { "dim" } else { "dims" });
    let (axis_type, axis_value) = match kind {
        Kind::Scan => (quote!(isize), quote!((#axis, self.reverse, self.exclusive),)),
        _ => (quote!(impl ::polyop::IntoDims), quote!(&#axis.into(),)),
    };
    let operands: Vec<_> = op.params.iter().filter(|param| param.is_operand()).collect();
    let form = |method, suffix, doc: String, overwritten: Option<&syn::Ident>, outs: Vec<syn::Ident>| {
        let (read, written) = (quote!(impl ::polyop::AsOperand), quote!(&mut impl ::polyop::Destination));
        let typed =
            |name: &syn::Ident| (name.clone(), if overwritten == Some(name) { &written } else { &read }.clone());
        let mut arguments: Vec<_> = operands.iter().map(|param| typed(&param.name)).collect();
        let receiver = if overwritten.is_some() { Receiver::Write } else { Receiver::Read };
        let receiver = (outs.is_empty() && !arguments.is_empty()).then_some(receiver);
        arguments.push((axis.clone(), axis_type.clone()));
        arguments.extend(outs.iter().map(|out| (out.clone(), written.clone())));
        let targets: Vec<_> = overwritten.into_iter().chain(&outs).cloned().collect();
        let created = op.result_count() - targets.len();
        let (returns, body) =
            (tuple(&vec![quote!(::polyop::Tensor); created]), op.apply(overwritten, &axis_value, &targets, created));
        Form { method, function: Some(op.named("", suffix)), doc, arguments, returns, body, receiver }
    };
    let action = ["Reduces `dims`.", "Works along `dims`.", "Scans along `dim`."][kind as usize];
    let has_in_place =
        |first: &&&Param| kind != Kind::Reduction && op.result_count() == 1 && matches!(first.mode, Mode::Input);
    let in_place = operands.first().filter(has_in_place).map(|first| &first.name);
    [form("call", "", action.into(), None, Vec::new())]
        .into_iter()
        .chain(in_place.map(|name| form("call_", "_", format!("Overwrites `{name}`."), Some(name), Vec::new())))
        .chain([form("call_out", "_out", "Writes to the last argument.".into(), None, op.outs())])
        .collect()
}
