//! Staging: recording a function's primitives as a program, for export or for the compiler.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use sumac_array::{Array, DType, Result, Shape, Site, View, bail, site};

use super::ambient::{self, Ambient, Checks, is_checking, unchecked};
use super::bind::bind_any;
use super::failures;
use super::level::{Level, Transform, innermost_builder, is_compiling};
use super::tensor::Repr;
use crate::{Opaque, Prim, Tensor, TensorFn, Type};

/// The most primitives in one program. Only an unrolled loop comes near it.
const MAX_EQUATIONS: usize = 1_000_000;
/// The same for the compiler, which has no need to succeed.
const MAX_COMPILED: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    StableHlo,
    Linalg,
}

/// A value of a program: an index into its `types`.
pub type Var = usize;

#[derive(Clone)]
pub struct Equation {
    pub prim: Prim,
    pub inputs: Vec<Var>,
    pub outputs: Vec<Var>,
    pub site: Site,
}

/// A closed function: equations in the order in which they were recorded.
#[derive(Clone, Default)]
pub struct Program {
    pub types: Vec<Type>,
    pub inputs: Vec<Var>,
    pub constants: Vec<(Var, Array)>,
    pub equations: Vec<Equation>,
    pub outputs: Vec<Var>,
}

impl Program {
    /// Applies the equations to tensors, traced or not. A flag of checks is among their values, and gets no others.
    pub fn eval(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut values: HashMap<Var, Tensor> = self.inputs.iter().copied().zip(inputs.iter().cloned()).collect();
        values.extend(self.constants.iter().map(|(var, array)| (*var, array.clone().into())));
        let read = |values: &HashMap<Var, Tensor>, vars: &[Var]| {
            vars.iter().map(|var| values[var].clone()).collect::<Vec<_>>()
        };
        for equation in &self.equations {
            site::set(equation.site);
            let results = unchecked(|| bind_any(&equation.prim, read(&values, &equation.inputs)))?;
            values.extend(equation.outputs.iter().copied().zip(results));
        }
        Ok(read(&values, &self.outputs))
    }

    pub fn output_types(&self) -> Vec<Type> {
        self.outputs.iter().map(|&var| self.types[var].clone()).collect()
    }

    fn declare(&mut self, ty: Type) -> Var {
        self.types.push(ty);
        self.types.len() - 1
    }

    /// Drops what no output depends on, even if it can fail.
    pub fn drop_unused(&mut self) {
        let mut used = vec![false; self.types.len()];
        self.outputs.iter().for_each(|&var| used[var] = true);
        for equation in self.equations.iter().rev() {
            if equation.outputs.iter().any(|&var| used[var]) {
                equation.inputs.iter().for_each(|&var| used[var] = true);
            }
        }
        self.equations.retain(|equation| equation.outputs.iter().any(|&var| used[var]));
        self.constants.retain(|constant| used[constant.0]);
    }
}

/// Records `f`, which neither draws nor captures a tracer, for arguments of the given types. Whatever does not depend
/// on them is computed, and becomes a constant.
pub fn stage(dialect: Dialect, inputs: &[Type], f: TensorFn) -> Result<Program> {
    let _outer = Ambient::default().install();
    Ok(Builder::new(Some(dialect)).record(inputs.iter().map(|ty| (ty.clone(), false)), f)?.0.0)
}

/// A user's function, recorded.
pub struct Export {
    pub program: Program,
    /// Whether it has one more input, the seed and the number of the first stream to draw from as two `u64`, and after
    /// its results, the same for the next call.
    pub draws: bool,
    /// Whether its last result is a bool that is false if the function may have failed.
    pub has_flag: bool,
}

/// As [`stage`], for any function. It gives `None` if `f` captures a value that a transform traces.
pub fn export(dialect: Dialect, inputs: &[Type], checks: Checks, f: TensorFn) -> Result<Option<Export>> {
    if is_compiling() {
        bail!("an export is not compiled");
    }
    let (mut draws, mut has_flag) = (false, false);
    let mut carrying = |parameters: &[Tensor]| {
        let (own, stream) = (&parameters[..inputs.len()], &parameters[inputs.len()]);
        let first = Ambient::new([stream.pick(0, 0)?, stream.pick(0, 1)?], checks);
        let _outer = first.clone().install();
        let (mut results, last) = (f(own)?, Ambient::current());
        (draws, has_flag) = (last.stream_since(&first).is_some(), last.flag().is_some());
        results.extend(last.stream_since(&first).map(|stream| Tensor::stack(stream, 0)).transpose()?);
        results.extend(last.flag().cloned());
        Ok(results)
    };
    let parameters = inputs.iter().cloned().chain([Type::new(&[2], DType::U64)]).map(|ty| (ty, false));
    let (mut program, captured) = Builder::new(Some(dialect)).record(parameters, &mut carrying)?.0;
    program.inputs.truncate(inputs.len() + usize::from(draws));
    Ok(captured.is_empty().then_some(Export { program, draws, has_flag }))
}

/// A program, and the tracers from outside that its last inputs stand for.
pub(crate) type Closure = (Program, Vec<Tensor>);

pub(crate) struct Builder {
    pub level: u32,
    /// `None` for the compiler, which takes every operation as it is and keeps those that are unused.
    pub dialect: Option<Dialect>,
    program: RefCell<Program>,
    /// Constants and captures by address. The tensor is held so that the address is not used again.
    lifted: RefCell<HashMap<usize, (Tensor, Var)>>,
    captured: RefCell<Vec<(Tensor, Var)>>,
}

impl Builder {
    /// A builder for the next level, which runs only during [`Builder::enter`].
    pub fn new(dialect: Option<Dialect>) -> Rc<Builder> {
        let level = Level::open(|_| Transform::Tape).0;
        Rc::new(Builder {
            level,
            dialect,
            program: RefCell::default(),
            lifted: RefCell::default(),
            captured: RefCell::default(),
        })
    }

    /// A builder for a branch or loop body of the function being recorded.
    pub fn nested() -> Result<Rc<Builder>> {
        match innermost_builder() {
            Some(outer) => Ok(Builder::new(outer.dialect)),
            None => bail!("a value from an export was used after the export ended"),
        }
    }

    pub fn enter<T>(self: &Rc<Self>, work: impl FnOnce() -> T) -> T {
        let _level = Level::open(|_| Transform::Stage(self.clone()));
        work()
    }

    /// Records `f` on parameters given as (type, weak). Also says which results are weak.
    pub fn record(
        self: &Rc<Self>,
        inputs: impl Iterator<Item = (Type, bool)>,
        f: TensorFn,
    ) -> Result<(Closure, Vec<bool>)> {
        let parameters: Vec<Tensor> = inputs.map(|(ty, weak)| self.parameter(ty).with_weak(weak)).collect();
        let outputs = self.enter(|| f(&parameters))?;
        Ok((self.finish(&outputs)?, outputs.iter().map(Tensor::is_weak).collect()))
    }

    pub fn parameter(self: &Rc<Self>, ty: Type) -> Tensor {
        let var = self.program.borrow_mut().declare(ty);
        self.program.borrow_mut().inputs.push(var);
        self.tracer(var)
    }

    /// What one of this builder's values stands for: a constant, a tracer from outside, or else itself.
    fn resolve(self: &Rc<Self>, var: Var) -> Tensor {
        let captured = self.captured.borrow().iter().find(|entry| entry.1 == var).map(|entry| entry.0.clone());
        let constant = || Some(self.program.borrow().constants.iter().find(|entry| entry.0 == var)?.1.clone().into());
        captured.or_else(constant).unwrap_or_else(|| self.tracer(var))
    }

    /// The primitive that gave a value, and its operands.
    pub fn definition(self: &Rc<Self>, var: Var) -> Option<(Prim, Vec<Tensor>)> {
        let equation = self.program.borrow().equations.iter().rfind(|equation| equation.outputs == [var])?.clone();
        Some((equation.prim, equation.inputs.iter().map(|&input| self.resolve(input)).collect()))
    }

    /// How many equations and variables there are.
    pub fn extent(&self) -> (usize, usize) {
        let program = self.program.borrow();
        (program.equations.len(), program.types.len())
    }

    /// Drops the equations that came after an extent. Inputs stay.
    pub fn rewind(&self, (equations, vars): (usize, usize)) {
        self.program.borrow_mut().equations.truncate(equations);
        self.lifted.borrow_mut().retain(|_, (tensor, var)| *var < vars || tensor.is_traced());
    }

    pub fn finish(&self, outputs: &[Tensor]) -> Result<Closure> {
        let outputs = outputs.iter().map(|output| self.lift(output)).collect::<Result<_>>()?;
        let mut program = Program { outputs, ..self.program.take() };
        let (captured, vars): (Vec<Tensor>, Vec<Var>) = self.captured.take().into_iter().unzip();
        self.lifted.take();
        program.inputs.extend(vars);
        if self.dialect.is_some() {
            program.drop_unused();
        }
        Ok((program, captured))
    }

    fn tracer(self: &Rc<Self>, var: Var) -> Tensor {
        let ty = self.program.borrow().types[var].clone();
        Tensor::new(Repr::Staged { builder: self.clone(), var, ty })
    }

    fn lift(&self, tensor: &Tensor) -> Result<Var> {
        let tensor = tensor.live();
        match tensor.repr() {
            Repr::Staged { builder, var, .. } if std::ptr::eq(&**builder, self) => return Ok(*var),
            _ if tensor.level() >= self.level => {
                bail!("cannot export this: a value escaped from the branch or loop that made it")
            }
            _ => {}
        }
        let address = Rc::as_ptr(&tensor.0) as usize;
        if let Some(known) = self.lifted.borrow().get(&address) {
            return Ok(known.1);
        }
        let var = if tensor.is_traced() {
            let var = self.program.borrow_mut().declare(tensor.ty());
            self.captured.borrow_mut().push((tensor.clone(), var));
            var
        } else {
            self.constant(&tensor.array()?)?
        };
        self.lifted.borrow_mut().insert(address, (tensor.clone(), var));
        Ok(var)
    }

    /// A broadcast array is recorded as a small constant and its broadcast.
    fn constant(&self, array: &Array) -> Result<Var> {
        let varying: Shape =
            (0..array.rank()).filter(|&axis| array.strides()[axis] != 0 || array.shape()[axis] <= 1).collect();
        let compact = array.view(&View::permute(array.shape(), &varying))?;
        let spread = View::spread(compact.shape(), array.shape(), varying);
        let var = self.program.borrow_mut().declare(Type::new(compact.shape(), array.dtype()));
        self.program.borrow_mut().constants.push((var, compact.clone()));
        if compact.rank() == array.rank() {
            return Ok(var);
        }
        Ok(self.equate(Prim::View(spread), vec![var], vec![Type::new(array.shape(), array.dtype())])?[0])
    }

    fn equate(&self, prim: Prim, inputs: Vec<Var>, types: Vec<Type>) -> Result<Vec<Var>> {
        let mut program = self.program.borrow_mut();
        if self.dialect.is_none() && program.equations.len() >= MAX_COMPILED {
            bail!("it takes more than {MAX_COMPILED} operations");
        }
        if program.equations.len() >= MAX_EQUATIONS {
            bail!("cannot export more than {MAX_EQUATIONS} operations"; "a loop that cannot be exported as a loop is written out in full");
        }
        let outputs: Vec<Var> = types.into_iter().map(|ty| program.declare(ty)).collect();
        program.equations.push(Equation { prim, inputs, outputs: outputs.clone(), site: site::current() });
        Ok(outputs)
    }

    pub fn bind(self: &Rc<Self>, prim: &Prim, args: &[&Tensor]) -> Result<Tensor> {
        if is_checking()
            && let Some(holds) = unchecked(|| failures::succeeds(prim, args))?
        {
            ambient::check(&holds)?;
        }
        if let (Prim::Map(op), Some(dialect)) = (prim, self.dialect)
            && let (None, Some(expand)) = (op.spelling.get(dialect, args[0].dtype()), op.expansion)
        {
            let typed: Vec<Tensor> = args.iter().map(|&arg| arg.clone().typed()).collect();
            return unchecked(|| expand(&typed.iter().collect::<Vec<_>>()));
        }
        let inputs = args.iter().map(|arg| self.lift(arg)).collect::<Result<_>>()?;
        Ok(self.tracer(self.equate(prim.clone(), inputs, vec![prim.result_type(args)?])?[0]))
    }

    pub fn call(self: &Rc<Self>, op: &Rc<dyn Opaque>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let types = op.types(&inputs.iter().map(Tensor::ty).collect::<Vec<_>>())?;
        if let Some(expanded) = self.dialect.and_then(|dialect| op.expand(dialect, inputs)) {
            return expanded;
        }
        let inputs = inputs.iter().map(|input| self.lift(input)).collect::<Result<_>>()?;
        Ok(self.equate(Prim::Call(op.clone()), inputs, types)?.into_iter().map(|var| self.tracer(var)).collect())
    }
}
