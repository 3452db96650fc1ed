//! Sumac's values and function registry: what the VM and every library crate share.

mod args;
mod collections;
mod convert;
mod def;
mod display;
mod format;
mod function;
mod host;
mod lending;
mod library;
mod long_text;
mod module;
mod signature;
mod sparse;
mod table;
mod text;
mod tree;
mod value;

pub use args::{Args, Key};
pub use collections::{Record, Tuple};
pub use convert::stack;
pub use def::{Body, Def, Effect, Family, NativeFn, Shortcut};
pub use display::{quote, show_float, show_scalar};
pub use format::FormatSpec;
pub use function::{Closure, Code, Function, LibraryFunction, Native};
pub use host::{Environment, Global, Host, ItemBody, RandomStream, Reads};
pub use lending::{lending, with_lent_host};
pub use library::Library;
pub use module::Module;
pub use signature::{Listing, Param, ParamKind, Signature};
pub use sparse::SparseMethod;
pub use sumac_sparse::Sparse;
pub use table::Table;
pub use text::{Name, Text, TextArray};
pub use tree::{Tree, tree_map, tree_map_with_path};
pub use value::{MAX_DEPTH, Object, Value};
