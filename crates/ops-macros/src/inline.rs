//! Forced inlining. Code that is not inlined into a SIMD loop loses the loop's target features.

use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Expr, Item, parse_quote};

pub fn force(mut item: Item) -> Item {
    Inliner.visit_item_mut(&mut item);
    item
}

struct Inliner;

fn mark(attributes: &mut Vec<Attribute>) {
    if !attributes.iter().any(|attribute| attribute.path().is_ident("inline")) {
        attributes.push(parse_quote!(#[inline(always)]));
    }
}

impl VisitMut for Inliner {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        mark(&mut function.attrs);
        visit_mut::visit_item_fn_mut(self, function);
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        mark(&mut function.attrs);
        visit_mut::visit_impl_item_fn_mut(self, function);
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        if function.default.is_some() {
            mark(&mut function.attrs);
        }
        visit_mut::visit_trait_item_fn_mut(self, function);
    }

    // Stable Rust takes an attribute on a closure only where the closure is an argument.
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Call(call) => call.args.iter_mut().for_each(mark_closure),
            Expr::MethodCall(call) => call.args.iter_mut().for_each(mark_closure),
            _ => {}
        }
        visit_mut::visit_expr_mut(self, expr);
    }

    fn visit_local_init_mut(&mut self, init: &mut syn::LocalInit) {
        if let Expr::Closure(closure) = &*init.expr {
            *init.expr = parse_quote!(::core::convert::identity(#closure));
        }
        visit_mut::visit_local_init_mut(self, init);
    }
}

fn mark_closure(expr: &mut Expr) {
    if let Expr::Closure(closure) = expr {
        mark(&mut closure.attrs);
    }
}
