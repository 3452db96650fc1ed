//! Sumac's library, put together from the crate of each family.

use sumac_runtime::Library;

pub fn library() -> Library {
    Library::new(&[
        sumac_basics::FAMILIES,
        sumac_math::FAMILIES,
        sumac_training::FAMILIES,
        sumac_stats::FAMILIES,
        sumac_signal::FAMILIES,
        sumac_tables::FAMILIES,
        sumac_text::FAMILIES,
        sumac_algebra::FAMILIES,
        sumac_solvers::FAMILIES,
        sumac_mlir::FAMILIES,
        sumac_xla::FAMILIES,
        sumac_files::FAMILIES,
        sumac_plot::FAMILIES,
    ])
    .with_sparse_methods(sumac_algebra::SPARSE_METHODS)
    .with_runner("mlir", sumac_mlir::run_main)
}
