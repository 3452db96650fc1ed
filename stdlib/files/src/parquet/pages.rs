//! A column chunk's pages, unpacked. The `parquet` crate would trust the size that a page claims, and needs a C library
//! for zstd, so it is told that the pages are not compressed.

use std::cell::Cell;
use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use bytes::Bytes;
use parquet::basic::{Compression, CompressionCodec};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use sumac_array::{bail, memory};

use super::damaged;

/// Neither Snappy nor LZ4 packs tighter than this.
const MAX_BLOCK_EXPANSION: usize = 256;

/// Runs the crate's decoders, several of which panic where a length inside a page points past its end.
pub(super) fn decoding<T>(work: impl FnOnce() -> Result<T>) -> sumac_array::Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_DECODING.get() {
                report(info);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_DECODING.set(false);
    outcome.unwrap_or_else(|_| Err(ParquetError::General("a page cannot be decoded".to_owned()))).map_err(damaged)
}

pub(super) struct Pages {
    stored: SerializedPageReader<Bytes>,
    codec: CompressionCodec,
    /// The size of the whole chunk when unpacked, which fits in memory.
    limit: usize,
}

impl Pages {
    pub fn new(file: &Bytes, chunk: &ColumnChunkMetaData, rows: usize) -> sumac_array::Result<Pages> {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let end = usize::try_from(start).ok().zip(usize::try_from(chunk.compressed_size()).ok());
        let (true, Ok(limit)) =
            (end.is_some_and(|(start, len)| start + len <= file.len()), usize::try_from(chunk.uncompressed_size()))
        else {
            bail!("the file is truncated or damaged: the column's data lies outside it");
        };
        let codec = chunk.compression_codec();
        if matches!(codec, CompressionCodec::LZO | CompressionCodec::LZ4) {
            bail!("it is compressed with Hadoop's {codec:?}, which cannot be read"; "write it with snappy or zstd");
        }
        memory::check(limit)?;
        let plain = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build().map_err(damaged)?;
        let stored = SerializedPageReader::new(Arc::new(file.clone()), &plain, rows, None).map_err(damaged)?;
        Ok(Pages { stored, codec, limit })
    }

    /// The first `kept` bytes of a page are not compressed.
    fn unpack(&self, page: &mut Bytes, kept: usize) -> io::Result<()> {
        let too_large = || io::Error::other("a page is larger than its column claims to be");
        let (levels, mut packed) = page.split_at_checked(kept).ok_or_else(too_large)?;
        let mut bytes = levels.to_vec();
        let most = self.limit.min(packed.len().saturating_mul(MAX_BLOCK_EXPANSION));
        let mut drain = |stream: &mut dyn Read| {
            stream.take(self.limit as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() > self.limit { Err(too_large()) } else { Ok(()) }
        };
        match self.codec {
            _ if packed.is_empty() => return Ok(()),
            CompressionCodec::GZIP => drain(&mut flate2::bufread::MultiGzDecoder::new(packed))?,
            CompressionCodec::BROTLI => drain(&mut brotli_decompressor::Decompressor::new(packed, 1 << 16))?,
            CompressionCodec::ZSTD => {
                while !packed.is_empty() {
                    drain(&mut ruzstd::decoding::StreamingDecoder::new(&mut packed).map_err(io::Error::other)?)?;
                }
            }
            CompressionCodec::SNAPPY => {
                let len = Some(snap::raw::decompress_len(packed)?).filter(|&len| len <= most).ok_or_else(too_large)?;
                bytes.resize(kept + len, 0);
                snap::raw::Decoder::new().decompress(packed, &mut bytes[kept..])?;
            }
            CompressionCodec::LZ4_RAW => {
                // Fresh zeros cost nothing until they are written.
                let mut room = vec![0; most];
                let len = lz4_flex::block::decompress_into(packed, &mut room).map_err(io::Error::other)?;
                bytes.extend_from_slice(&room[..len]);
            }
            _ => return Ok(()),
        }
        *page = bytes.into();
        Ok(())
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let unpacked = match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => self.unpack(buf, 0),
            Page::DataPageV2 { buf, is_compressed: true, def_levels_byte_len, rep_levels_byte_len, .. } => {
                self.unpack(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPageV2 { .. } => Ok(()),
        };
        unpacked.map_err(|error| ParquetError::General(error.to_string()))?;
        if page.is_dictionary_page() && page.num_values() as usize > page.buffer().len() {
            return Err(ParquetError::General("a dictionary claims more entries than it has bytes".to_owned()));
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
