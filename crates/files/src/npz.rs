//! NumPy's format for several arrays: a ZIP archive of `.npy` files.

use std::fs::File;
use std::io::BufReader;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::common::{Contents, Named, Output, check_room, failure};
use crate::npy::{self, Array};
use polyop_core::{Result, Tensor};

/// The most bytes that one deflated byte can expand to.
const INFLATION: u64 = 1032;

pub(crate) struct Reader {
    archive: ZipArchive<BufReader<File>>,
    len: u64,
    /// Each member's name without its extension, and its number.
    members: Vec<(String, usize)>,
}

impl Reader {
    pub fn new(file: File, len: u64) -> Result<Self> {
        let invalid =
            |error| failure(format_args!("it is cut short, or not in the .npz format (as a ZIP archive: {error})"));
        let archive = ZipArchive::new(BufReader::new(file)).map_err(invalid)?;
        let names = archive.file_names().collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        let files = names.iter().zip(0..).filter(|(name, _)| !name.ends_with('/'));
        let members = files.map(|(name, index)| (name.strip_suffix(".npy").unwrap_or(name).into(), index)).collect();
        Ok(Self { archive, len, members })
    }

    fn member(&mut self, index: usize) -> Result<Tensor> {
        let mut member = self.archive.by_index(index).map_err(failure)?;
        let (len, stored) = (member.size(), member.compressed_size());
        check_room("the member takes", stored.into(), self.len)?;
        let most =
            if member.compression() == CompressionMethod::Stored { stored } else { stored.saturating_mul(INFLATION) };
        let tensor = Array::new(&mut member, len.min(most))?.read(&mut member)?;
        // The checksum is compared at the end.
        std::io::copy(&mut member, &mut std::io::sink()).map_err(failure)?;
        Ok(tensor)
    }
}

impl Contents for Reader {
    fn names(&self) -> Vec<String> {
        self.members.iter().map(|(name, _)| name.clone()).collect()
    }

    fn read(&mut self, name: &str) -> Option<Result<Tensor>> {
        let index = self.members.iter().find(|(own, _)| own == name)?.1;
        Some(self.member(index))
    }
}

pub(crate) fn write(out: &mut Output<'_>, tensors: &[Named<'_>]) -> Result<()> {
    let mut archive = ZipWriter::new(out);
    for named in tensors {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        archive.start_file(format!("{}.npy", named.0), options).map_err(failure)?;
        npy::write(&mut archive, named)?;
    }
    archive.finish().map(drop).map_err(failure)
}
