//! `#[formula]`: lets constants stand where lanes do, and explains Rust's control flow on lanes.

use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Error, Expr, FnArg, Ident, Item, Pat, Type, parse_quote_spanned};

pub fn expand(arguments: TokenStream, item: TokenStream, optimised: bool) -> syn::Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[formula]` takes no arguments"));
    }
    let mut item: Item = syn::parse2(item)?;
    if !matches!(item, Item::Fn(_) | Item::Impl(_) | Item::Trait(_)) {
        return Err(Error::new_spanned(
            crate::common::head(&item),
            "`#[formula]` goes on a function or an `impl` block",
        ));
    }
    let mut rewriter = Rewriter::default();
    rewriter.visit_item_mut(&mut item);
    let item = if optimised { crate::inline::force(item) } else { item };
    Ok(quote!(#item))
}

#[derive(Default)]
struct Rewriter {
    /// The function's first type parameter.
    lane_type: Option<Ident>,
    /// Variables that certainly hold lanes. Doubtful ones are left to rustc.
    lanes: HashSet<Ident>,
}

/// Literals, `CONSTANTS`, and arithmetic on them.
fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(literal) => matches!(literal.lit, syn::Lit::Int(_) | syn::Lit::Float(_)),
        Expr::Path(path) => path.path.segments.last().is_some_and(|last| {
            let name = last.ident.to_string();
            name.chars().any(char::is_uppercase) && !name.chars().any(char::is_lowercase)
        }),
        Expr::Unary(unary) => is_constant(&unary.expr),
        Expr::Paren(inner) => is_constant(&inner.expr),
        Expr::Group(inner) => is_constant(&inner.expr),
        Expr::Binary(binary) => is_constant(&binary.left) && is_constant(&binary.right),
        _ => false,
    }
}

fn without_parentheses(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => without_parentheses(&inner.expr),
        other => other,
    }
}

fn advice(op: &BinOp) -> Option<String> {
    let method = match op {
        BinOp::Lt(_) => "lt",
        BinOp::Le(_) => "le",
        BinOp::Gt(_) => "gt",
        BinOp::Ge(_) => "ge",
        BinOp::Eq(_) => "eq",
        BinOp::Ne(_) => "ne",
        BinOp::And(_) => return Some("masks do not short-circuit: write `a & b`".into()),
        BinOp::Or(_) => return Some("masks do not short-circuit: write `a | b`".into()),
        _ => return None,
    };
    Some(format!("comparing lanes gives a mask: write `x.{method}(y)`, and choose with `x.{method}(y).select(a, b)`"))
}

impl Rewriter {
    fn is_lane_type(&self, ty: &Type) -> bool {
        match ty {
            Type::Reference(reference) => self.is_lane_type(&reference.elem),
            Type::Path(path) => path.path.segments.first().map(|first| &first.ident) == self.lane_type.as_ref(),
            _ => false,
        }
    }

    fn holds_lanes(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(path) => path.path.get_ident().is_some_and(|name| self.lanes.contains(name)),
            Expr::Unary(unary) => self.holds_lanes(&unary.expr),
            Expr::Paren(inner) => self.holds_lanes(&inner.expr),
            Expr::Binary(binary) => self.holds_lanes(&binary.left) || self.holds_lanes(&binary.right),
            Expr::MethodCall(call) => {
                let may_give_a_tuple = ["select", "when", "rarely", "branch"].iter().any(|name| call.method == name);
                !may_give_a_tuple && self.holds_lanes(&call.receiver)
            }
            _ => false,
        }
    }

    fn misuse(&self, expr: &Expr) -> Option<Error> {
        match expr {
            Expr::If(branch) if self.holds_lanes(&branch.cond) => Some(Error::new(
                branch.if_token.span,
                "`if` cannot branch on lanes, which may disagree: write `x.gt(0.0).select(a, b)`",
            )),
            Expr::While(repeat) if self.holds_lanes(&repeat.cond) => Some(Error::new(
                repeat.while_token.span,
                "`while` cannot loop on lanes, which may disagree: write `repeat(x, |x| x.gt(1), |x| x / 2)`",
            )),
            Expr::Binary(binary) if self.holds_lanes(expr) => {
                advice(&binary.op).map(|advice| Error::new_spanned(binary.op, advice))
            }
            _ => None,
        }
    }

    fn lift_constants(&self, expr: &mut Expr) {
        use BinOp::{Add, BitAnd, BitOr, BitXor, Div, Mul, Rem, Sub};
        match expr {
            Expr::Binary(binary)
                if matches!(
                    binary.op,
                    Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_) | BitAnd(_) | BitOr(_) | BitXor(_)
                ) && is_constant(&binary.left)
                    && !is_constant(&binary.right) =>
            {
                let constant = without_parentheses(&binary.left);
                *binary.left = parse_quote_spanned!(constant.span()=> ::polyop::__private::Literal(#constant));
            }
            Expr::MethodCall(call) if call.method == "select" && call.args.len() == 2 => {
                let target = match &self.lane_type {
                    Some(lane_type) if call.args.iter().all(is_constant) => lane_type.to_token_stream(),
                    _ => quote!(::core::convert::From),
                };
                for constant in call.args.iter_mut().filter(|argument| is_constant(argument)) {
                    *constant = parse_quote_spanned!(constant.span()=> #target::from(#constant));
                }
            }
            _ => {}
        }
    }
}

impl VisitMut for Rewriter {
    fn visit_signature_mut(&mut self, signature: &mut syn::Signature) {
        self.lane_type = signature.generics.type_params().next().map(|parameter| parameter.ident.clone());
        self.lanes.clear();
        for input in &signature.inputs {
            if let FnArg::Typed(input) = input
                && let Pat::Ident(name) = &*input.pat
                && self.is_lane_type(&input.ty)
            {
                self.lanes.insert(name.ident.clone());
            }
        }
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        let (lane_type, outer) = (self.lane_type.clone(), self.lanes.clone());
        visit_mut::visit_block_mut(self, block);
        (self.lane_type, self.lanes) = (lane_type, outer);
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut syn::PatIdent) {
        self.lanes.remove(&binding.ident);
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        let holds_lanes = local.init.as_ref().is_some_and(|init| self.holds_lanes(&init.expr));
        if let Some(init) = &mut local.init {
            self.visit_local_init_mut(init);
        }
        self.visit_pat_mut(&mut local.pat);
        if let (true, Pat::Ident(name)) = (holds_lanes, &local.pat) {
            self.lanes.insert(name.ident.clone());
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some(error) = self.misuse(expr) {
            *expr = Expr::Verbatim(error.into_compile_error());
            return;
        }
        visit_mut::visit_expr_mut(self, expr);
        self.lift_constants(expr);
    }
}
