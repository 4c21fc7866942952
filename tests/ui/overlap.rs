use polyop::prelude::*;

fn in_place(mut x: Tensor) -> polyop::Result<()> {
    x.add_(x.transpose(0, 1)?)
}

fn out(mut x: Tensor) -> polyop::Result<()> {
    ops::exp_out(&x, &mut x)
}

fn foreach(mut list: Vec<Tensor>) -> polyop::Result<()> {
    ops::foreach_mul_(&mut list, &list[0])
}

fn main() {}
