//! The register bytecode.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use smallvec::SmallVec;
use sumac_array::Site;
use sumac_runtime::{Code, Name, Signature, Text, Value};
use sumac_syntax::ast::{BinaryOp, CompareOp, Expr, Ident, Reducer, Span};

use crate::Globals;
use crate::affine::Affine;
use crate::flow::Liveness;
use crate::report::{Location, SourceId};

pub type Reg = u32;

/// `a` is the result, `b` and `c` are operands, and `d` is a jump's target or a [`Group`], unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Op {
    Move,
    /// Loads constant `d`. Most scalar constants need none, as they start out in registers.
    Constant,
    /// If the variable `a` holds nothing yet, loads the top-level name in slot `d`.
    Fetch,
    /// Assigns `b` to the top-level name that `a` stands for.
    Store,
    /// Drops `b`, the value of a statement, once what is pending has been checked.
    Discard,

    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    /// Any other binary operator.
    Binary,
    Compare,
    /// `b in c`, or with [`flag::NEGATED`], `b not in c`.
    In,
    /// The same for the range `c..d`.
    InRange,
    /// Whether the name that `b` stands for has a value.
    IsSet,
    Negate,
    Unary,
    Range,
    /// The start, the step and the length of `range(b, c, d)`, as a tuple.
    Steps,

    Jump,
    /// A jump back to a `while`'s condition.
    Loop,
    /// Jumps if the bool `b` equals [`flag::SENSE`].
    If,
    /// Checks that `b` is one bool.
    CheckBool,
    /// A comparison and an `If` in one.
    IfEq,
    IfNe,
    IfLt,
    IfLe,
    IfGt,
    IfGe,
    /// Checks the bounds in `b` and `c`, and jumps to the loop's `RangeNext`.
    RangeStart,
    /// While the counter `b` is below `c`, puts it in `a`, steps it and jumps.
    RangeNext,
    /// Sets the counter `a` for walking over `c`, and jumps to the loop's `EachNext`.
    EachStart,
    /// While `c` has an item at the counter `b`, puts it in `a`, steps the counter and jumps.
    EachNext,
    /// Clears a `for`'s variable `a` and what it walked over, `c`; `b` is its counter.
    LoopEnd,
    /// Runs what follows up to a `TryEnd`. If that fails, puts the message in `a` and jumps. The body lies between
    /// this instruction and its target.
    Try,
    TryEnd,

    /// `b[c]`.
    Get1,
    /// `b[c, d]`.
    Get2,
    /// One step of a path from `b`.
    Get,
    /// `a[c] = b`.
    Set1,
    /// `a[c, d] = b`.
    Set2,
    /// Assigns `b` along a path from `a`.
    Set,

    Tuple,
    /// Brackets. With [`Detail::Items::argument`], `b` is the function that they are passed to.
    List,
    Record,
    Format,
    /// Adds `b` to the items `a` of a comprehension.
    Push,
    /// Checks that `b` has `d` items.
    Unpack,
    /// Item `d` of `b`.
    Item,

    Closure,
    /// What `b.name(…)` calls.
    Method,
    /// Calls `b`.
    Call,
    Return,

    /// The ranges of a nest of indices, as a tuple with three integers for each: see [`crate::inference::infer`].
    Infer,
    /// Calls `b`, a part of an index body, with output muted. Gives its value, and whether it had no effects.
    Hoist,
    /// Runs the body `c` over some of the ranges `b`.
    Over,
    /// Checks that `c`, which `:=` made from `b`, has its shape.
    KeepShape,

    /// `lift(y, a)` or `grad(y, a)`, answered from the session's history.
    Lift,
    TapeStart,
    /// Makes the variable `a` one that the tape `b` can differentiate by. Without a name, `a` is a gradient.
    Watch,
    /// The gradient of `c` on the tape `b`.
    Gradient,
    TapeEnd,
}

/// Bits of [`Instr::flags`].
pub mod flag {
    /// Which operator, as a position in its enum's `ALL`.
    pub const OPERATOR: u16 = 0xf;
    /// The outcome on which a conditional jump is taken.
    pub const SENSE: u16 = 1 << 4;
    /// The left or right operand was made a column on purpose.
    pub const LEFT_COLUMN: u16 = 1 << 5;
    pub const RIGHT_COLUMN: u16 = 1 << 6;
    /// The exponent is written with a minus sign, or `in` with `not`.
    pub const NEGATED: u16 = 1 << 7;
    /// `xs += [x]`.
    pub const EXTENDS: u16 = 1 << 8;
    /// Nothing uses the value.
    pub const DROPPED: u16 = 1 << 9;
    /// A write into a top-level name.
    pub const GLOBAL: u16 = 1 << 10;
    /// A write that applies its operator: `x[i] += v`.
    pub const UPDATE: u16 = 1 << 11;
    /// A fetch that may find nothing.
    pub const SOFT: u16 = 1 << 12;
    /// A discarded value, which is an error unless it is `none`: the next line starts with `-`.
    pub const BEFORE_SIGN: u16 = NEGATED;
    /// Brackets that are one row of `[a, b; c, d]`.
    pub const ROW: u16 = 1 << 13;
    /// The last gradient that its tape is asked for.
    pub const FINAL: u16 = 1 << 14;
    /// On the `Tuple` or `List` that ends a comprehension, whose items are its one operand, and on the `Push` of a list.
    pub const GATHERED: u16 = 1 << 15;
    /// On a loop that walks each sequence of the tuple `c`, and whose item is the tuple of theirs.
    pub const ZIPPED: u16 = GATHERED;
}

/// Bits of [`Instr::last`].
pub mod last {
    pub const B: u8 = 1;
    pub const C: u8 = 2;
    pub const D: u8 = 4;
}

#[derive(Clone, Copy, Debug)]
pub struct Instr {
    pub op: Op,
    /// The operands that nothing reads afterwards, which the instruction may move.
    pub last: u8,
    pub flags: u16,
    pub a: Reg,
    pub b: Reg,
    pub c: Reg,
    pub d: u32,
}

impl Instr {
    pub fn new(op: Op, a: Reg, b: Reg, c: Reg, d: u32) -> Instr {
        Instr { op, last: 0, flags: 0, a, b, c, d }
    }

    pub fn flagged(self, flags: u16) -> Instr {
        Instr { flags: self.flags | flags, ..self }
    }

    #[inline(always)]
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn operator(&self) -> usize {
        usize::from(self.flags & flag::OPERATOR)
    }

    #[inline]
    pub fn binary(&self) -> BinaryOp {
        BinaryOp::ALL[self.operator()]
    }

    #[inline]
    pub fn comparison(&self) -> CompareOp {
        CompareOp::ALL[self.operator()]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub reg: Reg,
    /// Whether nothing reads the register afterwards.
    pub last: bool,
}

/// What does not fit in an instruction: any number of operands, and what they mean.
pub struct Group {
    pub operands: Vec<Operand>,
    pub detail: Detail,
}

impl Group {
    /// The registers of subscripts that are all plain, and are all of the group's operands.
    #[inline(always)]
    pub fn plain_subscripts(&self, selector: &Selector) -> Option<SmallVec<[Reg; 4]>> {
        let is_plain =
            matches!(selector, Selector::Subscripts(subs) if subs.iter().all(|sub| matches!(sub, Sub::Value)));
        is_plain.then(|| self.operands.iter().map(|operand| operand.reg).collect())
    }

    /// See [`CallSite::plain`].
    #[inline(always)]
    pub fn is_plain_call(&self) -> bool {
        matches!(&self.detail, Detail::Call(site) if site.plain)
    }
}

pub enum Detail {
    None,
    /// `spread` marks the operands written `...x`, and is empty if there are none.
    Items {
        spread: Vec<bool>,
        argument: Option<ListArgument>,
    },
    /// A tuple of the factors of a product, which may stay pending.
    Factors,
    Fields(Vec<Name>),
    /// Each piece takes a value and a spec, and says whether it is `!r`.
    Format(Vec<bool>),
    Path(Vec<Selector>),
    /// The operands are the defaults, then the captures. They may stay pending only for an index body.
    Closure(Rc<Proto>),
    Method(Name),
    Call(CallSite),
    Indexing(Indexing),
    Over(Over),
    Name(Name),
    Names(Vec<Ident>),
    /// For `grad`, the operands are the named values, then the result if that is a name.
    Lift {
        result: Expr,
        names: Vec<Ident>,
        gradient: bool,
    },
}

/// Where brackets written in place stand in a call.
#[derive(Clone)]
pub struct ListArgument {
    pub position: usize,
    pub name: Option<Name>,
    /// Whether they lie inside other brackets.
    pub nested: bool,
}

#[derive(Default)]
pub struct CallSite {
    pub spread: Vec<bool>,
    pub names: Vec<Name>,
    /// For `x.name(…)`, whose first operand is `x`.
    pub method: Option<Name>,
    /// The callee, if it is written as a name.
    pub callee: Option<Name>,
    /// Whether it has only plain positional arguments.
    pub plain: bool,
    /// For `r.xs = f(r.xs, …)`, and `xs = f(xs, …)` at the top level.
    pub home: Option<Home>,
}

/// The place that gets a call's result, and may hold one of its arguments.
pub struct Home {
    pub variable: Reg,
    pub path: Vec<HomeStep>,
}

pub enum HomeStep {
    Field(Text),
    /// A subscript that is a variable, which the write after the call reads too.
    Item(Reg),
}

pub enum Selector {
    Field(Name),
    Subscripts(Vec<Sub>),
}

/// One subscript. Each takes its operands from the group in turn.
pub enum Sub {
    Value,
    /// Says which of start, stop and step are written. A strict one depends on an index, so it never wraps or clips.
    Slice {
        parts: [bool; 3],
        strict: bool,
    },
    Ellipsis,
    /// Depends on an index, so it never wraps. Takes one operand for each leaf.
    Affine(Affine),
    /// A bare index with an inferred range, whose axes must have one length. Takes the index, and the ranges of its nest.
    Inferred {
        name: Name,
        position: usize,
    },
    /// `i in a..b` left of `=`. Takes `a` and `b`.
    Bound,
    /// Left of `=`, an array with an element for each value of this many indices.
    Scattered(usize),
}

/// What range inference needs to know about a nest of indices. Numbers refer to the group's operands.
pub struct Indexing {
    pub indices: Vec<LoopIndex>,
    pub accesses: Vec<Access>,
}

pub struct LoopIndex {
    pub name: Ident,
    /// The operand of the start, which the end follows.
    pub given: Option<usize>,
}

/// One subscripted array in an index body.
pub struct Access {
    pub array: usize,
    /// The array's name, if it has one.
    pub name: Option<Name>,
    pub subscripts: Vec<Bounding>,
}

pub enum Bounding {
    /// Takes an axis, and bounds nothing.
    Other,
    NewAxis,
    Ellipsis,
    /// Takes as many axes as this operand does.
    Named(usize),
    Affine(Affine, Vec<Leaf>, Span),
}

#[derive(Clone, Copy)]
pub enum Leaf {
    Index(usize),
    Operand(usize),
}

pub struct Over {
    /// Positions in the nest.
    pub indices: Vec<usize>,
    pub reducer: Option<Reducer>,
    /// Whether the body gives a tuple of factors, to be multiplied.
    pub factors: bool,
    /// Whether the body is a reduction over a range that depends on these indices, and may have any number of terms.
    pub ragged: bool,
    /// Whether this is such a body, and so gives terms along a first axis.
    pub inner: bool,
}

/// Where a loop's instructions lie.
#[derive(Clone, Copy, Debug)]
pub struct LoopExtent {
    /// Its first instruction that repeats: a `while`'s condition, or a `for`'s body.
    pub head: usize,
    pub body: usize,
    /// The instruction after its backward jump.
    pub exit: usize,
}

/// For a function's entry, and then for each instruction: how many visits may pass before the next look at it.
#[derive(Default)]
pub struct Heat(pub Rc<[Cell<u32>]>);

impl Heat {
    /// Nothing is ever due unless it `counts`.
    pub fn new(loops: &[LoopExtent], counts: bool) -> Heat {
        let length = loops.iter().map(|extent| 1 + extent.exit).max().unwrap_or(1);
        Heat(vec![Cell::new(0); if counts { length } else { 0 }].into())
    }

    /// Counts a visit to an instruction, or with `None` a call, and gives whether to look at it now.
    #[inline(always)]
    pub fn is_due(&self, pc: Option<usize>) -> bool {
        let Some(wait) = self.0.get(pc.map_or(0, |pc| pc + 1)) else { return false };
        let before = wait.get();
        wait.set(before.saturating_sub(1));
        before == 0
    }
}

/// A compiled function, index body or top-level statement.
pub struct Proto {
    pub signature: Signature,
    pub code: Vec<Instr>,
    pub spans: Vec<Span>,
    pub groups: Vec<Group>,
    pub constants: Vec<Value>,
    /// What each register holds on entry; none owns memory. Parameters come first.
    pub template: Vec<Value>,
    /// The registers that a closure's captures go to.
    pub captures: Vec<Reg>,
    /// The register in which a nested `fn` sees itself.
    pub own: Option<Reg>,
    /// For each register that stands for a name, that name's slot among the globals.
    pub slots: Vec<Option<u32>>,
    /// Innermost first.
    pub loops: Vec<LoopExtent>,
    /// Kept only once a branch has had to fork, or a loop has been compiled.
    pub liveness: OnceCell<Liveness>,
    pub heat: Heat,
    /// Better hints for some fetches that may fail, by instruction.
    pub hints: Vec<(usize, String)>,
    pub globals: Globals,
    /// Library code has none, so that its errors point at the call.
    pub source: Option<SourceId>,
    pub span: Span,
    pub kind: ProtoKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtoKind {
    Statement,
    Function,
    IndexBody,
}

impl Proto {
    pub fn locate(&self, span: Span) -> Option<Location> {
        self.source.map(|source| Location { source, span })
    }

    #[inline]
    pub fn site(&self, pc: usize) -> Option<Site> {
        self.locate(self.spans[pc]).map(Site::from)
    }

    /// A register that no instruction names.
    pub fn spare(&self) -> Reg {
        self.template.len() as Reg - 1
    }

    #[inline]
    pub fn group(&self, instr: &Instr) -> &Group {
        &self.groups[instr.d as usize]
    }
}

impl Code for Proto {
    fn signature(&self) -> &Signature {
        &self.signature
    }
}
