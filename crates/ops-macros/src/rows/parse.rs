//! Reads and validates a module of steps.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, FnArg, Item, ItemMod, Type, parse_quote};

use super::Kind;
use crate::attributes::Attributes;
use crate::common::{MAX_PARAMS, Op, functions, head};
use crate::signature::{Formula, Mode, Param, Role};

const ARGUMENTS: &[&str] =
    &["name", "unlisted", "bools", "no_promotion", "any_destination", "wide", "wide_integers", "keeps_width"];

pub struct Module {
    pub kind: Kind,
    pub op: Op,
    pub steps: Steps,
    /// What `finish` gives: the results, or the values of a row for `apply`.
    pub finished: Vec<Role>,
}

pub struct Steps {
    /// `map` or `fold`.
    pub first: Formula,
    pub combine: Formula,
    pub finish: Formula,
    pub empty: Option<Formula>,
    pub apply: Option<Formula>,
}

impl Steps {
    pub fn all(&self) -> Vec<&Formula> {
        [&self.first, &self.combine, &self.finish].into_iter().chain(&self.empty).chain(&self.apply).collect()
    }
}

impl Module {
    pub fn parse(kind: Kind, arguments: TokenStream, item: TokenStream) -> syn::Result<Self> {
        let attributes = Attributes::parse(arguments, ARGUMENTS)?;
        let module = match syn::parse2(item)? {
            Item::Mod(module) => module,
            other => {
                let last = if kind == Kind::Rowwise { "apply" } else { "finish" };
                let message = format!("`#[{}]` goes on a module with `map`, `combine` and `{last}`", kind.name());
                return Err(Error::new_spanned(head(&other), message));
            }
        };
        let steps = steps(kind, &module)?;
        let (finished, results) = (results(&steps.finish)?, results(steps.apply.as_ref().unwrap_or(&steps.finish))?);
        let narrower =
            |step: &&Formula| step.serves.iter().zip(steps.first.serves).any(|(&own, needed)| needed && !own);
        if let Some(step) = steps.all().into_iter().find(narrower) {
            let message = format!("give this the bound of `{}`", steps.first.name());
            return Err(Error::new_spanned(&step.function.sig.generics, message));
        }
        check_states(&steps)?;
        let (name, visibility, docs) = (module.ident, module.vis, module.attrs);
        let results = steps.first.serves.map(|served| served.then(|| results.clone()));
        let op = Op { name, visibility, docs, attributes, params: params(kind, &steps)?, results };
        op.validate(&steps.all())?;
        if kind == Kind::Rowwise && op.params.len() + finished.len() > MAX_PARAMS {
            let message = format!("a row's values and the parameters are at most {MAX_PARAMS} together: split this op");
            return Err(Error::new_spanned(&op.name, message));
        }
        Ok(Self { kind, op, steps, finished })
    }
}

fn results(step: &Formula) -> syn::Result<Vec<Role>> {
    let none = || Error::new_spanned(step.name(), format!("`{}` must return the result: add `-> T`", step.name()));
    Some(step.results()?).filter(|results| !results.is_empty()).ok_or_else(none)
}

fn steps(kind: Kind, module: &ItemMod) -> syn::Result<Steps> {
    let mut found = [None, None, None, None, None];
    for function in functions(module)? {
        let name = function.sig.ident.clone();
        let (slot, states) = match (name.to_string().as_str(), kind) {
            ("fold", Kind::Scan) => Err("a scan needs the state of each element: write `map`"),
            ("apply", Kind::Reduction) => Err("`apply` gives each element a result: write `#[rowwise]` on the module"),
            ("empty", Kind::Rowwise) => Err("a row of no elements has no results: remove `empty`"),
            ("map" | "fold", _) => Ok((0, 0)),
            ("combine", _) => Ok((1, 2)),
            ("finish", _) => Ok((2, 1)),
            ("empty", _) => Ok((3, 0)),
            ("apply", Kind::Rowwise) => Ok((4, 1)),
            (_, Kind::Reduction) => Err("write `map` (or `fold`), `combine`, `finish` or `empty`; helpers go outside"),
            (_, Kind::Rowwise) => Err("write `map` (or `fold`), `combine`, `finish` or `apply`; helpers go outside"),
            (_, Kind::Scan) => Err("write `map`, `combine`, `finish` or `empty`; helpers go outside"),
        }
        .map_err(|message| Error::new_spanned(&name, message))?;
        let is_tuple = |input: &FnArg| matches!(input, FnArg::Typed(input) if matches!(*input.ty, Type::Tuple(_)));
        if let Some(late) = function.sig.inputs.iter().skip(1).find(|input| name == "apply" && is_tuple(input)) {
            return Err(Error::new_spanned(
                late,
                "`apply` takes what was found for the whole row first: move this there",
            ));
        }
        if found[slot].replace(Formula::parse(function, states)?).is_some() {
            return Err(Error::new_spanned(name, "this step is already written; `map` and `fold` are alternatives"));
        }
    }
    let [first, combine, finish, empty, apply] = found;
    let missing = |example: &str| Error::new_spanned(&module.ident, format!("add `{example}`"));
    let first = first.ok_or_else(|| missing("fn map<T: Float>(x: T) -> T"))?;
    let combine = combine.ok_or_else(|| missing("fn combine<T: Float>(a: T, b: T) -> T"))?;
    if kind == Kind::Rowwise && apply.is_none() {
        return Err(missing("fn apply<T: Float>(row: T, x: T) -> T"));
    }
    let finish = match finish {
        Some(finish) => finish,
        None if kind == Kind::Rowwise => unchanged(&first)?,
        None => return Err(missing("fn finish<T: Float>(state: T) -> T")),
    };
    Ok(Steps { first, combine, finish, empty, apply })
}

/// The `finish` of a row-wise op that has none, which gives the state as it is.
fn unchanged(first: &Formula) -> syn::Result<Formula> {
    let (generics, state) = (&first.function.sig.generics, first.state_given()?);
    let bounds = &generics.where_clause;
    let finish = Formula::parse(parse_quote!(fn finish #generics (state: #state) -> #state #bounds { state }), 1)?;
    let message = "`apply` takes `T` or a flat tuple: add a `finish` that makes one of this state";
    results(&finish).map(|_| finish).map_err(|_| Error::new_spanned(state, message))
}

/// rustc refuses a step with another state too, but its message points at the macro.
fn check_states(Steps { first, combine, finish, empty, apply }: &Steps) -> syn::Result<()> {
    let check = |step: &Formula, ty: &Type, (giver, source): (&Formula, &str)| {
        let given = giver.state_given()?;
        if step.spelling(ty) == giver.spelling(given) {
            return Ok(());
        }
        let given = given.to_token_stream().to_string().replace(' ', "").replace(',', ", ");
        Err(Error::new_spanned(ty, format!("write `{given}`, {source}")))
    };
    let state = (first, &*format!("the state that `{}` gives", first.name()));
    first.state_given()?;
    for step in [combine, finish] {
        step.states_taken().try_for_each(|ty| check(step, ty, state))?;
    }
    [combine].into_iter().chain(empty).try_for_each(|step| check(step, step.state_given()?, state))?;
    let row = (finish, "since `apply` first takes what was found for the whole row, and then its operands");
    apply.iter().try_for_each(|apply| apply.states_taken().try_for_each(|ty| check(apply, ty, row)))
}

/// What is wrong with a step's parameter, if anything.
fn problem(kind: Kind, step: &Formula, param: &Param) -> Option<&'static str> {
    let per_element = matches!(param.mode, Mode::Input | Mode::Optional | Mode::Position);
    let (step, is_named) =
        (step.name().to_string(), matches!(param.mode, Mode::Input | Mode::Optional | Mode::Option(_)));
    let is_one_of = |names: &[&str]| is_named && names.contains(&&*param.label());
    Some(match (kind, &param.mode) {
        (Kind::Reduction, Mode::Optional | Mode::Mutable) => {
            "a reduction's operands are neither `&mut` nor `Option`: write `T`"
        }
        (_, Mode::Mutable) => "write `T` and return the result; the form that ends in `_` overwrites the first operand",
        (Kind::Scan, Mode::Optional) => "a scan's operands are not optional: write `T`, and let callers pass a number",
        (Kind::Rowwise, Mode::Optional) if step != "apply" => {
            "only `apply` takes optional operands: write `T`, and let callers pass a number"
        }
        (Kind::Scan, Mode::Count) => "each prefix has a count of its own: keep that in the state",
        (Kind::Reduction, _) if is_one_of(&["dim", "keepdim"]) => {
            "every reduction has `dim` and `keepdim` already: choose another name"
        }
        (Kind::Rowwise, _) if is_one_of(&["dim"]) => "every row-wise op has `dim` already: choose another name",
        (Kind::Scan, _) if is_one_of(&["dim", "reverse", "exclusive"]) => {
            "every scan has `dim`, `reverse` and `exclusive` already: choose another name"
        }
        (_, Mode::Lookup) => "a `Lookup` belongs in a `#[pointwise]` op: call one first, and pass its result to this",
        _ if per_element && !["map", "fold", "apply"].contains(&&*step) => match kind {
            Kind::Reduction => "only `map` or `fold` sees operands: mark this `#[option]` or `#[count]`",
            Kind::Rowwise => "only `map`, `fold` and `apply` see operands: mark this `#[option]` or `#[count]`",
            Kind::Scan => "only `map` sees operands: mark this `#[option]`, or keep it in the state",
        },
        _ if param.is_run && !(per_element && step == "fold") => "only the operands of `fold` are runs: write `T`",
        _ if per_element && step == "fold" && !param.is_run => "`fold` takes each operand as `impl Run<T>`",
        _ => return None,
    })
}

/// The parameters of every step, each once.
fn params(kind: Kind, steps: &Steps) -> syn::Result<Vec<Param>> {
    let mut params: Vec<Param> = Vec::new();
    for step in steps.all() {
        for param in &step.params {
            if let Some(problem) = problem(kind, step, param) {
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
