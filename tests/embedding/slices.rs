//! The application's slices and vectors.

use polyop::ErrorKind;
use polyop::prelude::*;

use crate::turns::{on_cpu, on_each_device};

#[test]
fn a_vector_goes_in_and_comes_back_without_a_copy() {
    on_cpu(|| {
        let data = vec![1, 2, 3, 4];
        let address = data.as_ptr();
        let mut x = Tensor::from_vec(data, [2, 2])?;
        x.mul_(10)?;
        let data = x.into_vec::<i32>()?;
        assert_eq!((data.as_ptr(), data), (address, vec![10, 20, 30, 40]));
        Ok(())
    });
}

#[test]
fn ops_read_and_write_slices_in_place() {
    on_cpu(|| {
        let (input, mut output) = ([1.0_f32, 4.0, 9.0], [-1.0_f32; 5]);
        let view = TensorView::from_slice(&input, [3])?;
        assert_eq!(view.as_slice::<f32>()?.as_ptr(), input.as_ptr());
        ops::sqrt_out(view, &mut TensorViewMut::from_slice(&mut output[1..4], [3])?)?;
        assert_eq!(output, [-1.0, 1.0, 2.0, 3.0, -1.0]);
        assert_eq!(TensorView::from_slice(&input, [2, 2]).unwrap_err().kind(), ErrorKind::Shape);
        Ok(())
    });
}

#[test]
fn a_slice_of_any_length_has_been_read_when_its_upload_returns() {
    on_each_device(|device| {
        // Around the size from which transfers are staged, and more than once round each ring.
        for len in [0, 1, (1 << 20) - 1, 1 << 20, (2 << 20) + 1, (40 << 20) + 3] {
            let mut data: Vec<u32> = (0..len as u32).collect();
            let x = TensorView::from_slice(&data, [len])?.to(device)?;
            data.fill(0);
            TensorViewMut::from_slice(&mut data, [len])?.copy_(&x)?;
            assert!(data.iter().copied().eq(0..len as u32), "{len} elements");
        }
        Ok(())
    });
}
