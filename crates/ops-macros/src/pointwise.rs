//! Expands `#[pointwise]` into an op's functions, its options and its registration.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, Ident, Item};

use crate::attributes::Attributes;
use crate::common::{Form, Op, Receiver, formula_impl, functions, head, private, store_results, tuple, unpack};
use crate::signature::{Formula, Mode, Param, Role};

const ARGUMENTS: &[&str] = &[
    "name",
    "unlisted",
    "bools",
    "no_promotion",
    "comparison",
    "by_order",
    "any_destination",
    "needs_an_optional",
    "wide",
    "keeps_width",
    "modes",
    "__special_cases",
];

pub fn expand(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let (op, formulas) = parse(Attributes::parse(arguments, ARGUMENTS)?, syn::parse2(item)?)?;
    let (name, signature) = (&op.name, op.signature());
    let substitutes = op.attributes.by_order.then(|| quote!(.with_substitutes(::polyop::__private::exactly_ordered)));
    let special = op.attributes.special_cases.as_ref().map(|find| quote!(.with_special_cases(#find)));
    let definition = op.definition(
        (&formulas.iter().collect::<Vec<_>>(), quote!(pub)),
        (&forms(&op), &[]),
        &quote!(::polyop::kernel::PointwiseOp),
        &quote!(::polyop::kernel::PointwiseOp::new(#signature, ::polyop::__private::trace::<#name>)#substitutes #special),
    );
    let (glue, schema) = (glue(&op, &formulas), (!op.attributes.unlisted).then(|| schema(&op)));
    Ok(quote!(#definition #glue #schema ::polyop::__private::register!(pointwise #name);))
}

fn parse(attributes: Attributes, item: Item) -> syn::Result<(Op, Vec<Formula>)> {
    let (name, visibility, docs, formulas) = match item {
        Item::Fn(mut function) => {
            let docs = function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
            let (name, visibility) = (function.sig.ident.clone(), function.vis.clone());
            let mut formula = Formula::parse(function, 0)?;
            formula.function.sig.ident = Ident::new("formula", name.span());
            (name, visibility, docs, vec![formula])
        }
        Item::Mod(module) => {
            let formulas = functions(&module)?.into_iter().map(|function| Formula::parse(function, 0));
            (module.ident, module.vis, module.attrs, formulas.collect::<syn::Result<_>>()?)
        }
        other => {
            return Err(Error::new_spanned(head(&other), "`#[pointwise]` goes on a function, or on a module of them"));
        }
    };
    let first = formulas
        .first()
        .ok_or_else(|| Error::new_spanned(&name, "add a formula, such as `fn float<T: Float>(x: T) -> T`"))?;
    let mut op = Op { name, visibility, docs, attributes, params: first.params.clone(), results: Default::default() };
    for formula in &formulas {
        let results = formula.results()?;
        let alike =
            formula.params.len() == op.params.len() && formula.params.iter().zip(&op.params).all(|(a, b)| a.same_as(b));
        if !alike || results.len() != first.results()?.len() {
            let message = format!("give this the parameters, and as many results, as `{}`", first.name());
            return Err(Error::new_spanned(formula.name(), message));
        }
        op.params.iter_mut().zip(&formula.params).try_for_each(|(known, param)| known.merge(param))?;
        for category in (0..4).filter(|&category| formula.serves[category]) {
            if op.results[category].replace(results.clone()).is_some() {
                let kind = ["bools", "integers", "floats", "complex numbers"][category];
                return Err(Error::new_spanned(
                    &formula.function.sig.generics,
                    format!("{kind} already have a formula: narrow a bound"),
                ));
            }
        }
    }
    if let Some(param) = op.params.iter().find(|param| param.is_run || matches!(param.mode, Mode::Count)) {
        return Err(Error::new_spanned(&param.name, "`Run` and `#[count]` belong in a `#[reduction]`"));
    }
    if op.result_count() == 0 && mutables(&op).is_empty() {
        return Err(Error::new_spanned(
            &op.name,
            "this op has no effect: return a value, or take an operand as `&mut T`",
        ));
    }
    if op.attributes.has("needs_an_optional") && !op.params.iter().any(|param| matches!(param.mode, Mode::Optional)) {
        return Err(Error::new_spanned(&op.name, "`needs_an_optional` needs an `Option<T>`: add one, or remove it"));
    }
    let is_pair =
        op.params.len() == 2 && op.params.iter().all(|p| matches!(p.mode, Mode::Input) && p.role == Role::Common);
    let gives_masks = op.results.iter().flatten().flatten().all(|&role| role == Role::Mask);
    if op.attributes.by_order && !(is_pair && gives_masks && op.attributes.has("comparison") && op.serves()[2]) {
        let message = "`by_order` needs `comparison`, and a formula for floats such as `fn(a: T, b: T) -> T::Mask`";
        return Err(Error::new_spanned(&op.name, message));
    }
    op.validate(&formulas.iter().collect::<Vec<_>>())?;
    Ok((op, formulas))
}

fn mutables(op: &Op) -> Vec<Ident> {
    op.params.iter().filter(|param| matches!(param.mode, Mode::Mutable)).map(|param| param.name.clone()).collect()
}

/// Loads every input, calls the formula, and only then stores, since an output may also be an input.
fn glue(op: &Op, formulas: &[Formula]) -> TokenStream {
    let (name, io, mutables) = (&op.name, private("io"), mutables(op));
    let options = (0..).zip(&op.params).filter(|(_, param)| matches!(param.mode, Mode::Option(_)));
    formula_impl(
        &quote!(#name),
        op.serves(),
        (op.params.len(), mutables.len() + op.result_count(), options.map(|(index, _)| 1 << index).sum()),
        |category, lanes| {
            let function = formulas.iter().find(|formula| formula.serves[category]).map(Formula::name);
            let (loads, arguments): (Vec<_>, Vec<_>) = (op.params.iter().enumerate())
                .map(|(index, Param { name, mode, role, .. })| {
                    let ty = role.lanes(category, &lanes);
                    let load = quote!(<#ty as ::polyop::__private::Value<_>>::load(#io, #index));
                    match mode {
                        Mode::Mutable => (quote!(let mut #name = #load;), quote!(&mut #name)),
                        Mode::Optional => (quote!(), quote!(::polyop::__private::load_optional::<_, #ty>(#io, #index))),
                        Mode::Lookup => {
                            (quote!(), quote!(::polyop::__private::lookup_of::<_, #ty>(#io.entries(#index))))
                        }
                        _ => (quote!(), load),
                    }
                })
                .unzip();
            let call = quote!(#name::#function::<#lanes>(#(#arguments),*));
            let roles = op.results[category].as_deref().unwrap_or_default();
            let (results, indices) =
                (store_results(roles, &call, mutables.len(), (category, &lanes)), 0..mutables.len());
            quote!(#(#loads)* #results #(::polyop::__private::Value::store(#mutables, #io, #indices);)*)
        },
    )
}

fn schema(op: &Op) -> TokenStream {
    let (name, summary) = (&op.name, op.summary());
    let modes = op.attributes.modes.as_ref().map_or(quote!(None), |(option, modes)| {
        let (option, values, ops) =
            (option.to_string(), modes.iter().map(|m| m.0.to_string()), modes.iter().map(|m| &m.1));
        quote!(Some((#option, &[#((#values, #ops::op())),*])))
    });
    quote! {
        ::polyop::__private::schema!(
            ::polyop::table::Schema::pointwise(::core::module_path!(), #summary, #name::op(), ::core::option::Option::#modes)
        );
    }
}

/// Where a form's results go.
#[derive(Clone, Copy, PartialEq)]
enum Results {
    New,
    InPlace,
    Out,
}

fn forms(op: &Op) -> Vec<Form> {
    let first = op.params.iter().find(|param| param.is_operand());
    let kinds: &[Results] = if !mutables(op).is_empty() {
        &[Results::InPlace]
    } else if op.result_count() == 1 && first.is_some_and(|param| matches!(param.mode, Mode::Input)) {
        &[Results::New, Results::InPlace, Results::Out]
    } else {
        &[Results::New, Results::Out]
    };
    [false, true].into_iter().flat_map(|foreach| kinds.iter().map(move |&kind| form(op, kind, foreach))).collect()
}

fn form(op: &Op, kind: Results, foreach: bool) -> Form {
    let operands: Vec<_> = op.params.iter().filter(|param| param.is_operand()).map(|param| &param.name).collect();
    let mutables = mutables(op);
    let overwritten = operands.first().copied().filter(|_| kind == Results::InPlace && mutables.is_empty());
    let outs = if kind == Results::Out { op.outs() } else { Vec::new() };
    let created = if kind == Results::New || !mutables.is_empty() { op.result_count() } else { 0 };
    let targets: Vec<Ident> = mutables.iter().chain(overwritten).chain(&outs).cloned().collect();

    let (read, written, result) = match foreach {
        true => (
            quote!(impl ::polyop::AsOperandList),
            quote!(&mut [impl ::polyop::Destination]),
            quote!(::std::vec::Vec<::polyop::Tensor>),
        ),
        false => (quote!(impl ::polyop::AsOperand), quote!(&mut impl ::polyop::Destination), quote!(::polyop::Tensor)),
    };
    let typed = |name: &Ident| (name.clone(), if targets.contains(name) { written.clone() } else { read.clone() });
    let body = if foreach {
        let lists = op.operand_values(overwritten);
        unpack(&quote!(Self::op().apply_each(&[#(#lists),*], &[#(::polyop::__private::targets(#targets)),*])), created)
    } else {
        op.apply(overwritten, &quote!(), &targets, created)
    };
    let (method, suffix, action) = match kind {
        Results::New => (["call", "foreach"], "", "Gives new results".to_owned()),
        Results::InPlace => (["call_", "foreach_"], "_", format!("Overwrites `{}`", quote!(#(#targets),*))),
        Results::Out => (["call_out", "foreach_out"], "_out", "Writes to the last argument".to_owned()),
    };
    let receiver = operands.first().filter(|_| !foreach && kind != Results::Out);
    Form {
        method: method[usize::from(foreach)],
        function: match (foreach, kind) {
            (true, Results::Out) => None,
            (true, _) => Some(format_ident!("foreach_{}{suffix}", op.name)),
            (false, _) => Some(op.named("", suffix)),
        },
        doc: format!("{action}{}.", if foreach { ", at each index of the lists" } else { "" }),
        arguments: operands.iter().copied().chain(&outs).map(typed).collect(),
        returns: tuple(&vec![result; created]),
        body,
        receiver: receiver.map(|name| if targets.contains(name) { Receiver::Write } else { Receiver::Read }),
    }
}
