"""Runs cells with and without the compiler."""

import os
from unittest import mock

from kernels import running_kernel


def transcript(cells, mode):
    """What each cell prints and warns of, and its error. A failure keeps the session, so later cells show what it left."""
    with mock.patch.dict(os.environ, SUMAC_NATIVE=mode), running_kernel() as kernel:
        answers = [kernel.execute(cell) for cell in cells]
    shown = ["".join(str(result["data"]) for result in answer.contents("execute_result")) for answer in answers]
    return [
        (answer.stream() + answer.stream("stderr") + result, answer.reply.get("traceback"))
        for answer, result in zip(answers, shown, strict=True)
    ]


def assert_alike(cells):
    """Returns the transcript."""
    interpreted, compiled = transcript(cells, "never"), transcript(cells, "always")
    assert "internal error" not in str(interpreted + compiled)
    for position, (expected, got) in enumerate(zip(interpreted, compiled, strict=True)):
        assert got == expected, cells[max(position - 2, 0) : position + 1]
    return interpreted
