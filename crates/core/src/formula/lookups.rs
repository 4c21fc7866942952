//! Brings the tensors that a formula indexes into the form in which kernels read them.

use super::signature::{Mode, Signature, Types};
use crate::error::{Result, ensure, error};
use crate::kernel::Claim;
use crate::layout::Layout;
use crate::operand::{Input, Operand, Target};
use crate::{Device, Tensor};

/// The lookups of a call.
#[derive(Default)]
pub(crate) struct Lookups {
    pub device: Option<Device>,
    /// Those that had to be copied, each after the number of its parameter.
    pub copies: Vec<(usize, Tensor)>,
}

impl Signature {
    pub(crate) fn has_lookups(&self) -> bool {
        self.params.iter().any(|param| param.mode == Mode::Lookup)
    }

    /// Checks a call's lookups, and copies those that are not contiguous in the dtype of their lanes.
    pub(crate) fn lookups(&self, types: Types, operands: &[Operand<'_>], targets: &[Target<'_>]) -> Result<Lookups> {
        let mut lookups = Lookups::default();
        for (index, param) in self.params.iter().enumerate().filter(|(_, param)| param.mode == Mode::Lookup) {
            let (name, lanes) = (param.name, types.lanes(param.role));
            let Input::Tensor(raw) = operands[index].0 else {
                return Err(error!(Argument, "`{name}` is a lookup, so it must be a tensor, and not the destination"));
            };
            let (device, dtype) = (&raw.device, raw.dtype);
            let tensors = operands.iter().filter_map(Operand::tensor).chain(targets.iter().map(Target::raw));
            for other in tensors.map(|other| &other.device) {
                other.check_same(device)?;
            }
            ensure!(device.backend().claims(Claim::Lookups), Unsupported, "formulas on {device} can have no lookups");
            ensure!(dtype.category() <= lanes.category(), DType, "`{name}` is {dtype}, but must convert to {lanes}");
            if dtype != lanes || !raw.layout.is_contiguous() {
                lookups.copies.push((index, raw.duplicate_as(Layout::contiguous(raw.shape())?, lanes)?));
            }
            lookups.device = Some(device.clone());
        }
        Ok(lookups)
    }
}
