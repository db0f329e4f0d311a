//! Maps a file that processes share.

use std::io;

use memmap2::MmapOptions;
pub(crate) use memmap2::MmapRaw as Mapping;

use super::os::File;

impl File {
    pub fn map(&self, length: usize) -> io::Result<Mapping> {
        MmapOptions::new().len(length).map_raw(self.as_std())
    }

    /// With its pages in place, which is quicker than faulting them in one by one.
    pub fn map_to_fill(&self, length: usize) -> io::Result<Mapping> {
        MmapOptions::new().len(length).populate().map_raw(self.as_std())
    }

    pub fn map_read_only(&self, length: usize) -> io::Result<Mapping> {
        MmapOptions::new().len(length).map_raw_read_only(self.as_std())
    }
}
