//! A section's bytes as the file stores them, and how to get them back.

/// How bytes are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Plain,
    Zlib,
    Zstd,
}

/// Stored bytes, with a size that they can plausibly inflate to.
pub(crate) struct Stored<'s> {
    pub(crate) codec: Codec,
    pub(crate) bytes: &'s [u8],
    pub(crate) size: usize,
}

impl<'s> Stored<'s> {
    pub(crate) fn plain(bytes: &'s [u8]) -> Self {
        Self { codec: Codec::Plain, bytes, size: bytes.len() }
    }

    /// Refuses a size that the bytes cannot hold, before any memory is set aside for it.
    pub(crate) fn compressed(codec: Codec, bytes: &'s [u8], size: u64) -> Result<Self, String> {
        // Deflate cannot exceed 1032 to 1. Zstandard can, though not on real debug info.
        let best_ratio = if codec == Codec::Zlib { 1032 } else { 8192 };
        match usize::try_from(size) {
            Ok(size) if size / best_ratio <= bytes.len() => Ok(Self { codec, bytes, size }),
            _ => Err(format!("claims that {} bytes inflate to {size}", bytes.len())),
        }
    }

    /// Fills `output`, which has [`size`](Self::size) bytes.
    pub(crate) fn inflate_into(&self, output: &mut [u8]) -> Result<(), String> {
        let written = match self.codec {
            Codec::Plain => {
                output.copy_from_slice(self.bytes);
                Ok(self.size)
            }
            Codec::Zlib => libdeflater::Decompressor::new()
                .zlib_decompress(self.bytes, output)
                .map_err(|error| error.to_string()),
            Codec::Zstd => {
                zstd::bulk::decompress_to_buffer(self.bytes, output).map_err(|error| error.to_string())
            }
        };
        match written {
            Ok(size) if size == self.size => Ok(()),
            Ok(size) => Err(format!("inflates to {size} bytes, not {}", self.size)),
            Err(error) => Err(format!("cannot be inflated ({error})")),
        }
    }
}
