//! Values and calls for a program that embeds the session.

use std::rc::Rc;

use sumac_array::error;
use sumac_runtime::{Name, Value};
use sumac_syntax::ast::{Span, Stmt, StmtKind};

use crate::context::{Fate, Mode};
use crate::history::{Version, may_hold_function};
use crate::source::Source;
use crate::{Diagnostic, RunOptions, Session, Shown, Sink};

const SILENT: RunOptions = RunOptions { silent: true };

/// Keeps the sources of the functions in a value that has left the session, so that errors can still mark them.
#[derive(Clone)]
pub struct Origin {
    _source: Option<Rc<Source>>,
    _definitions: Rc<[Rc<Version>]>,
}

impl Session {
    /// The value of a name of the session's own.
    pub fn get(&self, name: &str) -> Option<(Value, Origin)> {
        Some(self.with_origin(self.value_of(name)?, None))
    }

    /// Deletes a name as `:del` does, and gives whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        let was_there = self.scope.globals.defines(name);
        self.scope.remove(name);
        self.scope.history.borrow_mut().renounce(name);
        was_there
    }

    /// The value of one expression, with all its effects.
    pub fn compute(&mut self, code: &str, sink: Sink<'_>) -> Result<(Value, Origin), Diagnostic> {
        let source = self.context.sources.borrow_mut().add("expression", code, None);
        let value = self.enter(sink, SILENT, |session, world| match &session.parse(&source)?[..] {
            [stmt @ Stmt { kind: StmtKind::Expr(_), .. }] => {
                session.statement(&source, stmt, Fate::Returned, world).map_err(|error| session.diagnose(error))
            }
            _ => Err(error!("expected one expression"; "statements and commands go to `run`").into()),
        })?;
        Ok(self.with_origin(value, Some(source)))
    }

    /// Calls a function. The last of `args` go by `names`.
    pub fn call(
        &mut self,
        function: &Value,
        args: Vec<Value>,
        names: &[Name],
        sink: Sink<'_>,
    ) -> Result<Value, Diagnostic> {
        let source = self.context.sources.borrow_mut().add("", "", None);
        self.enter(sink, SILENT, |session, world| {
            let Session { vm, context, scope, .. } = session;
            let work = || vm.call_alone(function, args, names, &scope.globals, world);
            let (result, _) = context.framed(scope, &source, Mode::Live(Span::default()), work);
            result.map_err(|error| session.diagnose(error))
        })
    }

    /// The value as this session displays it.
    pub fn shown(&self, value: Value) -> Shown {
        Shown::with_digits(value, self.context.digits.get())
    }

    fn with_origin(&self, value: Value, _source: Option<Rc<Source>>) -> (Value, Origin) {
        let live = if may_hold_function(&value) { self.scope.history.borrow().live() } else { Vec::new() };
        let _definitions = live.into_iter().filter(|version| version.holds_function).collect();
        (value, Origin { _source, _definitions })
    }
}
