//! The attribute macros of polyop. They are documented where `polyop` re-exports them.

mod attributes;
mod common;
mod formula;
mod inline;
mod pointwise;
mod rows;
mod signature;

use proc_macro::TokenStream;
use quote::ToTokens;
use rows::Kind;

fn expand(result: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    result.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Turns a formula into an elementwise op.
#[proc_macro_attribute]
pub fn pointwise(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(pointwise::expand(arguments.into(), item.into()))
}

/// Turns a module of formulas into a reduction.
#[proc_macro_attribute]
pub fn reduction(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(rows::expand(Kind::Reduction, arguments.into(), item.into()))
}

/// Turns a module of formulas into a row-wise op.
#[proc_macro_attribute]
pub fn rowwise(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(rows::expand(Kind::Rowwise, arguments.into(), item.into()))
}

/// Turns a module of formulas into a scan.
#[proc_macro_attribute]
pub fn scan(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(rows::expand(Kind::Scan, arguments.into(), item.into()))
}

/// Marks a helper function that formulas call.
#[proc_macro_attribute]
pub fn formula(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(formula::expand(arguments.into(), item.into(), true))
}

/// Marks a helper function that formulas call.
#[proc_macro_attribute]
pub fn formula_unoptimised(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(formula::expand(arguments.into(), item.into(), false))
}

/// Forces inlining of every function and closure in an item.
#[proc_macro_attribute]
pub fn inlined(_: TokenStream, item: TokenStream) -> TokenStream {
    expand(syn::parse(item).map(|item| inline::force(item).into_token_stream()))
}

/// Stands in for `inlined` without optimisation, where forced inlining only makes huge stack frames.
#[proc_macro_attribute]
pub fn inlined_unoptimised(_: TokenStream, item: TokenStream) -> TokenStream {
    item
}
