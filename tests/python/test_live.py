"""Output that changes while a run goes on, in a real terminal, in a pipe and through a Jupyter client."""

import signal
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import run
from kernels import Kernel, running_kernel
from terminals import Terminal

TRAINING = 'for k in 1..301 { show(plot(1 / (1..k + 1), title=f"step {k}."), update=true) }'
COUNTING = 'for k in 0..1000000000000 { if k % 1000 == 0 { print(f"count {k}", end="\\r") } }'


@pytest.fixture(scope="module")
def kernel() -> Iterator[Kernel]:
    with running_kernel() as started:
        yield started


def test_a_notebook_gets_one_display_a_few_updates_and_the_last(kernel: Kernel) -> None:
    start = time.monotonic()
    answer = kernel.execute(TRAINING)
    (first,), updates = answer.contents("display_data"), answer.contents("update_display_data")
    assert all(update["transient"] == first["transient"] for update in updates)
    assert "step 1." in first["data"]["image/svg+xml"] and "step 300." in updates[-1]["data"]["image/svg+xml"]
    assert len(updates) <= 1 + 10 * (time.monotonic() - start)


def test_a_failing_cell_keeps_its_last_update(kernel: Kernel) -> None:
    answer = kernel.execute("for k in 0..9 { show(k, update=true); assert(k < 5) }")
    assert answer.contents("update_display_data")[-1]["data"]["text/plain"] == "5"


def test_a_display_leaves_no_stale_copy_of_a_rewritten_line(kernel: Kernel) -> None:
    answer = kernel.execute('print("count 1", end="\\r"); show(1, update=true); print("count 2", end="\\r")')
    shown = []
    for stream in answer.contents("stream"):
        line = ""
        for piece in stream["text"].split("\r"):
            line = piece + line[len(piece) :]
        shown.append(line.strip())
    assert "count 1" not in shown[0] and shown[-1] == "count 2"


def test_a_pipe_gets_only_the_last_update() -> None:
    assert run('for k in 0..5 { show(k, update=true) }; "done"').stdout == "4\ndone\n"


def test_a_terminal_keeps_one_live_plot_under_what_is_printed(tmp_path: Path) -> None:
    terminal = Terminal(tmp_path, SUMAC_PLOTS="braille")
    terminal.wait_for_prompt()
    lines = terminal.enter(TRAINING.replace("{ show", "{ if k % 100 == 0 { print(k) }; show"))
    assert [line.strip() for line in lines if "step" in line and "{" not in line] == ["step 300."]
    assert [line for line in lines if line.isdigit()] == ["100", "200", "300"]
    assert sum("└" in line for line in lines) == 1 and "step 1." in terminal.raw


def test_the_bar_stands_under_a_rewritten_line(tmp_path: Path) -> None:
    terminal = Terminal(tmp_path, columns=120)
    terminal.wait_for_prompt()
    terminal.type(COUNTING + "\r", until="░")
    row = terminal.screen.cursor.y
    assert terminal.screen.display[row - 1].split()[0] == "count" and "count" not in terminal.cursor_line
    # At a typed Ctrl-C, the terminal would drop the output that is still on its way, even in mid-character.
    terminal.child.kill(signal.SIGINT)
    lines = terminal.enter(end="")
    assert not any("░" in line for line in lines) and sum(line.startswith("count") for line in lines) == 1
