//! The arguments of an op's macro, as in `#[pointwise(bools)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::parse::Parser;
use syn::{Ident, LitStr, Path};

/// The fields of the core's `Flags`.
const FLAGS: [&str; 8] = [
    "bools",
    "no_promotion",
    "comparison",
    "any_destination",
    "needs_an_optional",
    "wide",
    "wide_integers",
    "keeps_width",
];

#[derive(Default)]
pub struct Attributes {
    flags: Vec<&'static str>,
    /// The name in the op table and in errors, if not the Rust name.
    pub name: Option<LitStr>,
    /// Neither in the op table nor a method.
    pub unlisted: bool,
    /// The result depends only on how the two operands are ordered.
    pub by_order: bool,
    /// For built-ins: a function that finds a cheaper op for some operands.
    pub special_cases: Option<Path>,
    /// A string option of calls by name, and the op that each value selects.
    pub modes: Option<(Ident, Vec<(Ident, Path)>)>,
}

impl Attributes {
    /// Parses the arguments, of which the macro takes those in `allowed`.
    pub fn parse(arguments: TokenStream, allowed: &[&str]) -> syn::Result<Self> {
        let mut attributes = Self::default();
        let parser = syn::meta::parser(|meta| {
            match allowed.iter().copied().find(|name| meta.path.is_ident(name)) {
                Some("name") => attributes.name = Some(meta.value()?.parse()?),
                Some("unlisted") => attributes.unlisted = true,
                Some("by_order") => attributes.by_order = true,
                Some("__special_cases") => attributes.special_cases = Some(meta.value()?.parse()?),
                Some("modes") => meta.parse_nested_meta(|option| {
                    let modes = &mut attributes.modes.insert((option.path.require_ident()?.clone(), Vec::new())).1;
                    option.parse_nested_meta(|mode| {
                        modes.push((mode.path.require_ident()?.clone(), mode.value()?.parse()?));
                        Ok(())
                    })
                })?,
                Some(flag) => attributes.flags.extend(FLAGS.iter().find(|known| **known == flag)),
                None => {
                    let public: Vec<_> = allowed.iter().copied().filter(|name| !name.starts_with('_')).collect();
                    return Err(meta.error(format!("unknown argument: write one of `{}`", public.join("`, `"))));
                }
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        Ok(attributes)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn flags(&self) -> TokenStream {
        let (names, values) = (FLAGS.map(|flag| format_ident!("{flag}")), FLAGS.map(|flag| self.has(flag)));
        quote!(::polyop::__private::Flags { #(#names: #values),* })
    }
}
