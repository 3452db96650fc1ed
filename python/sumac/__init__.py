"""Sumac, a fast array language, inside Python.

>>> import numpy as np, sumac
>>> s = sumac.Session()
>>> s["A"] = np.eye(3)
>>> s.run("x = solve(A, [1, 2, 3])")
>>> s.eval("grad(w => sum((A @ w - x)^2))")(np.zeros(3))
array([-2., -4., -6.])

In IPython, `%load_ext sumac` adds `%%sumac` cells.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ._errors import Error, Warning
from ._native import Function, Object, Session, __version__

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["Error", "Function", "Object", "Session", "Warning", "__version__", "load_ipython_extension"]

# XLA's plugins have no other setting that keeps their progress notes off the terminal.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext sumac` calls."""
    from ._magic import SumacMagics

    shell.register_magics(SumacMagics)
