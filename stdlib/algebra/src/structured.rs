//! Block-diagonal matrices, and the spacing of floats.

use sumac_array::{DType, Result, Scalar, bail, shape};
use sumac_graph::{Combine, Index, Tensor, common_dtype};
use sumac_runtime::{Args, Def, Host, Sparse, Value};

use crate::matrix::epsilon;

pub(crate) const DEFS: &[Def] = &[
    Def::native(
        "block_diag(*arrs)",
        "The matrix with these blocks down its diagonal, and zeros elsewhere. A vector is a row. It is sparse if a block is.",
        block_diag,
    )
    .examples(&[("block_diag([[1.0, 2.0]], 3.0)", "[[1.0, 2.0, 0.0], [0.0, 0.0, 3.0]]")]),
    Def::native(
        "eps(x=f64)",
        "The distance from 1 to the next number of a float dtype; or from each number of an array to the next one away from 0.",
        |host, args| match args.value("x") {
            &Value::DType(dtype) if dtype.is_inexact() => Ok(Value::from_scalar(Scalar::F64(epsilon(dtype)), true)),
            Value::DType(dtype) => bail!("`eps` needs a float dtype, not {dtype}"),
            _ => {
                let size = args.tensor("x")?.inexact()?.stop_gradient().abs()?;
                let next = host.call_library("nextafter", vec![size.clone().into(), Value::weak_float(f64::INFINITY)])?;
                Ok(next.into_tensor()?.sub(size)?.into())
            }
        },
    )
    .examples(&[("eps([3.0, 1e10])", "[4.440892098500626e-16, 1.9073486328125e-06]"), ("eps()", "2.220446049250313e-16")]),
];

fn block_diag(_: &mut dyn Host, args: &mut Args) -> Result<Value> {
    let as_matrix = |block: &Value| match block.as_sparse() {
        Some(_) => Ok(block.clone()),
        None => match block.to_tensor()? {
            x if x.rank() > 2 => bail!("`block_diag` takes matrices, but one has shape {}", shape::format(x.shape())),
            x if x.rank() == 2 => Ok(x.into()),
            x => x.reshape(&[1, x.size()]).map(Value::from),
        },
    };
    let blocks: Vec<Value> = args.rest().iter().map(as_matrix).collect::<Result<_>>()?;
    let (mut whole, mut corners) = ([0usize; 2], Vec::new());
    for lengths in blocks.iter().filter_map(Value::shape) {
        corners.push(whole);
        whole = [0, 1].map(|axis| whole[axis].saturating_add(lengths[axis]));
    }
    if blocks.iter().any(Value::is_sparse) {
        let placed = corners.into_iter().zip(&blocks).map(|(corner, block)| Ok((corner, block.to_sparse()?)));
        return Ok(Sparse::from_blocks(whole, &placed.collect::<Result<Vec<_>>>()?)?.into());
    }
    let blocks: Vec<Tensor> = blocks.into_iter().map(Value::into_tensor).collect::<Result<_>>()?;
    let mut result =
        Tensor::zeros(&whole, if blocks.is_empty() { DType::F64 } else { common_dtype("block_diag", &blocks)? })?;
    for (corner, block) in corners.into_iter().zip(&blocks) {
        let span = |axis: usize| Index::Slice {
            start: Some(corner[axis] as i64),
            stop: Some((corner[axis] + block.shape()[axis]) as i64),
            step: None,
        };
        result.set(&[span(0), span(1)], block, Combine::Set)?;
    }
    Ok(result.into())
}
