//! An application's own kernel for a built-in op. It holds for the whole program, so no other test here may use `pow`.

use polyop::kernel::register_kernel;
use polyop::prelude::*;
use polyop::{Error, ErrorKind, Result};

register_kernel!(unsafe *ops::pow::op().stub(), "cpu", |_, _| Err(Error::new(ErrorKind::Backend, "by hand")));

#[test]
fn it_also_gets_the_calls_for_which_polyop_has_a_cheaper_op() -> Result<()> {
    let x = Tensor::ones([3], DType::F32, &Device::cpu())?;
    assert_eq!(x.pow(2).unwrap_err().to_string(), "pow: by hand");
    Ok(())
}
