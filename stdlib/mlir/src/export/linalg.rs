//! Writes the named ops of linalg, and those of `tensor` and `scf`.

use super::body::Operation;
use super::contraction::{Convolution, Labelled, Roles};
use super::crop::Crop;
use super::emit::{Deferred, Emitter, Source};
use super::text::{element_type, joined};
use sumac_array::{DType, Result, Scalar, View};
use sumac_graph::{For, Operand, Program, Type, While};

fn bounds(crop: &Crop) -> String {
    format!("[{}] [{}] [{}]", joined(&crop.starts), joined(&crop.lengths), joined(&crop.strides))
}

/// Which axes of `fine` make up each axis of `coarse`, if that is a merging of neighbours.
fn reassociation(fine: &[usize], coarse: &[usize]) -> Option<String> {
    let (mut groups, mut next) = (Vec::new(), 0);
    for (position, &length) in coarse.iter().enumerate() {
        let (first, mut size) = (next, 1);
        while next == first || size < length || (position + 1 == coarse.len() && next < fine.len()) {
            size *= fine.get(next)?;
            next += 1;
        }
        groups.push(format!("[{}]", joined(Some(first..next).filter(|_| size == length)?)));
    }
    (fine.len() > coarse.len()).then(|| joined(groups))
}

impl Emitter {
    pub fn empty(&mut self, ty: &Type) -> Operand {
        let type_text = self.type_text(ty);
        Operand { name: self.text.op(format!("tensor.empty() : {type_text}")), type_text, ty: ty.clone() }
    }

    pub fn write_linalg(&mut self, value: &Deferred) -> Result<Deferred> {
        let ty = value.ty();
        if let Source::Splat(scalar) = value.source {
            let Operand { name, type_text, .. } = self.empty(&ty);
            if value.is_empty() {
                return Ok(Deferred::named(name, ty));
            }
            let (scalar, element) = (self.scalar_constant(scalar), element_type(self.dialect, ty.dtype));
            return Ok(
                self.op(format!("linalg.fill ins({scalar} : {element}) outs({name} : {type_text}) -> {type_text}"), ty)
            );
        }
        let crop = value
            .view
            .as_ref()
            .and_then(Crop::new)
            .filter(|crop| matches!(value.source, Source::Named(_)) && crop.flipped.is_empty());
        if let Some(crop) = crop.filter(|crop| crop.lengths.iter().product::<usize>() == ty.shape.iter().product())
            && let Some(places) = crop.places()
        {
            let boxed = self.extract_slice(&value.unviewed(), &crop)?;
            if places.is_sorted() {
                return self.reshape_linalg(&boxed, &ty.shape);
            }
            if places.len() == ty.shape.len() && places.len() == crop.lengths.len() {
                let order = joined((0..places.len()).filter_map(|axis| places.iter().position(|&place| place == axis)));
                let ((input, types), output) = (self.operands(&[boxed])?, self.empty(&ty));
                let text = format!(
                    "linalg.transpose ins({input} : {types}) outs({} : {}) permutation = [{order}]",
                    output.name, output.type_text
                );
                return Ok(self.op(text, ty));
            }
        }
        self.generic(value, None, &(0..ty.shape.len()).collect::<Vec<_>>(), ty)
    }

    pub fn extract_slice(&mut self, x: &Deferred, crop: &Crop) -> Result<Deferred> {
        if crop.lengths == x.shape() {
            return Ok(x.clone());
        }
        let (source, ty) = (self.operand(x)?, Type::new(&crop.lengths, x.dtype()));
        Ok(self.op(
            format!(
                "tensor.extract_slice {}{} : {} to {}",
                source.name,
                bounds(crop),
                source.type_text,
                self.type_text(&ty)
            ),
            ty,
        ))
    }

    pub fn reshape_linalg(&mut self, x: &Deferred, lengths: &[usize]) -> Result<Deferred> {
        if x.shape() == lengths {
            return Ok(x.clone());
        }
        let (source, ty) = (self.operand(x)?, Type::new(lengths, x.dtype()));
        let types = format!("{} into {}", source.type_text, self.type_text(&ty));
        if let Some(groups) = reassociation(x.shape(), lengths) {
            return Ok(self.op(format!("tensor.collapse_shape {} [{groups}] : {types}", source.name), ty));
        }
        if let Some(groups) = reassociation(lengths, x.shape()) {
            return Ok(self.op(
                format!("tensor.expand_shape {} [{groups}] output_shape [{}] : {types}", source.name, joined(lengths)),
                ty,
            ));
        }
        let flat = self.reshape_linalg(&Deferred::named(source.name, source.ty), &[lengths.iter().product()])?;
        self.reshape_linalg(&flat, lengths)
    }

    /// A named op that adds products into zeros.
    fn accumulate(&mut self, name: &str, inputs: &[Deferred], ty: &Type) -> Result<Deferred> {
        let (names, types) = self.operands(inputs)?;
        let Operand { name: zeros, type_text, .. } =
            self.operand(&Deferred::splat(Scalar::zero(ty.dtype), &ty.shape))?;
        Ok(self
            .op(format!("linalg.{name} ins({names} : {types}) outs({zeros} : {type_text}) -> {type_text}"), ty.clone()))
    }

    pub fn named_product(&mut self, a: &Labelled, b: &Labelled, roles: &Roles, ty: &Type) -> Result<Option<Deferred>> {
        let name = match [&roles.batch, &roles.left, &roles.right, &roles.summed].map(Vec::len) {
            [0, 0, 0, 1] => "dot",
            [0, 1, 0, 1] => "matvec",
            [0, 0, 1, 1] => "vecmat",
            [0, 1, 1, 1] => "matmul",
            [1, 1, 0, 1] => "batch_matvec",
            [1, 0, 1, 1] => "batch_vecmat",
            [1, 1, 1, 1] => "batch_matmul",
            _ => return Ok(None),
        };
        let left = self.permute(&a.value, &a.axes(&[&roles.batch[..], &roles.left, &roles.summed].concat()))?;
        let right = self.permute(&b.value, &b.axes(&[&roles.batch[..], &roles.summed, &roles.right].concat()))?;
        self.accumulate(name, &[left, right], ty).map(Some)
    }

    pub fn convolve_linalg(&mut self, convolution: Convolution) -> Result<Deferred> {
        let Convolution { input, kernel, strides, dilations, result, .. } = convolution;
        let rank = strides.len();
        let counts = [input.shape()[0], input.shape()[rank + 1], result.shape[rank + 1]];
        if counts.iter().chain(&strides).chain(&dilations).all(|&count| count == 1) {
            let inputs =
                [self.reshape(&input, &input.shape()[1..=rank])?, self.reshape(&kernel, &kernel.shape()[..rank])?];
            return self.accumulate(
                &format!("conv_{rank}d"),
                &inputs,
                &Type::new(&result.shape[1..=rank], result.dtype),
            );
        }
        let (space, dense) =
            (&"dhw"[3 - rank..], |values: &[usize]| format!("dense<[{}]> : tensor<{rank}xi64>", joined(values)));
        let name = format!(
            "conv_{rank}d_n{space}c_{space}cf {{dilations = {}, strides = {}}}",
            dense(&dilations),
            dense(&strides)
        );
        self.accumulate(&name, &[input, kernel], &result)
    }

    fn insert_slice(&mut self, target: &Deferred, value: &Deferred, bounds: &str) -> Result<Deferred> {
        let (source, target) = (self.operand(value)?, self.operand(target)?);
        let text = format!(
            "tensor.insert_slice {} into {}{bounds} : {} into {}",
            source.name, target.name, source.type_text, target.type_text
        );
        Ok(self.op(text, target.ty))
    }

    pub fn insert_linalg(&mut self, target: &Deferred, value: &Deferred, crop: &Crop) -> Result<Deferred> {
        self.insert_slice(target, value, &bounds(crop))
    }

    /// MLIR 19 cannot bufferize `tensor.concat`.
    pub fn concat_linalg(&mut self, parts: &[Deferred], axis: usize, ty: &Type) -> Result<Deferred> {
        let (mut whole, mut offsets) = (Deferred::named(self.empty(ty).name, ty.clone()), vec![0; ty.shape.len()]);
        for part in parts {
            let bounds =
                format!("[{}] [{}] [{}]", joined(&offsets), joined(part.shape()), joined(offsets.iter().map(|_| 1)));
            whole = self.insert_slice(&whole, part, &bounds)?;
            offsets[axis] += part.shape()[axis];
        }
        Ok(whole)
    }

    pub fn gather_linalg(&mut self, source: &Deferred, indices: &[Deferred], ty: &Type) -> Result<Deferred> {
        let outer = ty.shape.len() + indices.len() - source.shape().len();
        let given = indices.iter().map(|index| (index.clone(), outer - index.shape().len()..outer));
        let whole = (outer..ty.shape.len()).map(|axis| (Deferred::iota(ty.shape[axis]), axis..axis + 1));
        let spread =
            given.chain(whole).map(|(index, axes)| self.view(&index, &View::spread(index.shape(), &ty.shape, axes)));
        let operands = spread.collect::<Result<Vec<_>>>()?;
        let source = self.operand(source)?;
        self.fuse(Operation::Extract(source), operands, ty)
    }

    /// The one element of a tensor of rank 0.
    fn only_element(&mut self, x: &Deferred) -> Result<String> {
        let Operand { name, type_text, .. } = self.operand(x)?;
        Ok(self.text.op(format!("tensor.extract {name}[] : {type_text}")))
    }

    /// Overwrites one item, at scalar indices.
    pub fn scatter_linalg(&mut self, target: &Deferred, value: &Deferred, indices: &[Deferred]) -> Result<Deferred> {
        let mut offsets = vec!["0".to_owned(); target.shape().len()];
        for (offset, index) in offsets.iter_mut().zip(indices) {
            let index = self.only_element(index)?;
            *offset = self.text.op(format!("arith.index_cast {index} : i64 to index"));
        }
        let sizes = [&vec![1; indices.len()], value.shape()].concat();
        self.insert_slice(
            target,
            value,
            &format!("[{}] [{}] [{}]", joined(&offsets), joined(&sizes), joined(sizes.iter().map(|_| 1))),
        )
    }

    fn types_text(&self, values: &[Deferred]) -> String {
        joined(values.iter().map(|value| self.type_text(&value.ty())))
    }

    pub fn if_linalg(
        &mut self,
        condition: &Deferred,
        [yes, no]: [(&Program, &[Deferred]); 2],
        types: &[Type],
    ) -> Result<Vec<String>> {
        let condition = self.only_element(condition)?;
        let (head, names) = self.text.results(types.len());
        self.text
            .open(&format!("{head}scf.if {condition} -> ({}) {{", joined(types.iter().map(|ty| self.type_text(ty)))));
        self.block(yes.0, yes.1.to_vec(), "scf.yield")?;
        self.text.turn("} else {");
        self.block(no.0, no.1.to_vec(), "scf.yield")?;
        self.text.close("}");
        Ok(names)
    }

    pub fn for_linalg(&mut self, counted: &For, state: &[Deferred], captured: &[Deferred]) -> Result<Vec<String>> {
        let (inner, pairs) = self.carry(state)?;
        let [low, high, step] =
            [0, counted.count, 1].map(|bound| self.text.op(format!("arith.constant {bound} : index")));
        let (pass, (head, names)) = (self.text.fresh("pass"), self.text.results(state.len()));
        self.text.open(&format!(
            "{head}scf.for {pass} = {low} to {high} step {step} iter_args({pairs}) -> ({}) {{",
            self.types_text(state)
        ));
        let (var, mut counter) = (counted.body.inputs[0], Deferred::splat(Scalar::I64(0), &[]));
        if counted
            .body
            .equations
            .iter()
            .flat_map(|equation| &equation.inputs)
            .chain(&counted.body.outputs)
            .any(|&read| read == var)
        {
            let number = self.text.op(format!("arith.index_cast {pass} : index to i64"));
            counter = self.op(format!("tensor.from_elements {number} : tensor<i64>"), Type::new(&[], DType::I64));
        }
        self.block(&counted.body, [&[counter], &inner[..], captured].concat(), "scf.yield")?;
        self.text.close("}");
        Ok(names)
    }

    pub fn while_linalg(
        &mut self,
        repeated: &While,
        state: &[Deferred],
        captured: (&[Deferred], &[Deferred]),
    ) -> Result<Vec<String>> {
        let ((inner, pairs), types) = (self.carry(state)?, self.types_text(state));
        let (head, names) = self.text.results(state.len());
        self.text.open(&format!("{head}scf.while ({pairs}) : ({types}) -> ({types}) {{"));
        let going = self.inline(&repeated.condition, [&inner, captured.0].concat())?;
        let going = self.only_element(&going[0])?;
        self.terminate(&format!("scf.condition({going})"), &inner)?;
        let arguments = inner.iter().map(|value| self.operand(value).map(|x| format!("{}: {}", x.name, x.type_text)));
        let arguments = joined(arguments.collect::<Result<Vec<_>>>()?);
        self.text.turn(&format!("}} do {{\n^bb0({arguments}):"));
        self.block(&repeated.body, [&inner, captured.1].concat(), "scf.yield")?;
        self.text.close("}");
        Ok(names)
    }
}
