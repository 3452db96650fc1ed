//! The syntax tree.
//!
//! Whatever is flat in the source is flat here: a run of operators, suffixes or `else if`s is one node with a list.
//! The parser refuses input nested deeper than [`MAX_NESTING`], so code that walks a tree may recurse.

use std::rc::Rc;

/// How deep brackets, blocks, lambdas, prefix operators and powers may nest.
pub const MAX_NESTING: usize = 200;

/// A range of bytes in the text that was parsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The span from the start of this one to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ident {
    pub name: Rc<str>,
    pub span: Span,
}

/// A file, a cell, or the statements between `{` and `}`. Its value is its last statement's, if that is an expression.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub stmts: Vec<Stmt>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stmt {
    pub kind: StmtKind,
    /// Leaves out the `;` or newline that ends the statement.
    pub span: Span,
    /// Whether a `;` follows.
    pub semicolon: bool,
    /// Whether the next line starts with `-`, so that a value which this statement drops was meant to go on there.
    pub before_sign: bool,
}

impl Stmt {
    /// An expression as a statement of its own.
    pub fn of(value: Expr) -> Stmt {
        Stmt { span: value.span, kind: StmtKind::Expr(value), semicolon: false, before_sign: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum StmtKind {
    Expr(Expr),
    /// `target = value`. `a = b = 0` has two targets, assigned left to right. In `a, b = b, a` the value is a tuple.
    Assign {
        targets: Vec<Target>,
        value: Expr,
    },
    /// `place += value` and its kin.
    Update {
        place: Place,
        op: BinaryOp,
        op_span: Span,
        value: Expr,
    },
    /// `fn f(x) { … }` or `f(x) = …`; the function always has a name.
    Function(Rc<Function>),
    /// `C[i, j in 0..n] := body`.
    Define {
        name: Ident,
        indices: Vec<Binder>,
        body: Expr,
    },
    /// `u[i in 1..n, 0] = body`, or with `op`, `u[i in 1..n] += body`. At least one subscript is bound.
    /// `place` is what stands before the last brackets.
    UpdatePart {
        place: Place,
        subscripts: Vec<PartSubscript>,
        op: Option<BinaryOp>,
        body: Expr,
    },
    /// The target holds only names and tuples of them.
    For {
        target: Target,
        iterable: Expr,
        body: Block,
    },
    While {
        condition: Expr,
        body: Block,
    },
    /// Only inside a function.
    Return(Option<Expr>),
    /// Only inside a loop of the same function.
    Break,
    /// Only inside a loop of the same function.
    Continue,
    /// Only at top level.
    Command(Command),
}

/// What an assignment or a loop binds.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Place(Place),
    /// `a, b`, `(a, b)` or `[a, b]`: unpacks.
    Tuple(Vec<Target>, Span),
}

/// A name, or a part of its value: `x`, `x[i]`, `r.w[0]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub name: Ident,
    pub path: Vec<Step>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Field(Ident),
    /// The span covers the brackets.
    Index(Vec<Subscript>, Span),
}

/// Where an index is bound: `i`, or `i in 1..n`.
#[derive(Clone, Debug, PartialEq)]
pub struct Binder {
    pub name: Ident,
    /// The start and end of a given range.
    pub range: Option<Box<(Expr, Expr)>>,
}

/// One subscript left of a partial update.
#[derive(Clone, Debug, PartialEq)]
pub enum PartSubscript {
    /// Always has a range.
    Bound(Binder),
    Plain(Subscript),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    /// An integer, a mask, an integer array, text, or `none` for a new axis.
    Expr(Expr),
    Slice {
        start: Option<Box<Expr>>,
        stop: Option<Box<Expr>>,
        step: Option<Box<Expr>>,
        span: Span,
    },
    Ellipsis(Span),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// A lambda has none.
    pub name: Option<Ident>,
    /// Their names differ, and those with defaults come last.
    pub params: Vec<Param>,
    /// A body written as a bare expression is a block of one statement.
    pub body: Block,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: Ident,
    pub default: Option<Expr>,
}

/// Parentheses leave no node; they only widen the span.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// A minus sign is a `Unary` around the literal, so `-9223372036854775808` holds a value above `i64::MAX`.
    Int(u64),
    Float(f64),
    /// `2j`.
    Imaginary(f64),
    Bool(bool),
    None,
    Text(Rc<str>),
    /// `f"…"`.
    Format(Vec<FormatPart>),
    Name(Rc<str>),
    /// `[a, b]`.
    List(Vec<Item>),
    /// `[1, 2; 3, 4]`; the rows have equal lengths.
    Matrix(Vec<Vec<Expr>>),
    Tuple(Vec<Item>),
    /// The field names differ.
    Record(Vec<(Ident, Expr)>),
    Comprehension(Box<Comprehension>),
    Lambda(Rc<Function>),
    Unary(UnaryOp, Box<Expr>),
    /// Operators of one precedence, applied left to right: `a + b - c`. A power has exactly one operation.
    Binary(Box<Expr>, Vec<Operation<BinaryOp>>),
    /// `a < b <= c`: each operand is evaluated once, and the comparisons are joined by `&`.
    Compare(Box<Expr>, Vec<Operation<CompareOp>>),
    /// `item in container`. Negated, it is `not in`.
    In {
        item: Box<Expr>,
        container: Box<Expr>,
        negated: bool,
    },
    /// Two or more operands.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    /// `start..end`.
    Range(Box<Expr>, Box<Expr>),
    /// One or more calls, indexings and fields, applied left to right. `lift(y, a)` and `grad(y, a)` are plain calls here.
    Postfix(Box<Expr>, Vec<Suffix>),
    If(Box<If>),
    Try(Box<Try>),
    /// `{ t = x^2; t + 1 }` where a value is expected.
    Block(Block),
    /// `sum[k](body)`.
    Reduce(Box<Reduce>),
}

/// An operator and its right operand.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation<Op> {
    pub op: Op,
    pub op_span: Span,
    pub operand: Expr,
}

/// An item of a list or tuple; `...value` spreads.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub value: Expr,
    pub spread: bool,
}

/// Named arguments come last and their names differ. A spread has no name.
/// `f(g(k) for k in xs)` has one argument, a tuple comprehension.
#[derive(Clone, Debug, PartialEq)]
pub struct Arg {
    pub name: Option<Ident>,
    pub value: Expr,
    pub spread: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suffix {
    pub kind: SuffixKind,
    /// The suffix alone, without what it is applied to.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SuffixKind {
    Call(Vec<Arg>),
    /// At least one subscript.
    Index(Vec<Subscript>),
    Field(Ident),
    /// `.name(args)`.
    Method(Ident, Vec<Arg>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct If {
    /// The `if`, then each `else if`.
    pub branches: Vec<(Expr, Block)>,
    pub otherwise: Option<Block>,
}

/// `try { … } catch message { … }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Try {
    pub body: Block,
    /// Exists only in the handler.
    pub message: Option<Ident>,
    pub handler: Block,
}

/// `[element for x in xs if c]`, or in parentheses, a tuple.
#[derive(Clone, Debug, PartialEq)]
pub struct Comprehension {
    pub tuple: bool,
    pub element: Expr,
    /// Outermost first; the first is a `For`.
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Clause {
    /// The target holds only names and tuples of them.
    For(Target, Expr),
    If(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    pub reducer: Reducer,
    /// At least one, with different names; exactly one for `argmax` and `argmin`.
    pub indices: Vec<Binder>,
    pub body: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormatPart {
    Text(Rc<str>),
    /// `{value:spec}`. The spec may be empty, or hold fields of its own (`{x:{width}.2f}`). `repr` is `!r`.
    Field {
        value: Expr,
        spec: Vec<FormatPart>,
        repr: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `:help`, `:help name` or `name?`.
    Help(Option<Ident>),
    Vars,
    /// From 3 to 17.
    Digits(usize),
    Time(Box<Stmt>),
    Mute(Box<Stmt>),
    Explain(Box<Stmt>),
    Load(String),
    Save(String),
    Del(Vec<Ident>),
    Reset,
    Quit,
    Why(Ident),
    Stale,
    Refresh,
    /// Without a name, the whole session.
    Graph(Option<Ident>),
    /// `%%rust x -> y`; the code is the rest of the input.
    Rust {
        inputs: Vec<Ident>,
        outputs: Vec<Ident>,
        code: String,
    },
}

/// Defines an enum whose variants each have one spelling.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $spelling:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn spelling(self) -> &'static str {
                match self { $($name::$variant => $spelling),* }
            }

            pub fn from_spelling(text: &str) -> Option<$name> {
                match text { $($spelling => Some($name::$variant),)* _ => None }
            }
        }
    };
}

spelled!(UnaryOp { Neg = "-", Plus = "+", Invert = "~", Not = "not" });

spelled!(BinaryOp {
    Add = "+", Sub = "-", Mul = "*", Div = "/", FloorDiv = "//", Mod = "%", MatMul = "@", Pow = "^",
    Shl = "<<", Shr = ">>", BitAnd = "&", BitOr = "|",
});

spelled!(CompareOp { Eq = "==", Ne = "!=", Lt = "<", Le = "<=", Gt = ">", Ge = ">=" });

spelled!(
    /// The ten names for which `name[…](…)` is syntax.
    Reducer {
        Sum = "sum", Prod = "prod", Max = "max", Min = "min", Mean = "mean", Any = "any", All = "all",
        LogSumExp = "logsumexp", ArgMax = "argmax", ArgMin = "argmin",
    }
);
