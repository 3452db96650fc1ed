//! A call of a user's function, seen as a function on a flat list of arrays.

use sumac_array::{Result, bail};
use sumac_graph::{Linearized, Tensor};
use sumac_runtime::{Args, Host, Name, Tree, Value};

/// Which arguments a derivative is taken with respect to.
#[derive(Clone)]
pub(crate) struct Argnums {
    positions: Vec<i64>,
    /// Whether they were given as a tuple, so that the derivatives come as one.
    several: bool,
}

impl Argnums {
    pub fn all(count: usize) -> Argnums {
        Argnums { positions: (0..count as i64).collect(), several: true }
    }

    pub fn read(args: &Args) -> Result<Argnums> {
        Ok(Argnums { positions: args.ints("argnums")?, several: args.value("argnums").as_scalar().is_none() })
    }
}

pub(crate) struct Call {
    pub function: Value,
    /// The last of them go by `names`.
    pub values: Vec<Value>,
    pub names: Vec<Name>,
}

/// A call that has run on a tape.
pub(crate) struct Recorded {
    pub linear: Linearized,
    pub input: Tree,
    pub output: Tree,
    /// The second result of a function with `has_aux`.
    pub extra: Option<Value>,
}

impl Call {
    pub fn new(function: &Value, args: &Args) -> Call {
        let (values, names) = args.forwarded();
        Call { function: function.clone(), values, names }
    }

    pub fn positional(function: Value, values: Vec<Value>) -> Call {
        Call { function, values, names: Vec::new() }
    }

    /// Where the argument for the parameter at `position` stands, even if it was passed by name.
    fn place_of(&self, position: i64) -> Result<usize> {
        let unnamed = self.values.len() - self.names.len();
        let index = usize::try_from(if position < 0 { position + unnamed as i64 } else { position }).ok();
        let by_name = |index: usize| {
            let parameter = self.function.as_function()?.signature().params.get(index)?;
            Some(unnamed + self.names.iter().position(|name| *name == parameter.name)?)
        };
        match index.and_then(|index| if index < unnamed { Some(index) } else { by_name(index) }) {
            Some(place) => Ok(place),
            None => {
                bail!("cannot differentiate with respect to argument {position}: the call has {}", self.values.len();
                "`argnums` counts from 0")
            }
        }
    }

    pub fn record(&self, host: &mut dyn Host, argnums: &Argnums, has_aux: bool) -> Result<Recorded> {
        let places: Vec<usize> =
            argnums.positions.iter().map(|&position| self.place_of(position)).collect::<Result<_>>()?;
        if (0..places.len()).any(|k| places[..k].contains(&places[k])) {
            bail!("`argnums` names an argument twice");
        }
        let (mut trees, mut leaves) = (Vec::new(), Vec::new());
        for value in places.iter().map(|&place| &self.values[place]) {
            let (tree, own) = Tree::flatten_dense(value)?;
            if matches!(tree, Tree::Fixed(_)) && !value.is_none() {
                bail!("cannot differentiate with respect to {}", value.describe(); "choose another argument with `argnums=`");
            }
            trees.push(tree);
            leaves.extend(own);
        }
        let (mut output, mut extra) = (Tree::Leaf, None);
        let linear = Linearized::new(&leaves, &mut |watched| {
            let (mut values, mut watched) = (self.values.clone(), watched.iter().cloned());
            for (&place, tree) in places.iter().zip(&trees) {
                values[place] = tree.rebuild(watched.by_ref().take(tree.leaves()));
            }
            let mut result = host.call_named(&self.function, values, &self.names)?;
            if has_aux {
                let Some([value, aux]) = result.as_tuple() else {
                    bail!("with `has_aux`, the function must return `(value, extra)`, not {}", result.describe());
                };
                (result, extra) = (value.clone(), Some(Tree::flatten(aux)?));
            }
            let (tree, results) = Tree::flatten_dense(&result)?;
            if matches!(tree, Tree::Fixed(_)) {
                bail!("the function must return numbers to have a derivative, but it returned {}", result.describe());
            }
            output = tree;
            Ok(results)
        })?;
        let input = if argnums.several { Tree::Tuple(trees) } else { trees.pop().unwrap_or(Tree::Leaf) };
        let extra = extra.map(|(tree, leaves)| tree.rebuild(leaves.iter().map(Tensor::settled)));
        Ok(Recorded { linear, input, output, extra })
    }
}
