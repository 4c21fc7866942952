//! The scatters in the op table.

use super::call::Scatter;
use super::{Updates, adding, bincount, copying};
use crate::error::Result;
use crate::kernel::Claim;
use crate::ops::entry;
use crate::table::{Argument, Call, Custom, Form, required};
use crate::{Category, Operand, Tensor, register_op};

type Given<'b, 'a> = Option<&'b mut Argument<'a>>;

const fn updating(
    name: &'static str,
    parameters: &'static str,
    call: fn(&mut Call<'_>) -> Result<Vec<Tensor>>,
) -> Custom {
    entry(name, parameters, &[Claim::Scatters], call).forms(&[Form::New, Form::InPlace])
}

/// Runs the updates that `describe` makes of those of elements.
fn run(
    (form, scatter): (Form, Scatter),
    [x, index, source, dim]: [Given<'_, '_>; 4],
    describe: impl FnOnce(Updates<'_>) -> Updates<'_>,
) -> Result<Vec<Tensor>> {
    let (x, index, source) =
        (required(x, "x")?, required(index, "index")?.tensor()?, required(source, "source")?.operand()?);
    let updates = describe(Updates::of_elements(scatter, required(dim, "dim")?.int()?, &index.raw, source));
    if form == Form::InPlace {
        updates.to(x.tensor_mut()?).map(|()| Vec::new())
    } else {
        Ok(vec![updates.to_copy_of(&x.tensor()?)?])
    }
}

fn plain(call: &mut Call<'_>, scatter: Scatter, lists_slices: bool) -> Result<Vec<Tensor>> {
    let form = call.form();
    run((form, scatter), call.arguments(["x", "index", "source", "dim"])?, |updates| Updates {
        lists_slices,
        ..updates
    })
}

register_op!(
    "Puts the elements of `source` at the places that `index` gives along `dim`. The last one wins.",
    updating("scatter", "x, index, source; dim", |call| plain(call, copying("scatter"), false))
);
register_op!(
    "Adds the elements of `source` at the places that `index` gives along `dim`.",
    updating("scatter_add", "x, index, source; dim", |call| plain(call, adding("scatter_add"), false))
);
register_op!(
    "Combines the elements of `source` at the places that `index` gives along `dim`.",
    updating("scatter_reduce", "x, index, source; dim, reduce=sum/prod/mean/amax/amin, include_self=true", |call| {
        let form = call.form();
        let [given @ .., reduce, include] =
            call.arguments(["x", "index", "source", "dim", "reduce", "include_self"])?;
        let (reduce, includes_self) =
            (required(reduce, "reduce")?.text()?.parse()?, include.map_or(Ok(true), |flag| flag.bool())?);
        run((form, Scatter { name: "scatter_reduce", reduce: Some(reduce), includes_self }), given, |updates| updates)
    })
);
register_op!(
    "Puts the slices of `source` at the places that `index` lists along `dim`. The last one wins.",
    updating("index_copy", "x, index, source; dim", |call| plain(call, copying("index_copy"), true))
);
register_op!(
    "Adds `alpha` times the slices of `source` at the places that `index` lists along `dim`.",
    updating("index_add", "x, index, source; dim, alpha=1", |call| {
        let form = call.form();
        let [given @ .., alpha] = call.arguments(["x", "index", "source", "dim", "alpha"])?;
        let alpha = alpha.map_or(Ok(1.into()), |alpha| alpha.scalar())?;
        run((form, adding("index_add")), given, |updates| Updates { lists_slices: true, alpha, ..updates })
    })
);
register_op!(
    "How often each integer occurs in `x`, or the sum of its weights.",
    entry("bincount", "x, weights?; minlength=0", &[Claim::Scatters], |call| {
        let [x, weights, least] = call.arguments(["x", "weights", "minlength"])?;
        let weights = weights.map_or(Ok(Operand::NONE), |weights| weights.operand())?;
        Ok(vec![bincount(&required(x, "x")?.tensor()?, weights, least.map_or(Ok(0), |least| least.int())?)?])
    })
    .dtypes(|dtype| dtype.category() == Category::Int)
);
