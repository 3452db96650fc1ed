//! The registry entry: everything about one library function, written as constant data.

use sumac_array::Result;
use sumac_graph::ScalarOp;

use crate::{Args, Host, Module, Value};

pub type NativeFn = fn(&mut dyn Host, &mut Args) -> Result<Value>;

/// Answers a call whose arguments are all positional, if that is quick. See [`Def::shortcut`].
pub type Shortcut = fn(&[&Value]) -> Option<Value>;

/// A heading of the manual, and the functions under it.
#[derive(Clone, Copy)]
pub struct Family {
    pub name: &'static str,
    pub defs: &'static [Def],
}

impl Family {
    pub const fn new(name: &'static str, defs: &'static [Def]) -> Family {
        Family { name, defs }
    }
}

#[derive(Clone, Copy)]
pub enum Body {
    Native(NativeFn),
    /// An elementwise function of all its parameters. The VM calls it on unboxed scalars directly.
    Scalar(&'static ScalarOp),
    /// The module's function of the entry's name. It takes the signature's parameters in order, and gets all of
    /// them: defaults are filled in from the signature, `*rest` is a tuple and `**options` a record.
    Source(&'static Module),
    /// Not a function but a predefined name, such as `args`. The body runs when the name is read.
    Constant(NativeFn),
}

/// What a call does besides giving a value. Only the result of a pure call may be dropped with a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Pure,
    /// Draws random numbers, and knows how to do so for each element of a batch.
    Random,
    /// Reads or checks something (`load`, `clock`, `assert`, `seed`). A replay runs it again.
    Input,
    /// Prints, shows or writes. A replay skips it, and it gives `none`.
    Output,
}

#[derive(Clone, Copy)]
pub struct Def {
    pub name: &'static str,
    /// See [`crate::Signature`] for the notation.
    pub signature: &'static str,
    pub aliases: &'static [&'static str],
    pub help: &'static str,
    /// Pairs of code and what `print` of its value gives.
    pub examples: &'static [(&'static str, &'static str)],
    pub body: Body,
    pub effect: Effect,
    /// Whether `x = f(x, …)` may hand over a session's `x` by move. See [`Def::in_place`].
    pub in_place: bool,
    pub exportable: bool,
    pub shortcut: Option<Shortcut>,
    /// See [`Def::method_of`].
    pub receiver_field: Option<&'static str>,
    /// See [`Def::advice`].
    pub advice: Option<&'static str>,
}

impl Def {
    const fn new(signature: &'static str, help: &'static str, body: Body) -> Def {
        let bytes = signature.as_bytes();
        let mut end = 0;
        while end < bytes.len() && bytes[end] != b'(' {
            end += 1;
        }
        let name = signature.split_at(end).0;
        Def {
            name,
            signature,
            aliases: &[],
            help,
            examples: &[],
            body,
            effect: Effect::Pure,
            in_place: false,
            exportable: true,
            shortcut: None,
            receiver_field: None,
            advice: None,
        }
    }

    pub const fn native(signature: &'static str, help: &'static str, body: NativeFn) -> Def {
        Def::new(signature, help, Body::Native(body))
    }

    pub const fn scalar(signature: &'static str, help: &'static str, op: &'static ScalarOp) -> Def {
        Def::new(signature, help, Body::Scalar(op))
    }

    pub const fn source(signature: &'static str, help: &'static str, module: &'static Module) -> Def {
        Def::new(signature, help, Body::Source(module))
    }

    pub const fn constant(name: &'static str, help: &'static str, body: NativeFn) -> Def {
        Def::new(name, help, Body::Constant(body))
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Def {
        Def { aliases, ..self }
    }

    pub const fn examples(self, examples: &'static [(&'static str, &'static str)]) -> Def {
        Def { examples, ..self }
    }

    /// Adds to the hint for a call that does not fit, where other tools have the name with other parameters.
    pub const fn advice(self, advice: &'static str) -> Def {
        Def { advice: Some(advice), ..self }
    }

    pub const fn random(self) -> Def {
        Def { effect: Effect::Random, ..self }
    }

    pub const fn input(self) -> Def {
        Def { effect: Effect::Input, exportable: false, ..self }
    }

    pub const fn output(self) -> Def {
        Def { effect: Effect::Output, exportable: false, ..self }
    }

    /// Promises that when the body fails, its first argument is still in [`Args`], unchanged.
    pub const fn in_place(self) -> Def {
        Def { in_place: true, ..self }
    }

    /// Lists the function in the manual as one that `to_stablehlo` and `to_linalg` refuse.
    pub const fn not_exportable(self) -> Def {
        Def { exportable: false, ..self }
    }

    /// For a pure function that scalar loops call: the VM tries this first. It must give what the body would, or `None`.
    pub const fn shortcut(self, shortcut: Shortcut) -> Def {
        Def { shortcut: Some(shortcut), ..self }
    }

    /// Lets a record that has this field give the function as its own: `d.pdf` is then `x => pdf(d, x)`.
    pub const fn method_of(self, field: &'static str) -> Def {
        Def { receiver_field: Some(field), ..self }
    }

    pub fn scalar_op(&self) -> Option<&'static ScalarOp> {
        match self.body {
            Body::Scalar(op) => Some(op),
            _ => None,
        }
    }

    /// The signature as help shows it, without the marks on list parameters.
    pub fn usage(&self) -> String {
        match self.body {
            Body::Constant(_) => self.name.to_owned(),
            _ => crate::Signature::parse(self.signature).to_string(),
        }
    }
}
