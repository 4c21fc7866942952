//! Products through cuBLAS.

use polyop::ErrorKind;
use polyop::interop::cublas::Cublas;
use polyop::prelude::*;

use super::{on_gpu, twice};

#[test]
fn a_product_follows_the_streams_earlier_work_in_any_layout() {
    on_gpu(|application| {
        let (device, generator) = (&application.device, &mut Generator::new(0));
        let mut cublas = Cublas::new(device)?;
        for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
            // Small integers leave nothing to round.
            let whole = ops::randint(-2, 3, [3, 40, 40], DType::I32, device, generator)?;
            twice(|round| {
                application.stall_device(device)?;
                let x = whole.mul(round)?.cast(dtype)?;
                let (part, turned) = (x.narrow(1, 1, 7)?, x.transpose(1, 2)?);
                for (a, b) in
                    [(&part, &turned), (&turned, &x.select(0, 1)?.narrow(1, 0, 9)?), (&part.flip([0])?, &x.flip([2])?)]
                {
                    let got = cublas.matmul(a, b)?;
                    assert_eq!(got.eq(a.matmul(b)?)?.all(..)?.to_vec::<bool>()?, [true], "{dtype} {:?}", got.shape());
                }
                Ok(())
            })?;
        }
        let x = Tensor::ones([2, 3], DType::F32, device)?;
        assert_eq!(cublas.matmul(&x, &x).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(cublas.matmul(&x, &x.t()?.cast(DType::F16)?).unwrap_err().kind(), ErrorKind::DType);
        Ok(())
    });
}
