//! Maps a file that processes share, or puts it on disk.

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

    /// Returns once its contents are past the drive's cache. The standard library uses `fdatasync` on Linux,
    /// `F_FULLFSYNC` on macOS and `FlushFileBuffers` on Windows.
    #[cfg(feature = "keyspace")]
    pub fn sync(&self) -> io::Result<()> {
        self.as_std().sync_data()
    }

    pub fn map_read_only(&self, length: usize) -> io::Result<Mapping> {
        MmapOptions::new().len(length).map_raw_read_only(self.as_std())
    }
}
