//! NumPy's format for one array: a header that is a Python literal, and the array's bytes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use ndarray_npy::npy::header::{Header, Layout};

use crate::common::{Contents, Named, check_room, failure, write_elements};
use polyop_core::{Category, DType, Error, ErrorKind, Result, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

/// NumPy's name for a dtype, without the byte order.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype.category() {
        Category::Bool => 'b',
        Category::Int if dtype.is_signed() => 'i',
        Category::Int => 'u',
        Category::Float => 'f',
        _ => 'c',
    };
    (dtype != DType::BF16).then(|| format!("{kind}{}", dtype.size()))
}

/// A header that has been checked.
pub(crate) struct Array {
    dtype: DType,
    is_big_endian: bool,
    header: Header,
}

impl Array {
    /// Reads the header of a file of `len` bytes.
    pub fn new(reader: &mut impl Read, len: u64) -> Result<Self> {
        let mut text = Vec::new();
        reader.take(12).read_to_end(&mut text).map_err(failure)?;
        let header_len = match text.strip_prefix(MAGIC) {
            Some(&[1, _, low, high, _, _]) => 10 + usize::from(u16::from_le_bytes([low, high])),
            Some(&[_, _, a, b, c, d]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
            Some(_) => 12,
            None if text.is_empty() => return Err(failure("it is empty")),
            None if matches!(text[..], [0x80, 2..=5, ..]) => {
                return Err(failure("it is pickled, and polyop reads no pickles"));
            }
            None => {
                return Err(failure(format_args!(
                    "it is not in the .npy format, since it starts with \"{}\"",
                    text.escape_ascii()
                )));
            }
        };
        check_room("the header takes", header_len as u128, len)?;
        reader.take(header_len.clamp(12, LONGEST_HEADER) as u64 - 12).read_to_end(&mut text).map_err(failure)?;
        // A member of an archive may be shorter than the archive says.
        check_room("the header takes", header_len.min(LONGEST_HEADER) as u128, text.len() as u64)?;
        // The parser's time doubles with each level of brackets, and a plain array has only those of its dict and its shape.
        if header_len > LONGEST_HEADER || text[10..].iter().filter(|byte| b"([{".contains(byte)).count() > 4 {
            return Err(Error::new(ErrorKind::DType, "the header is that of records, and polyop has only numbers"));
        }
        let header = Header::from_reader(&mut &text[..])
            .map_err(|error| failure(format_args!("it has no valid .npy header: {error}")))?;

        let name = header.type_descriptor.as_string().map_or("", String::as_str);
        let (is_big_endian, name) = (name.starts_with('>'), name.trim_start_matches(['<', '>', '|', '=']));
        let Some(&dtype) = DType::ALL.iter().find(|&&dtype| code(dtype).is_some_and(|code| code == name)) else {
            let remark = match name {
                "O" => ", which is that of pickled objects",
                "f16" => ", which is a float of 16 bytes",
                _ => "",
            };
            return Err(Error::new(
                ErrorKind::DType,
                format!("polyop has no dtype {}{remark}", header.type_descriptor),
            ));
        };
        let bytes = header.shape.iter().fold(dtype.size() as u128, |bytes, &len| bytes.saturating_mul(len as u128));
        check_room(&format!("shape {:?} of {dtype} takes", header.shape), bytes, len - header_len as u64)?;
        Ok(Self { dtype, is_big_endian, header })
    }

    /// Reads what follows the header. An array in Fortran's order keeps that as its strides.
    pub fn read(&self, reader: &mut impl Read) -> Result<Tensor> {
        let (mut shape, is_fortran) = (self.header.shape.clone(), self.header.layout.is_fortran());
        if is_fortran {
            shape.reverse();
        }
        let mut tensor = Tensor::read_bytes(reader, self.dtype, &shape)?;
        if self.is_big_endian && self.dtype.size() > 1 {
            let mut bytes = tensor.view_mut()?.reshape_view([shape.iter().product()])?.reinterpret(DType::U8)?;
            bytes.as_mut_slice::<u8>()?.chunks_exact_mut(self.dtype.real().size()).for_each(<[u8]>::reverse);
        }
        if is_fortran { tensor.into_permute(Vec::from_iter((0..shape.len() as isize).rev())) } else { Ok(tensor) }
    }
}

pub(crate) struct Reader {
    file: File,
    name: String,
    array: Array,
    start: u64,
}

impl Reader {
    pub fn new(mut file: File, len: u64, name: String) -> Result<Self> {
        let array = Array::new(&mut file, len)?;
        Ok(Self { start: file.stream_position().map_err(failure)?, file, name, array })
    }
}

impl Contents for Reader {
    fn names(&self) -> Vec<String> {
        vec![self.name.clone()]
    }

    fn read(&mut self, name: &str) -> Option<Result<Tensor>> {
        let moved = (name == self.name).then(|| self.file.seek(SeekFrom::Start(self.start)).map_err(failure));
        moved.map(|moved| moved.and_then(|_| self.array.read(&mut self.file)))
    }
}

pub(crate) fn write(out: &mut impl Write, (name, tensor): &Named<'_>) -> Result<()> {
    let dtype = tensor.dtype();
    let lacking = || {
        Error::new(ErrorKind::DType, format!("tensor {name:?} is {dtype}, which NumPy lacks; `cast` it to f32 first"))
    };
    let descriptor = format!("'{}{}'", if dtype.size() == 1 { '|' } else { '<' }, code(dtype).ok_or_else(lacking)?);
    let header = Header {
        type_descriptor: descriptor.parse().map_err(failure)?,
        layout: Layout::Standard,
        shape: tensor.shape().into(),
    };
    header.write(&mut *out).map_err(failure)?;
    write_elements(out, tensor)
}
