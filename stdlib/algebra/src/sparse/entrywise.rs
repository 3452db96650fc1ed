//! Functions that look at each element alone.

use sumac_array::Result;
use sumac_runtime::{Args, Host, Sparse, Value};
use sumac_sparse::Operand;

use super::dense_body;

/// An elementwise function, whose other arguments are single numbers or options.
pub(super) fn keeping_zero(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    if args.name() == "where" && args.is_none(1) {
        return nonzero(host, args);
    }
    if args.values().iter().any(|value| value.as_tuple().is_some()) {
        return Ok(None);
    }
    let places: Vec<usize> = (0..args.values().len()).filter(|&at| args.value(at).is_numeric()).collect();
    let operands: Vec<Operand> = places.iter().map(|&at| args.value(at).to_operand()).collect::<Result<_>>()?;
    let result = Sparse::map_with(&operands, false, &mut |values| {
        dense_body(host, args, places.iter().zip(values).map(|(&at, own)| (at, own.clone().into())).collect())?
            .into_tensor()
    })?;
    Ok(result.map(Value::from))
}

pub(super) fn zeros_like(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value(0).as_sparse().filter(|_| args.is_none("shape")) else { return Ok(None) };
    Ok(Some(Sparse::zeros(*matrix.shape(), args.optional("dtype", Args::dtype)?.unwrap_or(matrix.dtype()))?.into()))
}

/// Whether two matrices agree everywhere, by a test that two zeros pass.
pub(super) fn comparison(host: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let has_plain_options = args.values()[2..].iter().all(|option| option.as_scalar().is_some());
    match (args.value(0).as_sparse(), args.value(1).as_sparse()) {
        (Some(a), Some(b)) if a.shape() == b.shape() && has_plain_options => {
            let values = a.side_by_side(b)?.map(|matrix| Value::from(matrix.values().clone()));
            dense_body(host, args, values.into_iter().enumerate().collect()).map(Some)
        }
        _ => Ok(None),
    }
}

pub(super) fn nonzero(_: &mut dyn Host, args: &mut Args) -> Result<Option<Value>> {
    let Some(matrix) = args.value(0).as_sparse() else { return Ok(None) };
    let present = matrix.nonzero_in(&matrix.values().stop_gradient().array()?)?;
    Ok(Some(Value::tuple([present.pattern().indices(0)?, present.pattern().indices(1)?])))
}
