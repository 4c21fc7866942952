//! The formula of each stage, which loads a step's arguments, calls it and stores what it gives.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Kind;
use super::parse::Module;
use crate::common::{formula_impl, private, store_results, tuple};
use crate::signature::{Formula, Mode};

/// A category of dtypes, and the type of its lanes.
type Lanes<'a> = (usize, &'a TokenStream);

pub fn glue(Module { kind, op, steps, finished }: &Module) -> TokenStream {
    let (name, path, params) = (&op.name, quote!(::polyop::__private), op.params.len());
    let (io, item, state) = (private("io"), private("item"), private("state"));
    // In a `map` over a run, `item` picks the element.
    let call = |step: &Formula, (category, lanes): Lanes<'_>, leading: &[TokenStream], is_in_run: bool| {
        let arguments = step.params.iter().map(|param| {
            let (index, ty) = (op.index_of(param), param.role.lanes(category, lanes));
            let run = quote!(#path::load_run::<_, #ty>(#io, #index));
            match param.mode {
                _ if param.is_run => run,
                Mode::Input | Mode::Position if is_in_run => quote!(::polyop::lanes::Run::get(#run, #item)),
                Mode::Optional => quote!(#path::load_optional::<_, #ty>(#io, #index)),
                _ => quote!(<#ty as #path::Value<_>>::load(#io, #index)),
            }
        });
        let function = step.name();
        quote!(#name::#function::<#lanes>(#(#leading,)* #(#arguments),*))
    };
    let states = [params, params + 1].map(|input| quote!(#path::load_state(#io, #input, #state)));
    let keep = |value: TokenStream| quote!(#path::store_state(#io, #value, #state););
    let stage = |stage: &str, outputs: usize, body: &dyn Fn(Lanes<'_>) -> TokenStream| {
        let ty = format_ident!("__{stage}");
        let glue = formula_impl(&quote!(#ty), op.serves(), (params + 2, outputs, 0), |category, lanes| {
            let (first, body) = (call(&steps.first, (category, &lanes), &[], false), body((category, &lanes)));
            quote! {
                #[allow(unused_variables)]
                let #state = #path::state_of(|| #first);
                #body
            }
        });
        quote!(#[derive(::core::fmt::Debug)] pub struct #ty; #glue)
    };

    let fold = stage("Fold", 1, &|lanes| {
        if *kind == Kind::Scan || steps.first.name() == "fold" {
            return keep(call(&steps.first, lanes, &[], false));
        }
        let (a, b, map) = (private("a"), private("b"), call(&steps.first, lanes, &[], true));
        let combine = call(&steps.combine, lanes, &[quote!(#a), quote!(#b)], false);
        keep(quote!(::polyop::lanes::Run::reduce(#path::run_of(#io.run_len(), move |#item| #map), |#a, #b| #combine)))
    });
    let combine = stage("Combine", 1, &|lanes| keep(call(&steps.combine, lanes, &states, false)));
    let empty = |lanes: Lanes<'_>| steps.empty.as_ref().map_or(quote!(), |empty| keep(call(empty, lanes, &[], false)));
    let empty = stage("Empty", 1, &empty);
    let finish = stage("Finish", finished.len(), &|lanes| {
        store_results(finished, &call(&steps.finish, lanes, &states[..1], false), 0, lanes)
    });
    let apply = steps.apply.as_ref().map(|apply| {
        let numbers = (0..).zip(&op.params).filter(|(_, param)| matches!(param.mode, Mode::Option(_) | Mode::Count));
        let slots = (params + finished.len(), op.result_count(), numbers.map(|(index, _)| 1 << index).sum());
        formula_impl(&quote!(#name), op.serves(), slots, |category, lanes| {
            let types = finished.iter().map(|role| role.lanes(category, &lanes));
            let row: Vec<_> =
                (params..).zip(types).map(|(index, ty)| quote!(<#ty as #path::Value<_>>::load(#io, #index))).collect();
            let results = op.results[category].as_deref().unwrap_or_default();
            store_results(results, &call(apply, (category, &lanes), &[tuple(&row)], false), 0, (category, &lanes))
        })
    });
    let operands = steps.first.params.iter().filter(|param| param.is_operand() || matches!(param.mode, Mode::Position));
    let streamed: u32 = operands.map(|param| 1 << op.index_of(param)).sum();
    quote! {
        const _: () = {
            #fold #combine #empty #finish #apply
            impl #path::Stages for #name {
                const STREAMED: u32 = #streamed;
                type Fold = __Fold;
                type Combine = __Combine;
                type Empty = __Empty;
                type Finish = __Finish;
            }
        };
    }
}
