//! The functions that any program uses, such as `print`, `import` and `assert`, and the transforms, such as `grad`.

mod checks;
mod collect;
mod containers;
mod outside;
mod printing;
mod transforms;

use sumac_runtime::Family;

pub static FAMILIES: &[Family] = &[
    Family::new("Basics", printing::DEFS),
    Family::new("Basics", containers::DEFS),
    Family::new("Basics", outside::DEFS),
    Family::new("Basics", collect::DEFS),
    Family::new("Basics", checks::DEFS),
    Family::new("Transforms", transforms::DEFS),
];
