//! Writes StableHLO's ops.

use super::body::Operation;
use super::contraction::{Convolution, Labelled, Roles};
use super::crop::Crop;
use super::emit::{Deferred, Emitter, Source};
use super::text::{joined, literal};
use crate::arithmetic::Fold;
use sumac_array::{DType, Result, Scalar, View};
use sumac_graph::{For, Program, Type, While};

fn array(values: impl IntoIterator<Item = usize>) -> String {
    let values = joined(values);
    if values.is_empty() { "array<i64>".to_owned() } else { format!("array<i64: {values}>") }
}

fn index(value: usize) -> Deferred {
    Deferred::splat(Scalar::I64(value as i64), &[])
}

impl Emitter {
    /// `stablehlo.name operands, attributes : (types) -> type`.
    fn typed_op(&mut self, name: &str, operands: &[Deferred], attributes: &str, ty: Type) -> Result<Deferred> {
        let (names, types) = self.operands(operands)?;
        Ok(self.op(format!("stablehlo.{name} {names}{attributes} : ({types}) -> {}", self.type_text(&ty)), ty))
    }

    /// The generic form, for the ops that have no other.
    fn generic_op(
        &mut self,
        name: &str,
        operands: &[Deferred],
        properties: &str,
        region: &str,
        ty: Type,
    ) -> Result<Deferred> {
        let (names, types) = self.operands(operands)?;
        Ok(self.op(
            format!("\"stablehlo.{name}\"({names}) <{{{properties}}}>{region} : ({types}) -> {}", self.type_text(&ty)),
            ty,
        ))
    }

    /// The region that combines an old element with a new one, or else takes the new one.
    fn combiner(&self, fold: Option<Fold>, dtype: DType) -> Result<String> {
        let ty = self.type_text(&Type::new(&[], dtype));
        let body = match fold {
            Some(fold) => {
                format!("%both = {} %old, %new : {ty}\n  stablehlo.return %both", self.fold_spelling(fold, dtype)?)
            }
            None => "stablehlo.return %new".to_owned(),
        };
        Ok(format!(" ({{\n^bb0(%old: {ty}, %new: {ty}):\n  {body} : {ty}\n}})"))
    }

    pub fn write_stablehlo(&mut self, value: &Deferred) -> Result<Deferred> {
        let (ty, view) = (value.ty(), value.whole_view());
        if let Source::Splat(scalar) = value.source {
            return Ok(self.op(
                format!("stablehlo.constant dense<{}> : {}", literal(self.dialect, scalar), self.type_text(&ty)),
                ty,
            ));
        }
        if let (Source::Iota, Some(&[place])) = (&value.source, view.as_spread(&value.base.shape).as_deref()) {
            let Some(axis) = place else { return Ok(Deferred::splat(Scalar::I64(0), &ty.shape)) };
            return Ok(self.op(format!("stablehlo.iota dim = {axis} : {}", self.type_text(&ty)), ty));
        }
        let Some((places, crop)) = Crop::new(&view).and_then(|crop| Some((crop.places()?, crop))) else {
            return self.view_by_gathering(value);
        };
        let mut x = value.unviewed();
        if crop.lengths != x.shape() {
            let range = |k: usize| {
                let (start, stride) = (crop.starts[k], crop.strides[k]);
                format!(
                    "{start}:{}{}",
                    start + (crop.lengths[k] - 1) * stride + 1,
                    if stride > 1 { format!(":{stride}") } else { String::new() }
                )
            };
            let ranges = format!(" [{}]", joined((0..crop.starts.len()).map(range)));
            x = self.typed_op("slice", &[x], &ranges, Type::new(&crop.lengths, ty.dtype))?;
        }
        if !crop.flipped.is_empty() {
            let operand = self.operand(&x)?;
            x = self.op(
                format!(
                    "stablehlo.reverse {}, dims = [{}] : {}",
                    operand.name,
                    joined(&crop.flipped),
                    operand.type_text
                ),
                operand.ty,
            );
        }
        let spreads = view.size() > crop.lengths.iter().product();
        if places.is_sorted() && !spreads {
            return self.reshape_stablehlo(&x, &ty.shape);
        }
        let x = self.reshape_stablehlo(&x, &places.iter().map(|&axis| ty.shape[axis]).collect::<Vec<_>>())?;
        if places.len() < ty.shape.len() {
            return self.typed_op("broadcast_in_dim", &[x], &format!(", dims = [{}]", joined(&places)), ty);
        }
        let order = (0..places.len()).filter_map(|axis| places.iter().position(|&place| place == axis));
        self.typed_op("transpose", &[x], &format!(", dims = [{}]", joined(order)), ty)
    }

    pub fn reshape_stablehlo(&mut self, x: &Deferred, lengths: &[usize]) -> Result<Deferred> {
        if x.shape() == lengths {
            Ok(x.clone())
        } else {
            self.typed_op("reshape", std::slice::from_ref(x), "", Type::new(lengths, x.dtype()))
        }
    }

    pub fn elementwise_stablehlo(
        &mut self,
        operation: &Operation,
        operands: &[Deferred],
        ty: &Type,
    ) -> Result<Deferred> {
        let name = match operation {
            Operation::Spelled(spelling) => spelling,
            Operation::Select => "stablehlo.select",
            _ => "stablehlo.convert",
        };
        let ((names, types), result) = (self.operands(operands)?, self.type_text(ty));
        let alike = operands.iter().all(|operand| operand.dtype() == ty.dtype);
        let signature = match () {
            () if name.starts_with("chlo.") => format!("{types} -> {result}"),
            () if alike && !["compare", "select", "bitcast"].iter().any(|verbose| name.contains(verbose)) => result,
            () => format!("({types}) -> {result}"),
        };
        // Without this, XLA can take two signed constants for unsigned ones.
        let order = if name.contains("compare") && operands[0].dtype().is_signed() { ", SIGNED" } else { "" };
        Ok(self.op(format!("{name} {names}{order} : {signature}"), ty.clone()))
    }

    pub fn reduce_stablehlo(&mut self, fold: Fold, x: &Deferred, axes: &[usize], ty: Type) -> Result<Deferred> {
        let (input, initial) = (self.operand(x)?, self.operand(&Deferred::splat(fold.identity(ty.dtype), &[]))?);
        let head = format!(
            "stablehlo.reduce({} init: {}) applies {}",
            input.name,
            initial.name,
            self.fold_spelling(fold, ty.dtype)?
        );
        let types = format!("({}, {}) -> {}", input.type_text, initial.type_text, self.type_text(&ty));
        Ok(self.op(format!("{head} across dimensions = [{}] : {types}", joined(axes)), ty))
    }

    /// A scan is a reduction over windows that are as long as the axis, which XLA recognises.
    pub fn scan_stablehlo(&mut self, fold: Fold, x: &Deferred, axis: usize, reverse: bool) -> Result<Deferred> {
        let (rank, length) = (x.shape().len(), x.shape()[axis]);
        let edges = |other: usize| match (other == axis, reverse) {
            (false, _) => [0, 0],
            (true, false) => [length - 1, 0],
            (true, true) => [0, length - 1],
        };
        let padding = joined((0..rank).map(|other| format!("{:?}", edges(other))));
        let window = array((0..rank).map(|other| if other == axis { length } else { 1 }));
        let properties = format!("padding = dense<[{padding}]> : tensor<{rank}x2xi64>, window_dimensions = {window}");
        let operands = [x.clone(), Deferred::splat(fold.identity(x.dtype()), &[])];
        self.generic_op("reduce_window", &operands, &properties, &self.combiner(Some(fold), x.dtype())?, x.ty())
    }

    pub fn dot_stablehlo(&mut self, a: &Labelled, b: &Labelled, roles: &Roles, ty: Type) -> Result<Deferred> {
        let pair = |labels: &[u32]| format!("[{}] x [{}]", joined(a.axes(labels)), joined(b.axes(labels)));
        let batching =
            if roles.batch.is_empty() { String::new() } else { format!(", batching_dims = {}", pair(&roles.batch)) };
        let attributes = format!(
            "{batching}, contracting_dims = {}{}",
            pair(&roles.summed),
            precision(ty.dtype, ", precision = [HIGHEST, HIGHEST]")
        );
        self.typed_op("dot_general", &[a.value.clone(), b.value.clone()], &attributes, ty)
    }

    pub fn convolve_stablehlo(&mut self, convolution: Convolution) -> Result<Deferred> {
        let Convolution { input, kernel, strides, dilations, groups, result } = convolution;
        let ((names, types), space) = (self.operands(&[input, kernel])?, joined(0..strides.len()));
        let axes = format!("[b, {space}, f]x[{space}, i, o]->[b, {space}, f]");
        let window = format!("{{stride = [{}], rhs_dilate = [{}]}}", joined(&strides), joined(&dilations));
        let exact = precision(
            result.dtype,
            ", precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]",
        );
        let counts = format!("{{batch_group_count = 1 : i64, feature_group_count = {groups} : i64{exact}}}");
        let text = format!(
            "stablehlo.convolution({names}) dim_numbers = {axes}, window = {window} {counts} : ({types}) -> {}",
            self.type_text(&result)
        );
        Ok(self.op(text, result))
    }

    pub fn concat_stablehlo(&mut self, parts: &[Deferred], axis: usize, ty: &Type) -> Result<Deferred> {
        match parts {
            [only] => Ok(only.clone()),
            _ => self.typed_op("concatenate", parts, &format!(", dim = {axis}"), ty.clone()),
        }
    }

    /// The indices, broadcast to `outer`, side by side on a new last axis.
    fn index_vectors(&mut self, indices: &[Deferred], outer: &[usize]) -> Result<Deferred> {
        let mut columns = Vec::new();
        for index in indices {
            let spread =
                View::spread(index.shape(), &[outer, &[1]].concat(), outer.len() - index.shape().len()..outer.len());
            columns.push(self.view(index, &spread)?);
        }
        self.concat_stablehlo(&columns, outer.len(), &Type::new(&[outer, &[indices.len()]].concat(), DType::I64))
    }

    pub fn gather_stablehlo(&mut self, source: &Deferred, indices: &[Deferred], ty: &Type) -> Result<Deferred> {
        let (count, item) = (indices.len(), &source.shape()[indices.len()..]);
        let (outer, sizes) = (&ty.shape[..ty.shape.len() - item.len()], [&vec![1; count], item].concat());
        if outer.is_empty() {
            let operands = [std::slice::from_ref(source), indices, &vec![index(0); item.len()]].concat();
            let slice = self.typed_op(
                "dynamic_slice",
                &operands,
                &format!(", sizes = [{}]", joined(&sizes)),
                Type::new(&sizes, ty.dtype),
            )?;
            return self.reshape(&slice, item);
        }
        let (leading, offsets) = (joined(0..count), joined(outer.len()..ty.shape.len()));
        let numbers = format!(
            "offset_dims = [{offsets}], collapsed_slice_dims = [{leading}], start_index_map = [{leading}], index_vector_dim = {}",
            outer.len()
        );
        let properties = format!("dimension_numbers = #stablehlo.gather<{numbers}>, slice_sizes = {}", array(sizes));
        let operands = [source.clone(), self.index_vectors(indices, outer)?];
        self.generic_op("gather", &operands, &properties, "", ty.clone())
    }

    pub fn scatter_stablehlo(
        &mut self,
        fold: Option<Fold>,
        target: &Deferred,
        value: &Deferred,
        indices: &[Deferred],
    ) -> Result<Deferred> {
        let (count, item) = (indices.len(), &target.shape()[indices.len()..]);
        let outer = &value.shape()[..value.shape().len() - item.len()];
        if outer.is_empty() && fold.is_none() {
            let slice = self.reshape(value, &[&vec![1; count], item].concat())?;
            let operands = [&[target.clone(), slice], indices, &vec![index(0); item.len()]].concat();
            return self.typed_op("dynamic_update_slice", &operands, "", target.ty());
        }
        let (leading, window) = (joined(0..count), joined(outer.len()..value.shape().len()));
        let numbers = format!(
            "update_window_dims = [{window}], inserted_window_dims = [{leading}], scatter_dims_to_operand_dims = [{leading}], index_vector_dim = {}",
            outer.len()
        );
        let operands = [target.clone(), self.index_vectors(indices, outer)?, value.clone()];
        let properties = format!("scatter_dimension_numbers = #stablehlo.scatter<{numbers}>");
        self.generic_op("scatter", &operands, &properties, &self.combiner(fold, target.dtype())?, target.ty())
    }

    fn pad(&mut self, x: &Deferred, fill: Scalar, crop: &Crop, lengths: &[usize]) -> Result<Deferred> {
        let high =
            (0..lengths.len()).map(|k| lengths[k] - 1 - crop.starts[k] - (crop.lengths[k] - 1) * crop.strides[k]);
        let interior = joined(crop.strides.iter().map(|stride| stride - 1));
        let attributes =
            format!(", low = [{}], high = [{}], interior = [{interior}]", joined(&crop.starts), joined(high));
        self.typed_op("pad", &[x.clone(), Deferred::splat(fill, &[])], &attributes, Type::new(lengths, x.dtype()))
    }

    pub fn insert_stablehlo(&mut self, target: &Deferred, value: &Deferred, crop: &Crop) -> Result<Deferred> {
        if let Source::Splat(fill) = target.source {
            return self.pad(value, fill, crop, target.shape());
        }
        if crop.strides.iter().all(|&stride| stride == 1) {
            let operands: Vec<Deferred> = [target.clone(), value.clone()]
                .into_iter()
                .chain(crop.starts.iter().map(|&start| index(start)))
                .collect();
            return self.typed_op("dynamic_update_slice", &operands, "", target.ty());
        }
        let mask =
            self.pad(&Deferred::splat(Scalar::Bool(true), value.shape()), Scalar::Bool(false), crop, target.shape())?;
        let spaced = self.pad(value, Scalar::zero(value.dtype()), crop, target.shape())?;
        self.elementwise(Operation::Select, &[mask, spaced, target.clone()], &target.ty())
    }

    pub fn if_stablehlo(
        &mut self,
        condition: &Deferred,
        [yes, no]: [(&Program, &[Deferred]); 2],
        types: &[Type],
    ) -> Result<Vec<String>> {
        let condition = self.operand(condition)?.name;
        let (head, names) = self.text.results(types.len());
        self.text.open(&format!("{head}\"stablehlo.if\"({condition}) ({{"));
        self.block(yes.0, yes.1.to_vec(), "stablehlo.return")?;
        self.text.turn("}, {");
        self.block(no.0, no.1.to_vec(), "stablehlo.return")?;
        self.text.close(&format!("}}) : (tensor<i1>) -> ({})", joined(types.iter().map(|ty| self.type_text(ty)))));
        Ok(names)
    }

    /// Opens a loop's condition, and gives the state that its regions see and the results' names.
    fn open_while(&mut self, state: &[Deferred]) -> Result<(Vec<Deferred>, Vec<String>)> {
        let (inner, pairs) = self.carry(state)?;
        let (head, names) = self.text.results(state.len());
        let types = joined(state.iter().map(|value| self.type_text(&value.ty())));
        self.text.open(&format!("{head}stablehlo.while({pairs}) : {types}\ncond {{"));
        Ok((inner, names))
    }

    pub fn while_stablehlo(
        &mut self,
        repeated: &While,
        state: &[Deferred],
        captured: (&[Deferred], &[Deferred]),
    ) -> Result<Vec<String>> {
        let (inner, names) = self.open_while(state)?;
        self.block(&repeated.condition, [&inner, captured.0].concat(), "stablehlo.return")?;
        self.text.turn("} do {");
        self.block(&repeated.body, [&inner, captured.1].concat(), "stablehlo.return")?;
        self.text.close("}");
        Ok(names)
    }

    pub fn for_stablehlo(&mut self, counted: &For, state: &[Deferred], captured: &[Deferred]) -> Result<Vec<String>> {
        let (inner, mut names) = self.open_while(&[&[index(0)], state].concat())?;
        let going = self.lowered(&inner[..1], &|counter| counter[0].lt(counted.count as i64))?;
        self.terminate("stablehlo.return", &[going])?;
        self.text.turn("} do {");
        let mut next = self.inline(&counted.body, [&inner, captured].concat())?;
        next.insert(0, self.lowered(&inner[..1], &|counter| counter[0].add(1))?);
        self.terminate("stablehlo.return", &next)?;
        self.text.close("}");
        Ok(names.split_off(1))
    }
}

/// Unless told otherwise, a GPU multiplies `f32` with ten bits of mantissa.
fn precision(dtype: DType, highest: &str) -> &str {
    if dtype == DType::F32 { highest } else { "" }
}
