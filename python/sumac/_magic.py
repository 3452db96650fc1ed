"""`%%sumac` cells and `%sumac` lines, for IPython."""

from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from ._errors import Error
from ._native import Session


def names_in(lists: list[str]) -> list[str]:
    return [name for names in lists for name in names.split(",") if name]


def without_traceback(error: Error) -> Error:
    """Has IPython show the marked source alone, since the Python frames are only those of the magic."""
    if error.__cause__ is None:
        lines = f"error: {error}".splitlines()
        error._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
    return error


@magics_class
class SumacMagics(Magics):
    """All cells and lines of a notebook share one session."""

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.variables: dict[str, Any] = shell.user_ns
        self.session = Session()

    @magic_arguments(name="%sumac")
    @argument("-i", "--input", nargs="+", action="extend", default=[], metavar="NAME", help="Python's names to copy in")
    @argument(
        "-o", "--output", nargs="+", action="extend", default=[], metavar="NAME", help="Sumac's names to bring out"
    )
    @cell_magic("sumac")  # type: ignore[arg-type]
    def cell(self, line: str, cell: str) -> None:
        """Runs the cell as Sumac. Spaces or commas part the names."""
        options = parse_argstring(self.cell, line)
        inputs, outputs = names_in(options.input), names_in(options.output)
        for name in inputs:
            if name not in self.variables:
                raise UsageError(f"Python has no name `{name}` to pass to Sumac")
        try:
            for name in inputs:
                self.session[name] = self.variables[name]
            self.session.run(cell)
            self.variables.update({name: self.session[name] for name in outputs})
        except Error as error:
            raise without_traceback(error)

    @no_var_expand
    @line_magic("sumac")  # type: ignore[arg-type]
    def line(self, line: str) -> Any:
        """Gives the value of a Sumac expression, or with none, the session that the cells use."""
        try:
            return self.session.eval(line) if line.strip() else self.session
        except Error as error:
            raise without_traceback(error)
