from collections.abc import Iterator
from typing import Any, Self, final

__all__ = ["Function", "Object", "Session", "__version__"]
__version__: str

@final
class Session:
    """Names and their history, read and written like a dictionary's."""

    def __new__(cls, *, threads: int | None = None) -> Self: ...
    def run(self, code: str) -> None:
        """Runs statements and commands as one cell of a notebook, which shows its last value."""

    def eval(self, expression: str) -> Any:
        """The value of one expression."""

    def keys(self) -> list[str]:
        """The names that have values, oldest first."""

    def __getitem__(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: object, /) -> None: ...
    def __delitem__(self, name: str, /) -> None: ...
    def __contains__(self, name: str, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...

@final
class Function:
    """A Sumac function. It reads its session's names as they are at each call."""

    @property
    def __name__(self) -> str: ...
    def __call__(self, *arguments: object, **named: object) -> Any: ...

@final
class Object:
    """A value that has no counterpart in Python, such as a plot."""

    def _repr_svg_(self) -> str | None: ...
