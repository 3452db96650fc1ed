//! Arrays that have been computed elsewhere, as on a GPU, and are fetched when their elements are first read.

use std::any::Any;
use std::cell::OnceCell;

use sumac_array::{Array, DType, Result, Shape};

/// Where such an array lies.
pub trait Remote: Any {
    fn fetch(&self) -> Result<Array>;
}

pub(crate) struct Afar {
    pub shape: Shape,
    pub dtype: DType,
    /// It stays after a fetch, so that reading an array does not make it travel back.
    pub source: Box<dyn Remote>,
    pub fetched: OnceCell<Array>,
}

impl Afar {
    #[cold]
    pub fn array(&self) -> Result<&Array> {
        match self.fetched.get() {
            Some(array) => Ok(array),
            None => self.source.fetch().map(|array| self.fetched.get_or_init(|| array)),
        }
    }
}
