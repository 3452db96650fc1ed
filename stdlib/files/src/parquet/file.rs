//! A file that the threads take turns to read, so that it is never in memory as a whole.

use std::io::{self, BufReader, Read, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::input::{Input, Source};

#[derive(Clone)]
pub(super) struct File {
    source: Arc<Mutex<Box<dyn Source>>>,
    pub len: u64,
    position: u64,
}

impl File {
    pub fn new(input: &mut Input) -> File {
        File { source: Arc::new(Mutex::new(input.take_source())), len: input.len(), position: 0 }
    }

    fn lock_at(&self, position: u64) -> io::Result<MutexGuard<'_, Box<dyn Source>>> {
        let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
        source.seek(SeekFrom::Start(position)).map(|_| source)
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.lock_at(self.position)?.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for File {
    type T = BufReader<File>;

    fn get_read(&self, position: u64) -> Result<BufReader<File>> {
        Ok(BufReader::with_capacity(256, File { position, ..self.clone() }))
    }

    fn get_bytes(&self, position: u64, count: usize) -> Result<Bytes> {
        if position.saturating_add(count as u64) > self.len {
            return Err(ParquetError::General("a part of it lies past its end".to_owned()));
        }
        let (mut bytes, mut source) = (Vec::with_capacity(count), self.lock_at(position)?);
        if source.by_ref().take(count as u64).read_to_end(&mut bytes)? < count {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        Ok(bytes.into())
    }
}
