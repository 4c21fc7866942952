//! `#[reduction]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Error, Item, ItemMod, Type};

use crate::attributes::Attributes;
use crate::common::{Form, Op, Receiver, formula_impl, functions, head, private, tuple};
use crate::signature::{Formula, Mode, Param};

const ARGUMENTS: &[&str] =
    &["name", "unlisted", "bools", "no_promotion", "any_destination", "wide", "wide_integers", "keeps_width"];

struct Stages {
    /// `map` or `fold`.
    first: Formula,
    combine: Formula,
    finish: Formula,
    empty: Option<Formula>,
}

impl Stages {
    fn all(&self) -> Vec<&Formula> {
        [&self.first, &self.combine, &self.finish].into_iter().chain(&self.empty).collect()
    }
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let attributes = Attributes::parse(arguments, ARGUMENTS)?;
    let module = match syn::parse2(item)? {
        Item::Mod(module) => module,
        other => {
            return Err(Error::new_spanned(
                head(&other),
                "`#[reduction]` goes on a module with `map`, `combine` and `finish`",
            ));
        }
    };
    let stages = stages(&module)?;
    let results = stages.finish.results()?;
    if results.is_empty() {
        return Err(Error::new_spanned(stages.finish.name(), "`finish` must return the result: add `-> T`"));
    }
    let narrower = |stage: &&Formula| stage.serves.iter().zip(stages.first.serves).any(|(&own, needed)| needed && !own);
    if let Some(stage) = stages.all().into_iter().find(narrower) {
        let message = format!("give this the bound of `{}`", stages.first.name());
        return Err(Error::new_spanned(&stage.function.sig.generics, message));
    }
    check_states(&stages)?;
    let (name, visibility, docs) = (module.ident, module.vis, module.attrs);
    let results = stages.first.serves.map(|served| served.then(|| results.clone()));
    let op = Op { name, visibility, docs, attributes, params: params(&stages)?, results };
    op.validate(&stages.all())?;

    let (name, signature, summary, has_empty) = (&op.name, op.signature(), op.summary(), stages.empty.is_some());
    let definition = op.definition(
        // A state is how a reduction works, which must stay free to change.
        (&stages.all(), quote!(pub(crate))),
        &forms(&op),
        &quote!(::polyop::kernel::ReductionOp),
        &quote!(::polyop::kernel::ReductionOp::new::<#name>(#signature, #has_empty)),
    );
    let schema = quote!(::polyop::table::Schema::reduction(::core::module_path!(), #summary, #name::op()));
    let (glue, schema) =
        (glue(&op, &stages), (!op.attributes.unlisted).then(|| quote!(::polyop::__private::schema!(#schema);)));
    Ok(quote!(#definition #glue #schema ::polyop::__private::register_reduction!(#name);))
}

fn stages(module: &ItemMod) -> syn::Result<Stages> {
    let mut found = [None, None, None, None];
    for function in functions(module)? {
        let name = function.sig.ident.clone();
        let (slot, states) = match name.to_string().as_str() {
            "map" | "fold" => (0, 0),
            "combine" => (1, 2),
            "finish" => (2, 1),
            "empty" => (3, 0),
            _ => {
                return Err(Error::new_spanned(
                    name,
                    "write `map` (or `fold`), `combine`, `finish` or `empty`; helpers go outside",
                ));
            }
        };
        if found[slot].replace(Formula::parse(function, states)?).is_some() {
            return Err(Error::new_spanned(name, "this step is already written; `map` and `fold` are alternatives"));
        }
    }
    let [first, combine, finish, empty] = found;
    let missing = |example: &str| Error::new_spanned(&module.ident, format!("add `{example}`"));
    Ok(Stages {
        first: first.ok_or_else(|| missing("fn map<T: Float>(x: T) -> T"))?,
        combine: combine.ok_or_else(|| missing("fn combine<T: Float>(a: T, b: T) -> T"))?,
        finish: finish.ok_or_else(|| missing("fn finish<T: Float>(state: T) -> T"))?,
        empty,
    })
}

/// rustc refuses a step with another state too, but its message points at the macro.
fn check_states(Stages { first, combine, finish, empty }: &Stages) -> syn::Result<()> {
    let state = first.state_given()?;
    let check = |stage: &Formula, ty: &Type| {
        if stage.spelling(ty) == first.spelling(state) {
            return Ok(());
        }
        let state = state.to_token_stream().to_string().replace(' ', "").replace(',', ", ");
        Err(Error::new_spanned(ty, format!("write `{state}`, the state that `{}` gives", first.name())))
    };
    for stage in [combine, finish] {
        stage.states_taken().try_for_each(|ty| check(stage, ty))?;
    }
    [combine].into_iter().chain(empty).try_for_each(|stage| check(stage, stage.state_given()?))
}

/// The parameters of every stage, each once.
fn params(stages: &Stages) -> syn::Result<Vec<Param>> {
    let mut params: Vec<Param> = Vec::new();
    for (index, stage) in stages.all().into_iter().enumerate() {
        for param in &stage.params {
            let per_element = matches!(param.mode, Mode::Input | Mode::Position);
            let problem = match param.mode {
                Mode::Optional | Mode::Mutable => {
                    Some("a reduction's operands are neither `&mut` nor `Option`: write `T`")
                }
                Mode::Input | Mode::Option(_) if ["dim", "keepdim"].contains(&&*param.label()) => {
                    Some("every reduction has `dim` and `keepdim` already: choose another name")
                }
                _ if per_element && index > 0 => {
                    Some("only `map` or `fold` sees operands: mark this `#[option]` or `#[count]`")
                }
                _ if param.is_run && !(per_element && stage.name() == "fold") => {
                    Some("only the operands of `fold` are runs: write `T`")
                }
                _ if per_element && stage.name() == "fold" && !param.is_run => {
                    Some("`fold` takes each operand as `impl Run<T>`")
                }
                _ => None,
            };
            if let Some(problem) = problem {
                return Err(Error::new_spanned(&param.name, problem));
            }
            match params.iter_mut().find(|known| known.label() == param.label()) {
                Some(known) if !known.same_as(param) => {
                    return Err(Error::new_spanned(
                        &param.name,
                        "another step has this name with another type or marker: make them alike, or rename one",
                    ));
                }
                Some(known) => known.merge(param)?,
                None => params.push(param.clone()),
            }
        }
    }
    Ok(params)
}

/// A category of dtypes, and the type of its lanes.
type Kind<'a> = (usize, &'a TokenStream);

fn glue(op: &Op, stages: &Stages) -> TokenStream {
    let (name, io, item, path) = (&op.name, private("io"), private("item"), quote!(::polyop::__private));
    let state = private("state");
    let call = |stage: &Formula, (category, lanes): Kind<'_>, states: &[TokenStream]| {
        let arguments = stage.params.iter().map(|param| {
            let index = op.params.iter().position(|known| known.label() == param.label());
            let ty = param.role.lanes(category, lanes);
            match param.mode {
                _ if param.is_run => quote!(#path::load_run::<_, #ty>(#io, #index)),
                Mode::Input | Mode::Position => quote!(<#ty as #path::Value<_>>::load(#io, #index, #item)),
                _ => quote!(<#ty as #path::Value<_>>::load(#io, #index, 0)),
            }
        });
        let function = stage.name();
        quote!(#name::#function::<#lanes>(#(#states,)* #(#arguments),*))
    };
    let states = [op.params.len(), op.params.len() + 1].map(|input| quote!(#path::load_state(#io, #input, #state)));
    let keep = |value: TokenStream| quote!(#path::store_state(#io, #value, #state););
    let stage = |stage: &str, outputs: usize, body: &dyn Fn(Kind<'_>) -> TokenStream| {
        let ty = format_ident!("__{stage}");
        let glue = formula_impl(&quote!(#ty), op.serves(), (op.params.len() + 2, outputs), |category, lanes| {
            let (first, body) = (call(&stages.first, (category, &lanes), &[]), body((category, &lanes)));
            quote! {
                #[allow(unused_variables)]
                let #state = #path::state_of(|| { let #item = 0_usize; #first });
                #body
            }
        });
        quote!(#[derive(::core::fmt::Debug)] pub struct #ty; #glue)
    };
    let fold = stage("Fold", 1, &|kind| {
        let first = call(&stages.first, kind, &[]);
        let (a, b) = (private("a"), private("b"));
        let combine = call(&stages.combine, kind, &[quote!(#a), quote!(#b)]);
        let mapped =
            quote!(::polyop::lanes::Run::reduce(#path::run_of(#io.run_len(), move |#item| #first), |#a, #b| #combine));
        keep(if stages.first.name() == "fold" { first } else { mapped })
    });
    let combine = stage("Combine", 1, &|kind| keep(call(&stages.combine, kind, &states)));
    let empty = stage("Empty", 1, &|kind| stages.empty.as_ref().map_or(quote!(), |empty| keep(call(empty, kind, &[]))));
    let finish = stage("Finish", op.result_count(), &|kind| {
        op.store_results(&call(&stages.finish, kind, &states[..1]), 0, kind.0, kind.1)
    });
    quote! {
        const _: () = {
            #fold #combine #empty #finish
            impl #path::Stages for #name {
                type Fold = __Fold;
                type Combine = __Combine;
                type Empty = __Empty;
                type Finish = __Finish;
            }
        };
    }
}

fn forms(op: &Op) -> Vec<Form> {
    let dims = private("dims");
    let form = |method, suffix, doc: &str, outs: Vec<syn::Ident>| {
        let operands = op.params.iter().filter(|param| param.is_operand());
        let mut arguments: Vec<_> =
            operands.map(|param| (param.name.clone(), quote!(impl ::polyop::AsOperand))).collect();
        let receiver = (outs.is_empty() && !arguments.is_empty()).then_some(Receiver::Read);
        arguments.push((dims.clone(), quote!(impl ::core::convert::Into<::polyop::Dims>)));
        arguments.extend(outs.iter().map(|out| (out.clone(), quote!(&mut impl ::polyop::Destination))));
        let created = op.result_count() - outs.len();
        let (returns, body) =
            (tuple(&vec![quote!(::polyop::Tensor); created]), op.apply(None, &quote!(&#dims.into(),), &outs, created));
        Form { method, function: Some(op.named("", suffix)), doc: doc.into(), arguments, returns, body, receiver }
    };
    vec![
        form("call", "", "Reduces `dims`.", Vec::new()),
        form("call_out", "_out", "Writes to the last argument.", op.outs()),
    ]
}
