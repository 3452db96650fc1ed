"""Where a session's output goes: to a notebook's cell if there is one, and otherwise to `sys.stdout`."""

import sys
import warnings
from typing import Any

from ._errors import Warning

Forms = tuple[str, str, str | None, str | None]
"""A value as text for a terminal, as text to go beside a richer form, as HTML and as SVG."""


def write(text: str) -> None:
    # Empty text asks for all that waits to be sent on.
    print(text, end="", flush=not text)


def warn(text: str) -> None:
    warnings.warn(text.removeprefix("warning: "), Warning, stacklevel=2)


def is_in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell is not None and "text/html" in shell.display_formatter.active_types


def bundle(forms: Forms) -> dict[str, str]:
    _, summary, html, svg = forms
    richer = {"image/svg+xml": svg} if svg else {"text/html": html} if html else {}
    return {"text/plain": summary} | richer


def show(forms: Forms) -> None:
    if is_in_notebook():
        from IPython.display import display

        display(bundle(forms), raw=True)
    else:
        print(forms[0])


class Live:
    """A display that `show(value, update=true)` writes over. Outside a notebook, only its last state is printed."""

    def __init__(self) -> None:
        self.handle: Any = None
        self.unprinted: str | None = None

    def finish(self) -> None:
        if self.unprinted is not None:
            print(self.unprinted)


def update(live: Live | None, forms: Forms) -> Live:
    live = live or Live()
    if live.handle is not None:
        live.handle.update(bundle(forms), raw=True)
    elif is_in_notebook():
        from IPython.display import display

        live.handle = display(bundle(forms), raw=True, display_id=True)
    else:
        live.unprinted = forms[0]
    return live
