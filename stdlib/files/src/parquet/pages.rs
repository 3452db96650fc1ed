//! A column chunk's pages, unpacked. The `parquet` crate would trust the size that a page claims, and needs a C library
//! for zstd, so it is told that the pages are not compressed.

use std::cell::Cell;
use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, CompressionCodec, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use structured_zstd::decoding::{self as zstd, FrameContentSize, FrameDecoder};
use sumac_array::{bail, memory};

use super::damaged;
use super::file::File;

/// Neither Snappy nor LZ4 packs tighter than this.
const MAX_BLOCK_EXPANSION: usize = 256;

pub(super) const CODED: [Encoding; 2] = [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY];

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
    stored: SerializedPageReader<File>,
    pub rows: usize,
    codec: CompressionCodec,
    /// The size of the whole chunk when unpacked, which fits in memory.
    limit: usize,
    zstd: FrameDecoder,
    /// The page that stands in for the dictionary, until it is read.
    codes: Option<Page>,
    is_coded: bool,
}

impl Pages {
    pub fn new(file: &File, chunk: &ColumnChunkMetaData, rows: usize) -> sumac_array::Result<Pages> {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let end = usize::try_from(start).ok().zip(usize::try_from(chunk.compressed_size()).ok());
        let (true, Ok(limit)) = (
            end.is_some_and(|(start, len)| (start + len) as u64 <= file.len),
            usize::try_from(chunk.uncompressed_size()),
        ) else {
            bail!("the file is truncated or damaged: the column's data lies outside it");
        };
        let codec = chunk.compression_codec();
        if matches!(codec, CompressionCodec::LZO | CompressionCodec::LZ4) {
            bail!("it is compressed with Hadoop's {codec:?}, which cannot be read"; "write it with snappy or zstd");
        }
        memory::check(limit)?;
        let plain = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build().map_err(damaged)?;
        let stored = SerializedPageReader::new(Arc::new(file.clone()), &plain, rows, None).map_err(damaged)?;
        Ok(Pages { stored, rows, codec, limit, zstd: FrameDecoder::new(), codes: None, is_coded: false })
    }

    /// Takes the entries of a dictionary of byte strings. The pages then decode as `i32` positions among those.
    pub fn take_dictionary(&mut self) -> Result<Vec<Bytes>> {
        let fault = || ParquetError::General("a column's dictionary is missing or cut short".to_owned());
        let Some(Page::DictionaryPage { mut buf, num_values, .. }) = self.get_next_page()? else { return Err(fault()) };
        let entry = |_| {
            let len = buf.try_get_u32_le().ok().filter(|&len| len as usize <= buf.len());
            len.map(|len| buf.split_to(len as usize)).ok_or_else(fault)
        };
        let entries = (0..num_values).map(entry).collect::<Result<_>>()?;
        let buf = (0..num_values).flat_map(u32::to_le_bytes).collect();
        self.codes = Some(Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false });
        self.is_coded = true;
        Ok(entries)
    }

    /// The first `kept` bytes of a page are not compressed.
    fn unpack(&mut self, page: &mut Bytes, kept: usize) -> io::Result<()> {
        let too_large = || io::Error::other("a page is larger than its column claims to be");
        let (levels, packed) = page.split_at_checked(kept).ok_or_else(too_large)?;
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
                let room = match zstd::find_decompressed_size(packed) {
                    Ok(FrameContentSize::Known(len)) if len > self.limit as u64 => return Err(too_large()),
                    Ok(FrameContentSize::Known(len)) => len as usize,
                    _ => self.limit,
                };
                bytes = filled(levels, room, &mut |room| self.zstd.decode_all(packed, room).map_err(io::Error::other))?;
            }
            CompressionCodec::SNAPPY => {
                let len = Some(snap::raw::decompress_len(packed)?).filter(|&len| len <= most).ok_or_else(too_large)?;
                bytes = filled(levels, len, &mut |room| Ok(snap::raw::Decoder::new().decompress(packed, room)?))?;
            }
            CompressionCodec::LZ4_RAW => {
                let mut decode =
                    |room: &mut [u8]| lz4_flex::block::decompress_into(packed, room).map_err(io::Error::other);
                bytes = filled(levels, most, &mut decode)?;
            }
            _ => return Ok(()),
        }
        *page = bytes.into();
        Ok(())
    }
}

/// `levels`, and then what `decode` writes in at most `room` bytes. Fresh zeros cost nothing until they are written.
fn filled(levels: &[u8], room: usize, decode: &mut dyn FnMut(&mut [u8]) -> io::Result<usize>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; levels.len() + room];
    bytes[..levels.len()].copy_from_slice(levels);
    let len = decode(&mut bytes[levels.len()..])?;
    bytes.truncate(levels.len() + len);
    Ok(bytes)
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.codes.is_some() {
            return Ok(self.codes.take());
        }
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        if self.is_coded && !CODED.contains(&page.encoding()) {
            return Err(ParquetError::General("a page is not encoded as its column claims".to_owned()));
        }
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
