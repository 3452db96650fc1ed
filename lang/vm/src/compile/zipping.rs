//! A `for` over `zip(…)` or `enumerate(…)` walks their sequences side by side, and makes no tuple of all the pairs.

use sumac_array::Result;
use sumac_runtime::Value;
use sumac_syntax::ast::{BinaryOp, Expr, ExprKind, Span};

use super::Compiler;
use crate::bytecode::{Detail, Instr, Op, Reg};

/// How the loop's item is made.
pub enum Walk {
    /// It is that of the sequence with this number.
    Item(u32),
    Position,
    Tuple(Vec<Walk>),
}

impl Compiler<'_> {
    /// Adds the sequences that `over` walks.
    pub fn walk_of<'e>(&self, over: &'e Expr, sequences: &mut Vec<&'e Expr>) -> Walk {
        let call = match &over.kind {
            ExprKind::Postfix(head, suffixes) if let [suffix] = &suffixes[..] => self.library_call(head, suffix),
            _ => None,
        };
        match call {
            Some(("enumerate", [items])) => Walk::Tuple(vec![Walk::Position, self.walk_of(&items.value, sequences)]),
            Some(("zip", parts @ [_, ..])) => {
                Walk::Tuple(parts.iter().map(|part| self.walk_of(&part.value, sequences)).collect())
            }
            _ => {
                sequences.push(over);
                Walk::Item(sequences.len() as u32 - 1)
            }
        }
    }

    /// The loop's item, from the tuple of its sequences' `items` and its counter, which has just been stepped.
    pub fn walked(&mut self, walk: &Walk, [items, counter]: [Reg; 2], wanted: Option<Reg>, span: Span) -> Result<Reg> {
        let instr = match walk {
            Walk::Item(number) => Instr::new(Op::Item, 0, items, 0, *number),
            Walk::Position => {
                let one = self.code.constant(Value::weak_int(1), None, span);
                self.code.release(one);
                Instr::new(Op::Sub, 0, counter, one, 0).flagged(BinaryOp::Sub as u16)
            }
            Walk::Tuple(parts) => {
                let parts: Vec<Reg> =
                    parts.iter().map(|part| self.walked(part, [items, counter], None, span)).collect::<Result<_>>()?;
                return Ok(self.code.collect(Op::Tuple, &parts, Detail::None, wanted, span));
            }
        };
        let result = self.code.result(&[], wanted);
        self.code.emit(Instr { a: result, ..instr }, span);
        Ok(result)
    }
}
