//! Forms: what is fixed about a value, apart from the arrays that vary.
//!
//! Wherever paths meet, or code is entered or left, values cross as a form and a flat list of tensors.

use std::rc::Rc;

use sumac_array::{DType, Result, Scalar, bail};
use sumac_compiler::{Control, ROOM, integer, is_placeholder};
use sumac_graph::{Tensor, Type};
use sumac_runtime::{Closure, Code, Function, Name, Object, Record, Tuple, Value};

use super::filling::Filling;
use super::lengths;

/// The most kinds of value that one name may hold.
const MOST_VARIANTS: usize = 4;
/// The most values, however nested, in a tuple or record that is taken apart.
pub const MOST_PARTS: usize = 400;

#[derive(Clone)]
pub enum Form {
    Fixed(Value),
    /// With [`ROOM`] for its first length, it crosses as the array and then that length.
    Number(Type, bool),
    /// A [`Filling`] whose rows have this type. It crosses in the same way.
    Filling(Type, bool),
    Tree(Container, Vec<Form>),
    /// It crosses as the variant's number, and then arrays that the variants share.
    Either(Vec<Form>),
    /// On the way in, any value. On the way out, the one that came in with this number.
    Foreign(usize),
}

#[derive(Clone)]
pub enum Container {
    Tuple,
    Record(Vec<Name>),
    Closure(Rc<dyn Code>),
}

/// A value whose kind depends on the path that led to it, as a sum that starts from the integer 0 does.
pub struct Either {
    pub tag: Tensor,
    pub variants: Vec<Value>,
}

impl Object for Either {
    fn kind(&self) -> &'static str {
        "value of varying kind"
    }
}

/// A value that compiled code only carries along.
pub struct Foreign;

impl Object for Foreign {
    fn kind(&self) -> &'static str {
        "value that is not compiled"
    }
}

impl Container {
    pub fn of(value: &Value) -> Option<Container> {
        Some(match value {
            Value::Tuple(_) => Container::Tuple,
            Value::Record(record) => Container::Record(record.names().to_vec()),
            _ if let Some(Function::Closure(closure)) = value.as_function() => Container::Closure(closure.code.clone()),
            _ => return None,
        })
    }

    pub fn is_of(&self, value: &Value, length: usize) -> bool {
        value.children().len() == length
            && match (self, value, value.as_function()) {
                (Container::Tuple, Value::Tuple(_), _) => true,
                (Container::Record(names), Value::Record(record), _) => names == record.names(),
                (Container::Closure(code), _, Some(Function::Closure(closure))) => Rc::ptr_eq(code, &closure.code),
                _ => false,
            }
    }

    pub fn around(&self, children: Vec<Value>) -> Value {
        match self {
            Container::Tuple => children.into(),
            Container::Record(names) => Record::from_parts(names.clone(), children).into(),
            Container::Closure(code) => {
                Value::Function(Rc::new(Function::Closure(Closure { code: code.clone(), captures: Tuple(children) })))
            }
        }
    }
}

/// Whether two values are one, without a look at any array's elements.
pub fn identical(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Unset, Value::Unset) | (Value::None, Value::None) => true,
        (Value::Float(v, x), Value::Float(w, y)) => (v, x.to_bits()) == (w, y.to_bits()),
        (Value::F32(x), Value::F32(y)) => x.to_bits() == y.to_bits(),
        (Value::DType(a), Value::DType(b)) => a == b,
        (Value::Text(a), Value::Text(b)) => a == b,
        (Value::Tensor(a), Value::Tensor(b)) => {
            a.same(b) || (a.identity().is_some() && (a.identity(), a.is_weak()) == (b.identity(), b.is_weak()))
        }
        (Value::TextArray(a), Value::TextArray(b)) => Rc::ptr_eq(a, b),
        (Value::Tuple(a), Value::Tuple(b)) => Rc::ptr_eq(a, b),
        (Value::Record(a), Value::Record(b)) => Rc::ptr_eq(a, b),
        (Value::Table(a), Value::Table(b)) => Rc::ptr_eq(a, b),
        (Value::Sparse(a), Value::Sparse(b)) => Rc::ptr_eq(a, b),
        (Value::SparseEntry(a), Value::SparseEntry(b)) => Rc::ptr_eq(a, b),
        (Value::Function(a), Value::Function(b)) => Rc::ptr_eq(a, b),
        (Value::Object(a), Value::Object(b)) => Rc::ptr_eq(a, b),
        _ => a.as_scalar().is_some() && (a.as_scalar(), a.is_weak()) == (b.as_scalar(), b.is_weak()),
    }
}

/// The dtype and shape of a dense array of numbers.
pub fn array_type(value: &Value) -> Option<(DType, &[usize])> {
    value.dtype().zip(value.shape()).filter(|_| !value.is_sparse())
}

/// Whether a value has at most `budget` parts, which it takes from that.
pub fn is_small(value: &Value, budget: &mut usize) -> bool {
    let Some(left) = budget.checked_sub(value.children().len()) else { return false };
    *budget = left;
    value.children().iter().all(|child| is_small(child, budget))
}

pub fn has_room(ty: &Type) -> bool {
    ty.shape.first() == Some(&ROOM)
}

/// Whether an array of this shape can be one of `ty` if the first length may vary.
fn is_like_rows(ty: &Type, shape: &[usize]) -> bool {
    !shape.is_empty() && ty.shape.len() == shape.len() && ty.shape[1..] == shape[1..]
}

/// The types of the arrays that variants share, and for each variant the positions of its own among them.
fn shared(variants: &[Form]) -> (Vec<Type>, Vec<Vec<usize>>) {
    let mut pool: Vec<Type> = Vec::new();
    let mut places = |variant: &Form| {
        let mut taken = Vec::new();
        for ty in variant.types() {
            let free = (0..pool.len()).find(|at| pool[*at] == ty && !taken.contains(at));
            taken.push(free.unwrap_or_else(|| {
                pool.push(ty);
                pool.len() - 1
            }));
        }
        taken
    };
    let places = variants.iter().map(&mut places).collect();
    (pool, places)
}

/// A tensor that nothing will read.
pub fn undefined(ty: Type) -> Result<Tensor> {
    Control::Undefined(ty).apply_one(&[])
}

impl Form {
    /// The form in which all of a value's numbers vary.
    pub fn open(value: &Value) -> Result<Form> {
        Form::keeping(value, &|_| false)
    }

    /// The same, but for the parts that pass the test.
    pub fn keeping(value: &Value, is_fixed: &dyn Fn(&Value) -> bool) -> Result<Form> {
        if is_fixed(value) {
            return Ok(Form::Fixed(value.clone()));
        }
        let forms = |values: &[Value]| values.iter().map(|value| Form::keeping(value, is_fixed)).collect::<Result<_>>();
        if let Some(either) = value.as_object::<Either>() {
            return Ok(Form::Either(forms(&either.variants)?));
        }
        Ok(match Form::outermost(value)? {
            Form::Tree(container, _) => Form::Tree(container, forms(value.children())?),
            form => form,
        })
    }

    /// The form in which only the value itself varies, and not its parts.
    fn outermost(value: &Value) -> Result<Form> {
        if let Some((dtype, shape)) = array_type(value) {
            let mut ty = Type::new(shape, dtype);
            if shape.iter().skip(1).any(|&length| is_placeholder(length)) {
                bail!("it keeps an array whose later lengths vary");
            }
            ty.shape
                .first_mut()
                .filter(|length| is_placeholder(**length))
                .into_iter()
                .for_each(|length| *length = ROOM);
            return Ok(Form::Number(ty, value.is_weak()));
        }
        if let Some(Filling { rows, .. }) = value.as_object() {
            return Ok(Form::Filling(rows.ty(), rows.is_weak()));
        }
        Ok(match Container::of(value) {
            Some(Container::Closure(_)) if value.children().is_empty() => Form::Fixed(value.clone()),
            Some(_) if !is_small(value, &mut { MOST_PARTS }) => bail!("it changes a large tuple or record"),
            Some(container) => Form::Tree(container, value.children().iter().cloned().map(Form::Fixed).collect()),
            None => Form::Fixed(value.clone()),
        })
    }

    fn opened(&self) -> Result<Form> {
        let all = |forms: &[Form]| forms.iter().map(Form::opened).collect::<Result<_>>();
        Ok(match self {
            Form::Fixed(value) => Form::open(value)?,
            Form::Tree(container, parts) => Form::Tree(container.clone(), all(parts)?),
            Form::Either(variants) => Form::Either(all(variants)?),
            other => other.clone(),
        })
    }

    /// Whether it can come to cover the value without a new variant at its top.
    fn is_like(&self, value: &Value) -> bool {
        match self {
            Form::Fixed(own) => identical(own, value),
            Form::Number(ty, weak) => array_type(value).is_some_and(|(dtype, shape)| {
                (dtype, value.is_weak()) == (ty.dtype, *weak) && (ty.shape[..] == *shape || is_like_rows(ty, shape))
            }),
            Form::Filling(ty, weak) => {
                value.as_object().is_some_and(|Filling { rows, .. }| (&rows.ty(), rows.is_weak()) == (ty, *weak))
            }
            Form::Tree(container, parts) => container.is_of(value, parts.len()),
            Form::Either(_) => false,
            Form::Foreign(_) => true,
        }
    }

    /// Makes it cover another value too, and gives whether that changed it.
    pub fn widen(&mut self, value: &Value) -> Result<bool> {
        let mut has_changed = false;
        if let Form::Fixed(own) = self {
            if identical(own, value) {
                return Ok(false);
            }
            *self = if own.as_object::<Either>().is_some() { Form::open(own)? } else { Form::outermost(own)? };
            has_changed = true;
        }
        if let Some(either) = value.as_object::<Either>() {
            *self = self.opened()?;
            return either.variants.iter().try_fold(has_changed, |any, variant| Ok(self.widen(variant)? | any));
        }
        if !self.is_like(value) && !matches!(self, Form::Either(_)) {
            *self = Form::Either(vec![self.opened()?]);
        }
        match self {
            Form::Number(ty, _) if !has_room(ty) && value.shape() != Some(&ty.shape) => {
                ty.shape[0] = ROOM;
                has_changed = true;
            }
            Form::Tree(_, parts) => {
                for (part, child) in parts.iter_mut().zip(value.children()) {
                    has_changed |= part.widen(child)?;
                }
            }
            Form::Either(variants) => {
                if let Some(variant) = variants.iter_mut().find(|variant| variant.is_like(value)) {
                    return Ok(variant.widen(value)? | has_changed);
                }
                if variants.len() == MOST_VARIANTS {
                    bail!("a name holds values of too many kinds");
                }
                variants.push(Form::open(value)?);
                has_changed = true;
            }
            _ => {}
        }
        Ok(has_changed)
    }

    /// Whether this form or one inside it passes the test.
    pub fn any(&self, test: &dyn Fn(&Form) -> bool) -> bool {
        test(self)
            || matches!(self, Form::Tree(_, parts) | Form::Either(parts) if parts.iter().any(|part| part.any(test)))
    }

    /// Whether its values differ in more than the elements and weakness of their arrays.
    pub fn changes_type(&self) -> bool {
        self.any(&|form| match form {
            Form::Either(variants) => variants.iter().any(|variant| variant.types() != variants[0].types()),
            form => matches!(form, Form::Number(ty, _) if has_room(ty)),
        })
    }

    pub fn types(&self) -> Vec<Type> {
        match self {
            Form::Fixed(_) | Form::Foreign(_) => Vec::new(),
            Form::Number(ty, _) => [ty.clone()].into_iter().chain(has_room(ty).then(integer)).collect(),
            Form::Filling(ty, _) => vec![ty.clone(), integer()],
            Form::Tree(_, parts) => parts.iter().flat_map(Form::types).collect(),
            Form::Either(variants) => [vec![integer()], shared(variants).0].concat(),
        }
    }

    /// Adds the tensors of a value that it covers; of no value, tensors that nothing will read.
    pub fn take_apart(&self, value: Option<&Value>, leaves: &mut Vec<Tensor>) -> Result<()> {
        let Some(value) = value else {
            return self.types().into_iter().try_for_each(|ty| undefined(ty).map(|leaf| leaves.push(leaf)));
        };
        let either = value.as_object::<Either>();
        match self {
            Form::Fixed(_) | Form::Foreign(_) => {}
            Form::Either(variants) => return Form::take_variant_apart(variants, value, leaves),
            // Its variants are all like this form, though they are not like each other.
            _ if let Some(either) = either => return self.choose_among(&either.tag, &either.variants, leaves),
            Form::Number(ty, _) if has_room(ty) => {
                let rows = value.to_tensor()?;
                leaves.extend([Control::Pack.apply_one(std::slice::from_ref(&rows))?, lengths::of(rows.shape()[0])]);
            }
            Form::Number(..) => leaves.push(value.to_tensor()?),
            Form::Filling(..) => {
                leaves
                    .extend(value.as_object().into_iter().flat_map(|Filling { rows, length }| [rows, length]).cloned());
            }
            Form::Tree(_, parts) => {
                parts
                    .iter()
                    .zip(value.children())
                    .try_for_each(|(part, child)| part.take_apart(Some(child), leaves))?;
            }
        }
        Ok(())
    }

    fn choose_among(&self, tag: &Tensor, values: &[Value], leaves: &mut Vec<Tensor>) -> Result<()> {
        let apart = |value| {
            let mut own = Vec::new();
            self.take_apart(Some(value), &mut own).map(|()| own.into_iter().map(Some).collect())
        };
        choose(tag, values.iter().map(apart).collect::<Result<_>>()?, self.types(), leaves)
    }

    fn take_variant_apart(variants: &[Form], value: &Value, leaves: &mut Vec<Tensor>) -> Result<()> {
        let (pool, places) = shared(variants);
        let apart = |(own, value): (usize, &Value)| {
            let is_like = |&at: &usize| variants.get(at).is_some_and(|variant| variant.is_like(value));
            let Some(at) = [own].into_iter().chain(0..variants.len()).find(is_like) else {
                bail!("internal error: a value lacks its variant");
            };
            let (mut own, mut all) = (Vec::new(), vec![None; 1 + pool.len()]);
            variants[at].take_apart(Some(value), &mut own)?;
            all[0] = Some(Tensor::from(at as i64));
            places[at].iter().zip(own).for_each(|(&place, leaf)| all[1 + place] = Some(leaf));
            Ok(all)
        };
        let (tag, values) = match value.as_object::<Either>() {
            Some(either) => (either.tag.clone(), &either.variants[..]),
            None => (0.into(), std::slice::from_ref(value)),
        };
        choose(
            &tag,
            values.iter().enumerate().map(apart).collect::<Result<_>>()?,
            [vec![integer()], pool].concat(),
            leaves,
        )
    }

    /// The value with these tensors. `foreign` holds those that only pass through.
    pub fn build(&self, leaves: &mut dyn Iterator<Item = Value>, foreign: &[Value]) -> Result<Value> {
        let mut next = || leaves.next().unwrap_or_default();
        Ok(match self {
            Form::Fixed(value) => value.clone(),
            &Form::Foreign(number) => foreign[number].clone(),
            Form::Number(ty, weak) => match (next(), has_room(ty).then(next)) {
                (Value::Tensor(rows), Some(length)) if rows.is_staged() => {
                    lengths::unpacked(&rows, &length.into_tensor()?)?.with_weak(*weak).into()
                }
                (Value::Tensor(rows), Some(length)) => rows.slice(0, 0, length.to_size()?)?.with_weak(*weak).into(),
                (Value::Tensor(tensor), _) => tensor.with_weak(*weak).into(),
                (scalar, _) => Value::from_scalar(scalar.to_scalar()?, *weak),
            },
            Form::Filling(_, weak) => match (next().into_tensor()?.with_weak(*weak), next()) {
                (rows, Value::Tensor(length)) if length.is_staged() => {
                    Value::object(Filling { rows, length: length.weak() })
                }
                (rows, length) => rows.slice(0, 0, length.to_size()?)?.with_weak(*weak).into(),
            },
            Form::Tree(container, parts) => {
                container.around(parts.iter().map(|part| part.build(leaves, foreign)).collect::<Result<_>>()?)
            }
            Form::Either(variants) => {
                let ((pool, places), tag) = (shared(variants), next());
                let pool: Vec<Value> = leaves.take(pool.len()).collect();
                let variant =
                    |at: usize| variants[at].build(&mut places[at].iter().map(|&at| pool[at].clone()), foreign);
                match tag.into_tensor()? {
                    tag if tag.is_staged() => Value::object(Either {
                        tag,
                        variants: (0..variants.len()).map(variant).collect::<Result<_>>()?,
                    }),
                    tag => variant(Value::from(tag.settled()).to_size()?)?,
                }
            }
        })
    }
}

/// For each type, the tensor of the row that the tag names. Where a row has none, any will do.
fn choose(tag: &Tensor, rows: Vec<Vec<Option<Tensor>>>, types: Vec<Type>, leaves: &mut Vec<Tensor>) -> Result<()> {
    for (column, ty) in types.into_iter().enumerate() {
        let is_numbering = |(at, row): (usize, &Vec<Option<Tensor>>)| {
            row[column].as_ref().and_then(|leaf| leaf.ready()?.get(&[])) == Some(Scalar::I64(at as i64))
        };
        if rows.len() > 1 && rows.iter().enumerate().all(is_numbering) {
            leaves.push(tag.clone());
            continue;
        }
        let mut chosen: Option<Tensor> = None;
        for (at, leaf) in rows.iter().enumerate().filter_map(|(at, row)| Some((at, row[column].clone()?.typed()))) {
            chosen = Some(match chosen {
                Some(other) if !identical(&other.clone().into(), &leaf.clone().into()) => {
                    if has_room(&ty) {
                        bail!("a name holds arrays of varying kind and length");
                    }
                    tag.eq(at as i64)?.select(leaf, other)?
                }
                _ => leaf,
            });
        }
        leaves.push(chosen.map_or_else(|| undefined(ty), Ok)?);
    }
    Ok(())
}
