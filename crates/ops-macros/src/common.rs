//! The parts of an op's expansion that all kinds of op share.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, Ident, Item, ItemFn, ItemMod, Lit, Meta, Visibility};

use crate::attributes::Attributes;
use crate::signature::{Formula, Mode, Param, Role};

const MAX_OPERANDS: usize = 16;
/// Which inputs are absent is a `u32`, and a reduction's states are two more inputs.
pub const MAX_PARAMS: usize = 30;
const OWN_METHODS: [&str; 8] = ["with", "op", "call", "call_", "call_out", "foreach", "foreach_", "foreach_out"];

pub struct Op {
    pub name: Ident,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    pub attributes: Attributes,
    pub params: Vec<Param>,
    /// The results for each category that has a formula.
    pub results: [Option<Vec<Role>>; 4],
}

/// A way to call an op: a method of its options, and a function that uses the defaults.
pub struct Form {
    pub method: &'static str,
    pub function: Option<Ident>,
    pub doc: String,
    pub arguments: Vec<(Ident, TokenStream)>,
    pub returns: TokenStream,
    pub body: TokenStream,
    /// The receiver, if the function is also a method of tensors.
    pub receiver: Option<Receiver>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Read,
    Write,
}

/// The functions in an op's module.
pub fn functions(module: &ItemMod) -> syn::Result<Vec<ItemFn>> {
    let (_, items) =
        module.content.as_ref().ok_or_else(|| Error::new_spanned(module, "write the module's body here"))?;
    let function = |item: &Item| match item {
        Item::Fn(function) => Ok(function.clone()),
        other => {
            Err(Error::new_spanned(head(other), "only formulas go in here: move this outside, where they can see it"))
        }
    };
    items.iter().map(function).collect()
}

/// The keyword of an item, which an error marks in place of all its lines.
pub fn head(item: &Item) -> &dyn quote::ToTokens {
    match item {
        Item::Fn(item) => &item.sig.fn_token,
        Item::Mod(item) => &item.mod_token,
        Item::Struct(item) => &item.struct_token,
        Item::Impl(item) => &item.impl_token,
        other => other,
    }
}

/// A local name that cannot meet one of the user's.
pub fn private(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// `()`, the one item, or a tuple.
pub fn tuple(items: &[impl quote::ToTokens]) -> TokenStream {
    if let [only] = items { quote!(#only) } else { quote!((#(#items),*)) }
}

/// Implements `Formula` for a type. `body` gets a category that is served, and its lane type.
pub fn formula_impl(
    ty: &TokenStream,
    serves: [bool; 4],
    (inputs, outputs, options): (usize, usize, u32),
    body: impl Fn(usize, TokenStream) -> TokenStream,
) -> TokenStream {
    let (io, machine, path) = (private("io"), format_ident!("__Machine"), quote!(::polyop::__private));
    let kinds = [
        (quote!(mask), quote!(), quote!(#path::MaskLanes<#machine>)),
        (quote!(int), quote!(const __SIGNED: bool), quote!(#path::IntLanes<#machine, __SIGNED>)),
        (quote!(float), quote!(), quote!(#path::FloatLanes<#machine>)),
        (quote!(complex), quote!(), quote!(#path::ComplexLanes<#machine>)),
    ];
    let methods = kinds.into_iter().enumerate().filter(|(category, _)| serves[*category]).map(
        |(category, (name, more, lanes))| {
            let body = body(category, lanes);
            quote!(fn #name<#machine: #path::Machine, #more>(#io: &impl #path::Io<#machine>) { #body })
        },
    );
    quote! {
        #[#path::inlined]
        #[allow(clippy::let_unit_value)]
        impl #path::Formula for #ty {
            const SERVES: [bool; 4] = [#(#serves),*];
            const INPUTS: usize = #inputs;
            const OUTPUTS: usize = #outputs;
            const OPTIONS: u32 = #options;
            #(#methods)*
        }
    }
}

/// Stores the value of `call`, a formula for a category and its lanes, in the outputs from `first` on.
pub fn store_results(
    roles: &[Role],
    call: &TokenStream,
    first: usize,
    (category, lanes): (usize, &TokenStream),
) -> TokenStream {
    let types: Vec<_> = roles.iter().map(|role| role.lanes(category, lanes)).collect();
    let results: Vec<_> = (0..types.len()).map(|index| private(&format!("result{index}"))).collect();
    let (io, pattern, indices) = (private("io"), tuple(&results), first..first + types.len());
    quote!(let #pattern = #call; #(<#types as ::polyop::__private::Value<_>>::store(#results, #io, #indices);)*)
}

impl Op {
    pub fn validate(&self, formulas: &[&Formula]) -> syn::Result<()> {
        if let Some(extra) = self.params.iter().filter(|param| param.is_operand()).nth(MAX_OPERANDS) {
            let message = format!("an op has at most {MAX_OPERANDS} operands: mark scalars `#[option(default = ..)]`");
            return Err(Error::new_spanned(&extra.name, message));
        }
        if let Some(extra) = self.params.get(MAX_PARAMS) {
            return Err(Error::new_spanned(
                &extra.name,
                format!("an op has at most {MAX_PARAMS} parameters: split it"),
            ));
        }
        if self.result_count() > MAX_OPERANDS {
            return Err(Error::new_spanned(&self.name, format!("an op has at most {MAX_OPERANDS} results: split it")));
        }
        if let Some(param) = self.params.iter().find(|param| matches!(param.mode, Mode::Option(None))) {
            return Err(Error::new_spanned(&param.name, "an option needs a default: write `#[option(default = 1)]`"));
        }
        self.check_method_names(formulas)?;
        if self.attributes.has("bools") && self.results[1].is_none() {
            return Err(Error::new_spanned(&self.name, "`bools` runs the integer formula: add one, or remove it"));
        }
        Ok(())
    }

    /// Options and formulas become methods of the op's type, beside its own.
    fn check_method_names(&self, formulas: &[&Formula]) -> syn::Result<()> {
        let mut taken = OWN_METHODS.map(String::from).to_vec();
        let options = self.params.iter().filter(|param| matches!(param.mode, Mode::Option(_))).map(|param| &param.name);
        for name in formulas.iter().map(|formula| formula.name()).chain(options) {
            if taken.contains(&name.to_string()) {
                let message = format!("`{}::{name}` already means something else: choose another name", self.name);
                return Err(Error::new_spanned(name, message));
            }
            taken.push(name.to_string());
        }
        Ok(())
    }

    /// The number of a step's parameter among the op's.
    pub fn index_of(&self, param: &Param) -> usize {
        self.params.iter().take_while(|known| known.label() != param.label()).count()
    }

    pub fn serves(&self) -> [bool; 4] {
        self.results.each_ref().map(Option::is_some)
    }

    pub fn result_count(&self) -> usize {
        self.results.iter().flatten().next().map_or(0, Vec::len)
    }

    /// The name in the op table.
    pub fn label(&self) -> String {
        self.attributes.name.as_ref().map_or_else(|| self.name.unraw().to_string(), syn::LitStr::value)
    }

    pub fn named(&self, prefix: &str, suffix: &str) -> Ident {
        // Formatting drops the `r#` that a keyword needs.
        if prefix.is_empty() && suffix.is_empty() {
            self.name.clone()
        } else {
            format_ident!("{prefix}{}{suffix}", self.name)
        }
    }

    /// The first paragraph of the documentation.
    pub fn summary(&self) -> String {
        let lines = self.docs.iter().filter_map(|attribute| match &attribute.meta {
            Meta::NameValue(syn::MetaNameValue {
                value: Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }), ..
            }) => Some(text.value()),
            _ => None,
        });
        lines.map(|line| line.trim().to_owned()).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The value of the core's `Signature`.
    pub fn signature(&self) -> TokenStream {
        self.signature_with(&self.params, &self.results)
    }

    /// The `Signature` of a part of the op.
    pub fn signature_with(&self, params: &[Param], results: &[Option<Vec<Role>>; 4]) -> TokenStream {
        let params = params.iter().map(|param| {
            let (name, role) = (param.label(), param.role);
            let mode = match &param.mode {
                Mode::Input => quote!(Input),
                Mode::Optional => quote!(Optional),
                Mode::Mutable => quote!(Mutable),
                Mode::Lookup => quote!(Lookup),
                Mode::Option(default) => quote!(Option(#default)),
                Mode::Limit(limit) => quote!(Limit(#limit)),
                Mode::Position => quote!(Position),
                Mode::Count => quote!(Count),
            };
            quote!(::polyop::__private::Param { name: #name, role: #role, mode: ::polyop::__private::Mode::#mode })
        });
        let results = results.iter().map(|results| match results {
            Some(roles) => quote!(::core::option::Option::Some(&[#(#roles),*])),
            None => quote!(::core::option::Option::None),
        });
        let (name, flags) = (self.label(), self.attributes.flags());
        quote!(::polyop::__private::Signature { name: #name, params: &[#(#params),*], results: [#(#results),*], flags: #flags })
    }

    /// What the engine gets for each parameter, by reference. `written` is the operand that is the destination.
    pub fn operand_values(&self, written: Option<&Ident>) -> Vec<TokenStream> {
        let value = |Param { name, mode, .. }: &Param| match mode {
            _ if written == Some(name) => quote!(&::polyop::Dest),
            Mode::Input | Mode::Optional | Mode::Lookup => quote!(&#name),
            Mode::Option(_) => quote!(&self.#name),
            Mode::Mutable | Mode::Limit(_) | Mode::Position | Mode::Count => quote!(&::polyop::Operand::NONE),
        };
        self.params.iter().map(value).collect()
    }

    /// A call of the engine's `apply`, with `between` before the targets, and its `created` results unpacked.
    pub fn apply(
        &self,
        written: Option<&Ident>,
        between: &TokenStream,
        targets: &[Ident],
        created: usize,
    ) -> TokenStream {
        let (operands, label) = (self.operand_values(written), self.label());
        let targets = targets
            .iter()
            .map(|name| quote!(::polyop::Destination::target(#name).map_err(|error| error.in_op(#label))?));
        let results: Vec<_> = (0..created).map(|index| private(&format!("result{index}"))).collect();
        let (places, value) = (private("places"), tuple(&results));
        quote! {
            let mut #places = [const { ::core::option::Option::None }; #created];
            Self::op().apply(&[#(::polyop::AsOperand::operand(#operands)),*], #between &[#(#targets),*], &mut #places)?;
            #[allow(irrefutable_let_patterns)]
            let [#(::core::option::Option::Some(#results)),*] = #places else { ::core::unreachable!("an op gives its results") };
            ::core::result::Result::Ok(#value)
        }
    }

    /// The names of the `_out` form's destinations.
    pub fn outs(&self) -> Vec<Ident> {
        match self.result_count() {
            1 => vec![private("out")],
            count => (0..count).map(|index| private(&format!("out{index}"))).collect(),
        }
    }

    /// The type that holds the options and the formulas, with the forms as its methods and as functions. A *switch*
    /// is an option that no formula sees, given by its name and documentation.
    pub fn definition(
        &self,
        (formulas, formula_visibility): (&[&Formula], TokenStream),
        (forms, switches): (&[Form], &[(&str, &str)]),
        op_type: &TokenStream,
        op: &TokenStream,
    ) -> TokenStream {
        let Self { name, visibility, .. } = self;
        let (options, defaults): (Vec<_>, Vec<_>) = (self.params.iter())
            .filter_map(
                |param| if let Mode::Option(default) = &param.mode { Some((&param.name, default)) } else { None },
            )
            .unzip();
        let option_docs = options.iter().map(|option| format!("Sets the option `{option}`."));
        let (switches, switch_docs): (Vec<_>, Vec<_>) =
            switches.iter().map(|&(name, doc)| (format_ident!("{name}"), doc)).unzip();
        let formulas = formulas.iter().map(|formula| {
            let ItemFn { attrs, sig, block, .. } = &formula.function;
            quote!(#(#attrs)* #[doc = "\n\nThis runs on lanes, and other formulas may call it."] #[::polyop::formula] #formula_visibility #sig #block)
        });
        let methods = forms.iter().map(|Form { method, doc, arguments, returns, body, .. }| {
            let (method, (names, types)) = (format_ident!("{method}"), split(arguments));
            quote!(#[doc = #doc] #[inline] pub fn #method(&self, #(#names: #types),*) -> ::polyop::Result<#returns> { #body })
        });
        let type_doc =
            format!("The options and formulas of the op `{name}`. `{name}::with()` starts a call with options.");
        let (allowed, functions, tensor_methods) = (allowed(), self.functions(forms), self.tensor_methods(forms));
        quote! {
            #[doc = #type_doc]
            #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
            #[allow(non_camel_case_types)]
            #[non_exhaustive]
            #[must_use]
            #visibility struct #name { #(#options: ::polyop::__private::Setting,)* #(#switches: bool,)* }

            #allowed
            impl #name {
                /// The default options.
                #[inline]
                pub const fn with() -> Self {
                    Self { #(#options: #defaults,)* #(#switches: false,)* }
                }
                #(#[doc = #option_docs]
                #[inline]
                pub fn #options(mut self, value: impl ::core::convert::Into<::polyop::Scalar>) -> Self {
                    self.#options = ::polyop::__private::Setting::Value(value.into());
                    self
                })*
                #(#[doc = #switch_docs]
                #[inline]
                pub fn #switches(mut self, value: bool) -> Self {
                    self.#switches = value;
                    self
                })*
                /// The op as backends see it.
                #[inline]
                pub const fn op() -> &'static #op_type {
                    static OP: #op_type = #op;
                    &OP
                }
                #(#methods)*
                #(#formulas)*
            }
            #functions
            #tensor_methods
        }
    }

    fn functions(&self, forms: &[Form]) -> TokenStream {
        let (Self { name, visibility, docs, .. }, allowed) = (self, allowed());
        let functions = forms.iter().enumerate().filter_map(|(index, form)| {
            let (Form { returns, doc, .. }, function) = (form, form.function.as_ref()?);
            let (method, (names, types)) = (format_ident!("{}", form.method), split(&form.arguments));
            let summary = self.summary();
            let docs = if index == 0 && !docs.is_empty() {
                quote!(#(#docs)*)
            } else {
                quote!(#[doc = #summary] #[doc = ""] #[doc = #doc])
            };
            Some(quote! {
                #docs
                #allowed
                #[inline]
                #visibility fn #function(#(#names: #types),*) -> ::polyop::Result<#returns> {
                    #name::with().#method(#(#names),*)
                }
            })
        });
        quote!(#(#functions)*)
    }

    fn tensor_methods(&self, forms: &[Form]) -> TokenStream {
        let (name, allowed) = (&self.name, allowed());
        let methods: Vec<_> = (forms.iter().filter(|_| !self.attributes.unlisted))
            .filter_map(|form| {
                let (Form { returns, doc, .. }, function, receiver) = (form, form.function.as_ref()?, form.receiver?);
                let (method, (names, types)) = (format_ident!("{}", form.method), split(&form.arguments[1..]));
                let doc = format!("{}\n\n{doc} `self` is `{}`.", self.summary(), form.arguments[0].0);
                let (receiver, bound) = match receiver {
                    Receiver::Read => (quote!(&self), quote!()),
                    Receiver::Write => (quote!(&mut self), quote!(where Self: ::polyop::Destination)),
                };
                let of_tensor = quote! {
                    #[doc = #doc] #allowed #[inline]
                    pub fn #function(#receiver, #(#names: #types),*) -> ::polyop::Result<#returns> #bound {
                        #name::with().#method(self, #(#names),*)
                    }
                };
                // An expression has these names from its operators.
                let is_free = !["add", "sub", "mul", "div", "neg"].iter().any(|operator| function == operator);
                let of_expression = (is_free && form.receiver == Some(Receiver::Read)).then(|| {
                    quote! {
                        #[doc = #doc] #allowed #[inline]
                        pub fn #function(self, #(#names: #types),*) -> ::polyop::Result<#returns> {
                            #name::with().#method(self.result()?, #(#names),*)
                        }
                    }
                });
                Some((of_tensor, of_expression))
            })
            .collect();
        let (of_tensors, of_expressions): (Vec<_>, Vec<_>) = methods.into_iter().unzip();
        if of_tensors.is_empty() {
            quote!()
        } else {
            quote!(::polyop::__private::methods!({ #(#of_tensors)* } { #(#of_expressions)* });)
        }
    }
}

/// Lints that an op's many forms would raise in its crate.
fn allowed() -> TokenStream {
    quote!(#[allow(dead_code, unreachable_pub, clippy::too_many_arguments, clippy::type_complexity, clippy::pedantic)])
}

fn split(arguments: &[(Ident, TokenStream)]) -> (Vec<&Ident>, Vec<&TokenStream>) {
    arguments.iter().map(|(name, ty)| (name, ty)).unzip()
}

/// Turns the `count` results of `call` into `()`, one value or a tuple.
pub fn unpack(call: &TokenStream, count: usize) -> TokenStream {
    let results: Vec<_> = (0..count).map(|index| private(&format!("result{index}"))).collect();
    let value = tuple(&results);
    quote!(let [#(#results),*] = ::polyop::__private::unpack(#call?); ::core::result::Result::Ok(#value))
}
