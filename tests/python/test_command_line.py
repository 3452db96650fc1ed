"""The `sumac` command: where code comes from, where output goes, and the exit status."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY


def call(*arguments: str | Path, stdin: bytes = b"", **env: str) -> tuple[int, str, str]:
    done = subprocess.run(
        [BINARY, *arguments], input=stdin, capture_output=True, env=os.environ | env, timeout=60, check=False
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def start(code: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([BINARY, "-e", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_code_comes_from_an_option_a_file_or_standard_input(tmp_path: Path) -> None:
    code = "-1 + 3 == 2"
    script = tmp_path / "a b.sm"
    script.write_bytes(b"\xef\xbb\xbf#!/usr/bin/env sumac\r\n" + code.encode() + b"\r\n")
    for outcome in (call("-e", code), call(script), call(stdin=code.encode()), call("-", stdin=code.encode())):
        assert outcome == (0, "true\n", "")


def test_words_after_the_script_are_its_arguments(tmp_path: Path) -> None:
    code = "for word in args { print(word) }"
    (tmp_path / "echo.sm").write_text(code)
    assert call(tmp_path / "echo.sm", "--help", "kernel", "-e", "θ") == (0, "--help\nkernel\n-e\nθ\n", "")
    assert call("-e", code, "-1", "b") == (0, "-1\nb\n", "")


def test_an_error_goes_to_standard_error_with_its_place(tmp_path: Path) -> None:
    (tmp_path / "bad.sm").write_text("print(1)\nnowhere\nprint(2)\n")
    status, output, errors = call(tmp_path / "bad.sm")
    assert (status, output) == (1, "1\n")
    assert "bad.sm:2:1" in errors


def test_input_that_is_not_utf8_is_an_error() -> None:
    status, _, errors = call(stdin=b"\xff\xfe")
    assert status == 1
    assert "UTF-8" in errors


@pytest.mark.parametrize(
    "arguments",
    [
        "--nope",
        "-e",
        "--threads 0",
        "--max-memory lots",
        "--color blue",
        "no-such-file.sm",
        ".",
        "kernel",
        "kernel run",
    ],
)
def test_a_wrong_call_exits_with_2(arguments: str) -> None:
    status, output, errors = call(*arguments.split())
    assert (status, output) == (2, "")
    assert errors


def test_help_and_version() -> None:
    assert "--max-memory" in call("--help")[1]
    assert call("--version")[1].startswith("sumac 0.")


def test_the_memory_limit_applies() -> None:
    code = "x = cumsum(ones(1000000)); x[-1]"
    assert call("--threads", "1", "-e", code)[:2] == (0, "1000000.0\n")
    status, _, errors = call("--max-memory", "1M", "-e", code)
    assert status == 1
    assert "memory" in errors


def test_colour_is_only_for_terminals_unless_forced() -> None:
    assert "\x1b" not in call("-e", "nowhere")[2]
    assert "\x1b[" in call("--color", "always", "-e", "nowhere", NO_COLOR="1")[2]


def test_the_repl_follows_a_script_that_failed() -> None:
    status, output, errors = call("-i", "-e", "a = 20; nowhere", stdin=b"fn f(x) {\n  x + 1\n}\nf(a)\n", TERM="xterm")
    assert (status, output) == (0, "21\n")
    assert "nowhere" in errors


def test_quit_ends_a_script() -> None:
    assert call("-e", "print(1)\n:quit\nprint(2)") == (0, "1\n", "")


def test_a_plot_in_a_pipe_is_braille() -> None:
    output = call("-e", "plot([1, 4, 9])", TERM="xterm-kitty")[1]
    assert any("\u2801" <= character <= "\u28ff" for character in output)
    assert "\x1b" not in output


def test_errors_follow_the_output_before_them() -> None:
    command = [BINARY, "-e", "for k in 0..5000 { print(k) }; nowhere"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False).stdout.splitlines()
    assert lines[:5000] == [str(k).encode() for k in range(5000)]
    assert lines[5000].startswith(b"error")


def test_output_is_not_held_back_and_ctrl_c_exits_with_130() -> None:
    with start("for k in 0..500 { print(k) }; while true { spins = 1 }") as process:
        assert process.stdout
        while (line := process.stdout.readline()) != b"499\n":
            assert line
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_closed_pipe_ends_the_run_by_its_signal() -> None:
    with start('while true { print("more") }') as process:
        assert process.stdout
        assert process.stderr
        assert process.stdout.readline() == b"more\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (-signal.SIGPIPE, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error() -> None:
    with open("/dev/full", "wb") as full:
        done = subprocess.run([BINARY, "-e", "1"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1
    assert b"cannot write to standard output" in done.stderr
