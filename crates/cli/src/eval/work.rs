//! How many elements a request works on. With strides of 0, a short line could otherwise ask for years of work.

use anyhow::{Result, ensure};
use polyop::table::{self, Argument, Form};

/// The most elements in a tensor, and in the work of a request.
pub const MAX_ELEMENTS: usize = 1 << 36;

/// These ops' operands do not broadcast. Their work is one operand, or a result that has to fit in memory.
const INDEXING: [&str; 8] =
    ["gather", "index_select", "searchsorted", "index_add", "index_copy", "scatter", "scatter_add", "scatter_reduce"];

/// The elements of `shape`, or `usize::MAX` if there are more.
pub fn numel(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &len| product.saturating_mul(len))
}

/// The shape that some tensors broadcast to, from its last dimension to its first. Where two lengths do not fit
/// together it keeps the first, and leaves the error to the op.
#[derive(Clone, Default)]
struct Broadcast(Vec<usize>);

impl Broadcast {
    fn with(mut self, argument: &Argument<'_>) -> Self {
        if let Argument::Mut(tensor) = argument {
            self.0.resize(self.0.len().max(tensor.rank()), 1);
            for (len, &other) in self.0.iter_mut().zip(tensor.shape().iter().rev()).filter(|(len, _)| **len == 1) {
                *len = other;
            }
        }
        self
    }
}

/// The elements that the inputs of `op` broadcast to, summed over the members of its lists. It is an error if that
/// is past the limit.
pub fn elements<'b, 'a: 'b>(op: &str, inputs: impl Iterator<Item = &'b Argument<'a>> + Clone) -> Result<usize> {
    let (schema, form) = table::find(op)?;
    if INDEXING.contains(&schema.name()) {
        return Ok(0);
    }
    let shared = inputs.clone().fold(Broadcast::default(), Broadcast::with);
    // Outside a foreach form, a list of numbers is a shape or dims.
    let is_foreach = matches!(form, Form::Foreach | Form::ForeachInPlace);
    let has_members = |list: &&[Argument<'_>]| is_foreach || list.iter().any(|item| matches!(item, Argument::Mut(_)));
    let mut lists: Vec<_> = inputs.filter_map(|input| input.list().ok()).filter(has_members).collect();
    let mut total = if lists.is_empty() { numel(&shared.0) } else { 0 };
    for index in 0..lists.iter().map(|list| list.len()).max().unwrap_or(0) {
        lists.retain(|list| index < list.len());
        let shape = lists.iter().map(|list| &list[index]).fold(shared.clone(), Broadcast::with);
        total = total.saturating_add(numel(&shape.0));
    }
    ensure!(total <= MAX_ELEMENTS, "{op}: the operands broadcast to more elements than the limit of {MAX_ELEMENTS}");
    Ok(total)
}
