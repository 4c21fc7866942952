//! Reads and validates the signature of one formula.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{Attribute, Error, Expr, FnArg, GenericArgument, Ident, ItemFn, Lit, Pat, PathArguments, ReturnType, Type};
use syn::{TypeParamBound, WherePredicate};

/// Each bound, and whether it serves bools, integers, floats and complex numbers.
const BOUNDS: [(&str, [bool; 4]); 7] = [
    ("Float", [false, false, true, false]),
    ("Int", [false, true, false, false]),
    ("Complex", [false, false, false, true]),
    ("Mask", [true, false, false, false]),
    ("Number", [false, true, true, true]),
    ("Ordered", [false, true, true, false]),
    ("Inexact", [false, false, true, true]),
];
const BOUND_NAMES: &str = "`Float`, `Int`, `Complex`, `Mask`, `Number`, `Ordered` or `Inexact`";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Common,
    Real,
    Int,
    Mask,
}

impl Role {
    /// The type of such a value in the glue for a category, whose own type is `lanes`.
    ///
    /// A role is read from a spelling such as `T::Mask`, which a trait of the user's could give another meaning. The
    /// glue names the type that the memory was planned for, so that rustc refuses any other.
    pub fn lanes(self, category: usize, lanes: &TokenStream) -> TokenStream {
        match self {
            Self::Real if category == 3 => quote!(::polyop::__private::FloatLanes<__Machine>),
            Self::Common | Self::Real => lanes.clone(),
            Self::Int => quote!(::polyop::__private::IntLanes<__Machine, true>),
            Self::Mask => quote!(::polyop::__private::MaskLanes<__Machine>),
        }
    }
}

impl ToTokens for Role {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let name = format_ident!("{}", format!("{self:?}"));
        tokens.extend(quote!(::polyop::__private::Role::#name));
    }
}

#[derive(Clone)]
pub enum Mode {
    Input,
    Optional,
    Mutable,
    Lookup,
    /// With its default, unless another stage of a reduction gives that.
    Option(Option<TokenStream>),
    Limit(TokenStream),
    Position,
    Count,
}

#[derive(Clone)]
pub struct Param {
    pub name: Ident,
    pub role: Role,
    pub mode: Mode,
    /// Whether it is an `impl Run<_>`.
    pub is_run: bool,
}

impl Param {
    /// Whether a caller passes it.
    pub fn is_operand(&self) -> bool {
        matches!(self.mode, Mode::Input | Mode::Optional | Mode::Mutable | Mode::Lookup)
    }

    /// Its name in the op table.
    pub fn label(&self) -> String {
        self.name.to_string().trim_start_matches("r#").trim_start_matches('_').to_owned()
    }

    pub fn same_as(&self, other: &Self) -> bool {
        (self.label(), self.role, std::mem::discriminant(&self.mode))
            == (other.label(), other.role, std::mem::discriminant(&other.mode))
    }

    /// Joins another formula's mention of this parameter. An option has one default, which either may give.
    pub fn merge(&mut self, other: &Self) -> syn::Result<()> {
        match (&self.mode, &other.mode) {
            (Mode::Option(None), _) => self.mode = other.mode.clone(),
            (Mode::Option(Some(own)), Mode::Option(Some(theirs))) if own.to_string() != theirs.to_string() => {
                return Err(Error::new_spanned(&other.name, "this option already has a default: write `#[option]`"));
            }
            _ => {}
        }
        Ok(())
    }
}

pub struct Formula {
    /// The function, without the attributes on its parameters.
    pub function: ItemFn,
    lanes: Ident,
    /// Whether it serves each category.
    pub serves: [bool; 4],
    /// Its parameters after any states.
    pub params: Vec<Param>,
}

impl Formula {
    /// Reads a function whose first `states` parameters are a reduction's own.
    pub fn parse(mut function: ItemFn, states: usize) -> syn::Result<Self> {
        let signature = &mut function.sig;
        if let Some(token) = signature
            .unsafety
            .map(|t| t.span)
            .or(signature.asyncness.map(|t| t.span))
            .or(signature.constness.map(|t| t.span))
        {
            return Err(Error::new(token, "a formula is a plain `fn`: remove this"));
        }
        let (lanes, serves) = lane_type(signature)?;
        if signature.inputs.len() < states {
            let message = format!("`{}` must start with {states} parameter(s) of the state's type", signature.ident);
            return Err(Error::new(signature.paren_token.span.join(), message));
        }
        let params =
            signature.inputs.iter_mut().skip(states).map(|input| param(input, &lanes)).collect::<syn::Result<_>>()?;
        Ok(Self { function, lanes, serves, params })
    }

    pub fn name(&self) -> &Ident {
        &self.function.sig.ident
    }

    /// The types of the states that a reduction's step takes.
    pub fn states_taken(&self) -> impl Iterator<Item = &Type> {
        let inputs = &self.function.sig.inputs;
        let states = inputs.iter().take(inputs.len() - self.params.len());
        states.filter_map(|input| if let FnArg::Typed(input) = input { Some(&*input.ty) } else { None })
    }

    /// The type of the state that a reduction's step gives.
    pub fn state_given(&self) -> syn::Result<&Type> {
        match &self.function.sig.output {
            ReturnType::Type(_, ty) => Ok(ty),
            ReturnType::Default => Err(Error::new_spanned(self.name(), "this must return the state: add `-> T`")),
        }
    }

    /// A type as text that does not depend on trailing commas, or on what the lanes are called.
    pub fn spelling(&self, ty: &impl ToTokens) -> String {
        let spell = |token| match token {
            TokenTree::Ident(name) if name == self.lanes => "$ ".into(),
            TokenTree::Group(group) if group.delimiter() == Delimiter::None => self.spelling(&group.stream()),
            TokenTree::Group(group) => format!("{:?}({})", group.delimiter(), self.spelling(&group.stream())),
            TokenTree::Punct(mark) if mark.as_char() == ',' => String::new(),
            other => format!("{other} "),
        };
        ty.to_token_stream().into_iter().map(spell).collect()
    }

    /// The role of each result.
    pub fn results(&self) -> syn::Result<Vec<Role>> {
        match &self.function.sig.output {
            ReturnType::Default => Ok(Vec::new()),
            ReturnType::Type(_, ty) => match &**ty {
                Type::Tuple(tuple) => tuple.elems.iter().map(|ty| role(ty, &self.lanes)).collect(),
                ty => Ok(vec![role(ty, &self.lanes)?]),
            },
        }
    }
}

fn lane_type(signature: &syn::Signature) -> syn::Result<(Ident, [bool; 4])> {
    let generics = &signature.generics;
    let Some(lanes) = generics.type_params().next() else {
        let message =
            format!("a formula is generic over its lanes: write `fn {}<T: Float>(x: T) -> T`", signature.ident);
        return Err(Error::new_spanned(&signature.ident, message));
    };
    if let Some(extra) = generics.params.iter().nth(1) {
        let message = "a formula has one type parameter; operands of different dtypes all convert to it";
        return Err(Error::new_spanned(extra, message));
    }
    let in_where =
        generics.where_clause.iter().flat_map(|clause| &clause.predicates).flat_map(|predicate| match predicate {
            WherePredicate::Type(predicate) => predicate.bounds.iter().collect(),
            _ => Vec::new(),
        });
    let mut bounds = lanes.bounds.iter().chain(in_where);
    let wrong = |at: &dyn ToTokens| Error::new_spanned(at, format!("give `{}` one bound: {BOUND_NAMES}", lanes.ident));
    let bound = bounds.next().ok_or_else(|| wrong(lanes))?;
    let name = if let TypeParamBound::Trait(bound) = bound { bound.path.segments.last() } else { None };
    let (_, serves) =
        BOUNDS.iter().find(|(known, _)| name.is_some_and(|name| name.ident == known)).ok_or_else(|| wrong(bound))?;
    bounds.next().map_or(Ok((lanes.ident.clone(), *serves)), |extra| Err(wrong(extra)))
}

fn role(ty: &Type, lanes: &Ident) -> syn::Result<Role> {
    let spelling = ty.to_token_stream().to_string().replace(' ', "");
    match spelling.strip_prefix(&lanes.to_string()) {
        Some("") => Ok(Role::Common),
        Some("::Real") => Ok(Role::Real),
        Some("::Int") => Ok(Role::Int),
        Some("::Mask") => Ok(Role::Mask),
        _ => Err(Error::new_spanned(
            ty,
            match spelling.as_str() {
                "bool" => format!("write `{lanes}::Mask` for a `bool` in each lane"),
                _ => format!(
                    "write `{lanes}` (a caller may pass a tensor or a number), `{lanes}::Mask`, `{lanes}::Int` or `{lanes}::Real`"
                ),
            },
        )),
    }
}

/// The `X` of `wrapper<X>`.
fn wrapped<'a>(path: &'a syn::Path, wrapper: &str) -> Option<&'a Type> {
    match &path.segments.last().filter(|last| last.ident == wrapper)?.arguments {
        PathArguments::AngleBracketed(arguments) => match arguments.args.first()? {
            GenericArgument::Type(ty) => Some(ty),
            _ => None,
        },
        _ => None,
    }
}

fn param(input: &mut FnArg, lanes: &Ident) -> syn::Result<Param> {
    let FnArg::Typed(input) = input else {
        return Err(Error::new_spanned(input, "a formula has no `self`: write `x: T`"));
    };
    let Pat::Ident(pattern) = &*input.pat else {
        return Err(Error::new_spanned(&input.pat, "give this parameter a name, which callers will see"));
    };
    let name = pattern.ident.clone();
    if name == "out" {
        return Err(Error::new_spanned(name, "`out` names the destination: choose another name"));
    }
    let (ty, mut mode, is_run) = match &*input.ty {
        Type::Reference(reference) if reference.mutability.is_some() => (&*reference.elem, Mode::Mutable, false),
        Type::Path(path) => {
            wrapped(&path.path, "Option").map_or((&*input.ty, Mode::Input, false), |ty| (ty, Mode::Optional, false))
        }
        Type::ImplTrait(bounds) => match bounds.bounds.first() {
            Some(TypeParamBound::Trait(bound)) if wrapped(&bound.path, "Lookup").is_some() => {
                (wrapped(&bound.path, "Lookup").unwrap_or(&input.ty), Mode::Lookup, false)
            }
            Some(TypeParamBound::Trait(bound)) => (wrapped(&bound.path, "Run").unwrap_or(&input.ty), Mode::Input, true),
            _ => (&*input.ty, Mode::Input, false),
        },
        ty => (ty, Mode::Input, false),
    };
    let role = role(ty, lanes)?;
    if matches!(mode, Mode::Lookup) && role == Role::Mask {
        let message = format!("a lookup holds numbers: write `{lanes}::Int`, which also takes a `bool` tensor");
        return Err(Error::new_spanned(ty, message));
    }
    for attribute in std::mem::take(&mut input.attrs) {
        match marked_mode(&attribute)? {
            Some(_) if !matches!(mode, Mode::Input) => {
                return Err(Error::new_spanned(
                    attribute,
                    "a marker goes alone on a plain `T`: remove this, or the `&mut`, `Option` or other marker",
                ));
            }
            Some(Mode::Position | Mode::Count | Mode::Limit(_)) if role == Role::Mask => {
                return Err(Error::new_spanned(&input.ty, format!("this is a number: write `{lanes}::Int`")));
            }
            Some(marked) => mode = marked,
            None => input.attrs.push(attribute),
        }
    }
    Ok(Param { name, role, mode, is_run })
}

fn marked_mode(attribute: &Attribute) -> syn::Result<Option<Mode>> {
    Ok(Some(match attribute.path().get_ident().map(Ident::to_string).as_deref() {
        Some("position") => Mode::Position,
        Some("dtype") => Mode::Limit(limit(&attribute.parse_args()?)?),
        Some("count") => Mode::Count,
        Some("option") if matches!(attribute.meta, syn::Meta::Path(_)) => Mode::Option(None),
        Some("option") => {
            let mut default = None;
            attribute.parse_nested_meta(|meta| {
                if !meta.path.is_ident("default") {
                    return Err(meta.error("write `#[option(default = 1)]`"));
                }
                default = Some(setting(&meta.value()?.parse()?)?);
                Ok(())
            })?;
            Mode::Option(default)
        }
        _ => return Ok(None),
    }))
}

fn limit(name: &Expr) -> syn::Result<TokenStream> {
    let variant = match name.to_token_stream().to_string().as_str() {
        "max" => quote!(Max),
        "min" => quote!(Min),
        "epsilon" => quote!(Epsilon),
        "bits" => quote!(Bits),
        _ => return Err(Error::new_spanned(name, "a dtype has `max`, `min`, `epsilon` and `bits`")),
    };
    Ok(quote!(::polyop::__private::Limit::#variant))
}

fn setting(default: &Expr) -> syn::Result<TokenStream> {
    let variant = match if let Expr::Unary(unary) = default { &*unary.expr } else { default } {
        Expr::Call(call)
            if call.func.to_token_stream().to_string() == "dtype"
                && call.args.len() == 1
                && matches!(default, Expr::Call(_)) =>
        {
            return limit(&call.args[0]).map(|limit| quote!(::polyop::__private::Setting::Limit(#limit)));
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Int(_), .. }) => quote!(Int),
        Expr::Lit(syn::ExprLit { lit: Lit::Float(_), .. }) => quote!(Float),
        Expr::Lit(syn::ExprLit { lit: Lit::Bool(_), .. }) => quote!(Bool),
        _ => return Err(Error::new_spanned(default, "a default is a literal, such as `1` or `1e-8`")),
    };
    Ok(quote!(::polyop::__private::Setting::Value(::polyop::Scalar::#variant(#default))))
}
