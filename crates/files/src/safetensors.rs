//! Safetensors: the length of a JSON header, the header, and the tensors' bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::common::{Contents, Named, Output, check_room, failure, write_elements};
use polyop_core::{DType, Error, ErrorKind, Result, Tensor};

const DTYPES: [(Dtype, DType); 14] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::C64),
];
/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub(crate) struct Reader {
    file: File,
    header: Metadata,
    /// Where the tensors' bytes start.
    start: u64,
}

impl Reader {
    pub fn new(mut file: File, len: u64) -> Result<Self> {
        let mut prefix = [0; 8];
        check_room("the length of the header takes", 8, len)?;
        file.read_exact(&mut prefix).map_err(failure)?;
        let header_len = u64::from_le_bytes(prefix);
        if header_len > LONGEST_HEADER {
            return Err(failure(format_args!(
                "it is not in the safetensors format, since it starts with \"{}\"",
                prefix.escape_ascii()
            )));
        }
        let start = 8 + header_len;
        check_room("the header takes", start.into(), len)?;
        let header: Metadata = serde_json::from_reader(BufReader::new((&file).take(header_len)))
            .map_err(|error| failure(format_args!("it has no valid safetensors header: {error}")))?;
        check_room("the tensors take", header.data_len() as u128, len - start)?;
        Ok(Self { file, header, start })
    }
}

impl Contents for Reader {
    fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        self.header.metadata().clone().into_iter().flatten().collect()
    }

    fn read(&mut self, name: &str) -> Option<Result<Tensor>> {
        let info = self.header.info(name)?;
        let Some(&(_, dtype)) = DTYPES.iter().find(|pair| pair.0 == info.dtype) else {
            return Some(Err(Error::new(ErrorKind::DType, format!("polyop has no dtype {}", info.dtype))));
        };
        let moved = self.file.seek(SeekFrom::Start(self.start + info.data_offsets.0 as u64)).map_err(failure);
        Some(moved.and_then(|_| Tensor::read_bytes(&mut self.file, dtype, &info.shape)))
    }
}

pub(crate) fn write(out: &mut Output<'_>, tensors: &[Named<'_>], metadata: &BTreeMap<String, String>) -> Result<()> {
    // With the widest first, every tensor is aligned for programs that map the file.
    let (mut tensors, mut end) = (Vec::from_iter(tensors), 0_usize);
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let describe = |&(name, tensor): &&Named<'_>| {
        let (start, own) = (end, tensor.dtype());
        let lacking = || {
            Error::new(ErrorKind::DType, format!("tensor {name:?} is {own}, which safetensors lacks; `cast` it first"))
        };
        let dtype = DTYPES.iter().find(|pair| pair.1 == own).ok_or_else(lacking)?.0;
        if *name == "__metadata__" {
            return Err(Error::new(ErrorKind::Argument, "safetensors keeps the name \"__metadata__\" for itself"));
        }
        end = start.saturating_add(tensor.numel().saturating_mul(own.size()));
        Ok((name.to_string(), TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (start, end) }))
    };
    let infos = tensors.iter().map(describe).collect::<Result<_>>()?;
    let mut header = serde_json::to_value(Metadata::new(None, infos).map_err(failure)?).map_err(failure)?;
    // The crate would write these in the order of a hash table, which differs from run to run.
    if !metadata.is_empty() {
        header["__metadata__"] = serde_json::json!(metadata);
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() as u64 > LONGEST_HEADER {
        return Err(failure(format_args!(
            "the header would take {} bytes, but the limit is {LONGEST_HEADER}",
            header.len()
        )));
    }
    out.write_all(&(header.len() as u64).to_le_bytes()).and_then(|()| out.write_all(&header)).map_err(failure)?;
    tensors.iter().try_for_each(|(_, tensor)| write_elements(out, tensor))
}
