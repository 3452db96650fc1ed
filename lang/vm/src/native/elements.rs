//! Reading and writing one element of an array in machine code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use sumac_array::DType;
use sumac_graph::ScalarOp;

use super::inputs::{Sort, Source};
use super::numbers::{Kind, Number};
use super::translate::Translator;

/// Where an element lies.
#[derive(Clone, Copy)]
pub struct Element {
    address: ir::Value,
    dtype: DType,
    weak: bool,
}

impl Translator<'_> {
    /// Of the first axis, if the input is an array.
    pub fn length(&mut self, input: usize) -> Option<ir::Value> {
        matches!(self.inputs[input].sort, Sort::Array { .. }).then(|| self.input_word(input, 1, types::I64))
    }

    pub fn vector_length(&mut self, input: usize) -> Option<ir::Value> {
        self.length(input).filter(|_| matches!(self.inputs[input].sort, Sort::Array { rank: 1, .. }))
    }

    /// It leaves if an index is out of range. Negative ones count from the end.
    pub fn locate(&mut self, input: usize, indices: &[Number]) -> Option<Element> {
        let Sort::Array { dtype, rank, weak } = self.inputs[input].sort else { return None };
        let is_index = |index: &Number| matches!(index.kind.dtype, DType::I64 | DType::I32 | DType::U32);
        (rank == indices.len() && indices.iter().all(is_index)).then_some(())?;
        let mut address = self.input_word(input, 0, types::I64);
        for (axis, index) in indices.iter().enumerate() {
            let [length, stride] = [1, 2].map(|word| self.input_word(input, 2 * axis + word, types::I64));
            let position = self.position(index.value, length);
            let distance = self.builder.ins().imul(position, stride);
            address = self.builder.ins().iadd(address, distance);
        }
        Some(Element { address, dtype, weak: weak && dtype.is_float() })
    }

    fn position(&mut self, index: ir::Value, length: ir::Value) -> ir::Value {
        let (from_end, found) = (self.builder.create_block(), self.builder.create_block());
        let position = self.builder.append_block_param(found, types::I64);
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, length);
        self.builder.ins().brif(is_inside, found, &[index.into()], from_end, &[]);

        self.builder.set_cold_block(from_end);
        self.builder.switch_to_block(from_end);
        let wrapped = self.builder.ins().iadd(index, length);
        let is_inside = self.builder.ins().icmp(IntCC::UnsignedLessThan, wrapped, length);
        let exit = self.exit();
        self.builder.ins().brif(is_inside, found, &[wrapped.into()], exit, &[]);

        self.builder.switch_to_block(found);
        position
    }

    pub fn load(&mut self, Element { address, dtype, weak }: Element) -> Number {
        let (kind, flags, emit) = (Kind::new(dtype, weak), MemFlagsData::trusted(), self.builder.ins());
        let value = match dtype {
            DType::Bool => emit.uload8(types::I64, flags, address, 0),
            DType::I32 => emit.sload32(flags, address, 0),
            DType::U32 => emit.uload32(flags, address, 0),
            _ => emit.load(kind.register(), flags, address, 0),
        };
        Number::new(kind, value)
    }

    /// `array[indices] = number`, or with an `update`, `+=` and its kin.
    pub fn write(
        &mut self,
        input: usize,
        indices: &[Number],
        update: Option<&'static ScalarOp>,
        mut number: Number,
    ) -> Option<()> {
        let is_own = matches!(self.inputs[input].source, Source::Register(_));
        let element @ Element { address, dtype, .. } = self.locate(input, indices).filter(|_| is_own)?;
        if let Some(op) = update {
            let old = self.load(element);
            number = self.apply(op, &[old, number]).filter(|new| new.kind.dtype == dtype)?;
        }
        // A float goes into an integer array only if it is whole, which the interpreter checks.
        let value = self.convert(number, dtype).filter(|_| dtype.is_float() || !number.kind.dtype.is_float())?;
        let (flags, emit) = (MemFlagsData::trusted(), self.builder.ins());
        match dtype {
            DType::Bool => emit.istore8(flags, value, address, 0),
            DType::I32 | DType::U32 => emit.istore32(flags, value, address, 0),
            _ => emit.store(flags, value, address, 0),
        };
        self.inputs[input].is_written = true;
        Some(())
    }
}
