//! Sumac's library of products, geometry, factorisations, sparse matrices and polynomials.

mod einsum;
mod factorise;
mod geometry;
mod iterative;
mod matrix;
mod polynomials;
mod products;
mod roots;
mod sparse;
mod structured;
mod written;

pub use sparse::METHODS as SPARSE_METHODS;
use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[
    Family::new("Products", products::DEFS),
    Family::new("Products", einsum::DEFS),
    Family::new("Geometry", geometry::DEFS),
    Family::new("Factorise", factorise::systems::DEFS),
    Family::new("Factorise", factorise::triangular::DEFS),
    Family::new("Factorise", factorise::least_squares::DEFS),
    Family::new("Factorise", factorise::lu::DEFS),
    Family::new("Factorise", factorise::qr::DEFS),
    Family::new("Factorise", factorise::svd::DEFS),
    Family::new("Factorise", factorise::eigen::DEFS),
    Family::new("Factorise", factorise::exponential::DEFS),
    Family::new("Factorise", factorise::schur::DEFS),
    Family::new("Factorise", written::FACTORISE),
    Family::new("Create", written::CREATE),
    Family::new("Create", structured::DEFS),
    Family::new("Sparse", sparse::create::DEFS),
    Family::new("Sparse", iterative::systems::DEFS),
    Family::new("Sparse", written::SPARSE),
    Family::new("Signal", polynomials::DEFS),
];
