//! Calling the library's functions that are written in Sumac, or that a record gives as its own.

use sumac_array::{Error, ErrorKind, Result, error};
use sumac_runtime::{Args, Def, Function, LibraryFunction, Module, Name, Value};

use super::Machine;
use crate::select::Key;
use crate::{Globals, Position};

impl Machine<'_> {
    pub(super) fn call_source(
        &mut self,
        function: &LibraryFunction,
        module: &'static Module,
        args: &mut [Value],
        names: &[Name],
    ) -> Result<Value> {
        let (def, mut values) = (function.def, Args::bind(&function.signature, args, names)?.values().to_vec());
        let compiled = match function.compiled.get() {
            Some(compiled) => compiled,
            None => {
                let found = self.load_module(module)?.get(def.name);
                let found = found.ok_or_else(|| error!("internal error: the library's code lacks `{}`", def.name))?;
                function.compiled.get_or_init(|| found)
            }
        };
        self.call_value(compiled, &mut values, &[]).map_err(|error| naming(error, def))
    }

    /// `d.pdf`, without a call, if the record lacks that field. See [`Def::method_of`].
    #[cold]
    pub(super) fn bound_method(&self, receiver: &Value, key: &Key) -> Option<Value> {
        let Key::Field(name) = key else { return None };
        receiver.as_record()?.get(self.vm.library.def(name)?.receiver_field?)?;
        let (function, receiver) = (self.vm.library.function(name)?.clone(), receiver.clone());
        Some(Function::native(&format!("{name}(*args, **options)"), move |host, args| {
            let (values, names) = args.forwarded();
            host.call_named(&function, [vec![receiver.clone()], values].concat(), &names)
        }))
    }

    /// The code gets top-level names of its own, so no program can shadow what it calls.
    fn load_module(&mut self, module: &'static Module) -> Result<Globals> {
        if let Some((_, globals)) = self.vm.modules.iter().find(|(loaded, _)| std::ptr::eq(*loaded, module)) {
            return Ok(globals.clone());
        }
        let globals = Globals::new();
        module.private_defs().for_each(|def| globals.set(def.name, def.into()));
        for code in module.files {
            let block = sumac_syntax::parse(code).map_err(|fault| {
                let line = code[fault.span.start as usize..].lines().next().unwrap_or_default();
                error!("internal error in the library's code: {}, at `{line}`", fault.message)
            })?;
            for stmt in &block.stmts {
                self.statement(stmt, None, &globals, Position::Last).result?;
            }
        }
        self.vm.modules.push((module, globals.clone()));
        Ok(globals)
    }
}

/// Says which function failed, since its code is not shown. An entry without help is one that programs cannot name,
/// and an error with a report comes from a program's own function.
#[cold]
fn naming(error: Error, def: &Def) -> Error {
    let error = if def.help.is_empty() { error } else { sumac_sparse::NeedsDense::blame(def.name, error) };
    let is_own = error.kind() == ErrorKind::Program && error.payload::<crate::Report>().is_none();
    let is_named = def.help.is_empty() || error.message().contains(&format!("`{}`", def.name));
    if is_own && !is_named { error.context(format_args!("`{}`", def.name)) } else { error }
}
