//! `try { … } catch message { … }`.

use sumac_array::Result;
use sumac_syntax::ast::{Span, Try};

use super::Compiler;
use super::builder::{Role, Scoped};
use super::stmt::Use;
use crate::bytecode::{Instr, Op};

impl Compiler<'_> {
    pub fn attempt(&mut self, attempt: &Try, usage: Use, span: Span) -> Result<()> {
        // The value waits in a register of its own, since the body can still fail once it has been given.
        let result = (usage != Use::Dropped).then(|| self.code.temporary());
        let (inner, message, mark) = (result.map_or(Use::Dropped, Use::Into), self.code.fresh(), self.code.mark());
        let start = self.code.emit(Instr::new(Op::Try, message, 0, 0, 0), span);
        self.code.tries.push(self.code.exits.len());
        self.block(&attempt.body, inner)?;
        self.code.tries.pop();
        self.code.emit(Instr::new(Op::TryEnd, 0, 0, 0, 0), span);
        let end = self.code.jump(span);
        self.code.forget(mark);

        self.code.land([start]);
        let depth = self.code.scoped.len();
        let named =
            attempt.message.iter().map(|name| Scoped { name: name.name.clone(), reg: message, role: Role::Hidden });
        self.code.scoped.extend(named);
        self.block(&attempt.handler, inner)?;
        self.code.scoped.truncate(depth);
        self.code.forget(mark);
        self.code.land([end]);
        match (result, usage) {
            (Some(result), Use::Into(reg)) => _ = self.code.deliver(result, Some(reg), span),
            (Some(result), _) => self.return_from(result, span),
            (None, _) => {}
        }
        Ok(())
    }

    /// To be called before a `break` or `continue`.
    pub fn leave_tries(&mut self, span: Span) {
        for _ in 0..self.code.tries.iter().filter(|&&loops| loops == self.code.exits.len()).count() {
            self.code.emit(Instr::new(Op::TryEnd, 0, 0, 0, 0), span);
        }
    }
}
