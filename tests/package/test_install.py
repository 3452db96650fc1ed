"""What the wheel installs, used away from the checkout: the command, the kernel and the cell magic."""

import doctest
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
import pytest
import sumac
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def away(tmp_path, monkeypatch):
    """Nothing of this environment is on the PATH, and the user has no kernels."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    for variable in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))


def outputs(kernel, *cells):
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(book, kernel_name=kernel, timeout=60, allow_errors=True).execute()
    return [cell.outputs for cell in book.cells]


def test_the_command_is_a_binary():
    command = Path(sysconfig.get_path("scripts"), "sumac" + sysconfig.get_config_var("EXE"))
    assert not command.read_bytes().startswith(b"#!")
    for start in ([command], [sys.executable, "-m", "sumac"]):
        assert subprocess.check_output([*start, "-e", "print(6 * 7)"], text=True) == "42\n"
    assert sumac.__version__ in subprocess.check_output([command, "--version"], text=True)


def test_the_kernel_needs_no_further_step():
    Path("sumac.py").write_text("raise SystemExit(1)")
    [[result]] = outputs("sumac", "6 * 7")
    assert result.data["text/plain"] == "42"
    assert Path(sys.prefix, "share/jupyter/labextensions/sumac-highlighting/package.json").is_file()


def test_cells_in_a_python_notebook():
    subprocess.run([sys.executable, "-m", "ipykernel", "install", "--user"], check=True)
    _, shown, back, live, failed, unknown, kept = outputs(
        "python3",
        "%load_ext sumac\nx, name = [1.0, 4], '<b>'",
        '%%sumac -i x,name -o y -o t\ny = sqrt(x); print(y); t = table({y: y, n: [name, "c"]}); show(t); plot(x, y)',
        "r = %sumac {x: sum(y)}\nprint(y.tolist(), list(t), r['x'])",
        "%%sumac\nfor k in 0..3 { show(k, update=true) }",
        "%%sumac -o y\ny = 0; solve(zeros(2, 2), x)",
        "%%sumac -i nowhere\n1",
        "session = %sumac\nprint(y.tolist(), session['y'])",
    )
    printed, table, plot = shown
    assert printed.text == "[1.0, 2.0]\n" and "<svg" in plot.data["image/svg+xml"]
    assert "<table" in table.data["text/html"] and "&lt;b&gt;" in table.data["text/html"]
    assert back[0].text == "[1.0, 2.0] ['y', 'n'] 3.0\n"
    assert [output.data["text/plain"] for output in live] == ["2"]
    assert "singular" in failed[0].traceback[0] and "solve(zeros" in "".join(failed[0].traceback)
    assert "no name `nowhere`" in unknown[0].text and kept[0].text == "[1.0, 2.0] 0\n"


def test_python_may_end_while_sumac_runs():
    code = """
import sumac, threading
s, started = sumac.Session(), threading.Event()
s["started"] = started.set
threading.Thread(target=s.run, args=["while true { started() }"], daemon=True).start()
started.wait()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_manual():
    blocks = re.findall(r"(?s)```pycon\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"))
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for text in ("".join(blocks), sumac.__doc__):
        failed, tried = runner.run(doctest.DocTestParser().get_doctest(text, {}, "manual", None, 0))
        assert tried and not failed
