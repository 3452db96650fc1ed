"""What Sumac raises and warns with."""


class Error(Exception):
    """An error in a Sumac program or its data. `str` gives the message, the marked source and the hint."""

    __module__ = "sumac"

    def __init__(self, text: str, message: str | None = None) -> None:
        super().__init__(text)
        self.message = text if message is None else message
        """What went wrong, without its place or hint."""


class MissingName(Error, KeyError):
    """A session has no such name."""

    def __str__(self) -> str:
        return f"the session has no name `{self.args[0]}`"


class Warning(UserWarning):
    """A warning of Sumac's, with its marked source."""

    __module__ = "sumac"
