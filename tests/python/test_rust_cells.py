"""Rust cells, on a real evcxr. They need the helper: `cargo build --manifest-path kernel/rust/Cargo.toml`."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest
from harness import BINARY, ROOT
from kernels import TIMEOUT, Kernel, running_kernel

PLACES = [
    os.environ.get("SUMAC_RUST"),
    BINARY.with_name("sumac-rust"),
    ROOT / "kernel/rust/target/debug/sumac-rust",
]
HELPER = next((str(Path(place).resolve()) for place in PLACES if place and Path(place).is_file()), "")
needs_helper = pytest.mark.skipif(not HELPER, reason="sumac-rust is not built")


@pytest.fixture(scope="module")
def kernel() -> Iterator[Kernel]:
    with running_kernel(env={"SUMAC_RUST": HELPER}) as kernel:
        yield kernel


def run(kernel: Kernel, code: str) -> str:
    answer = kernel.execute(code)
    assert answer.reply["status"] == "ok", answer.reply["evalue"]
    return answer.stream()


def failure(kernel: Kernel, code: str) -> str:
    reply = kernel.execute(code).reply
    assert reply["status"] == "error"
    return "\n".join(reply["traceback"])


def test_a_missing_helper_gets_the_command_that_installs_it(tmp_path: Path) -> None:
    env = os.environ | {"SUMAC_RUST": str(tmp_path / "absent")}
    done = subprocess.run([BINARY, "-e", ":rust\n1"], capture_output=True, text=True, env=env, check=False)
    assert done.returncode == 1
    assert "cargo install --locked --path kernel/rust" in done.stderr


@needs_helper
def test_results_join_the_session_graph(kernel: Kernel) -> None:
    run(kernel, "x = [1.0, 4, 9]")
    run(kernel, "%%rust x -> y\nlet y: Vec<f64> = x.iter().map(|v| v.sqrt()).collect();")
    assert run(kernel, "print(y)") == "[1.0, 2.0, 3.0]\n"
    run(kernel, "x = [16.0]")
    assert run(kernel, ":stale").startswith("y")
    run(kernel, ":refresh")
    assert run(kernel, "print(y)") == "[4.0]\n"


@needs_helper
def test_every_dtype_rank_and_layout_comes_back_as_it_went(kernel: Kernel) -> None:
    values = [f"{dtype}([1, 0, 7])" for dtype in ("bool", "i32", "i64", "u32", "u64", "f32", "f64")]
    values += ["[1 + 2j, -3j]", "f32(2.5)", "reshape(0..24, (2, 3, 4)).T[::-1]", "zeros((0, 3))"]
    names = [*(f"v{k}" for k in range(len(values) - 1)), "type"]
    run(kernel, "\n".join(f"{name} = {value}" for name, value in zip(names, values, strict=True)))
    describe = "\n".join(f"print({name}.dtype, {name}.shape, {name})" for name in names)
    before = run(kernel, describe)
    run(kernel, f"%%rust {', '.join(names)} -> {', '.join(names)}\n")
    assert run(kernel, describe) == before


@needs_helper
def test_items_persist_and_types_need_not_be_written(kernel: Kernel) -> None:
    run(kernel, "A = [1, 2; 3, 4]")
    assert run(kernel, '%%rust\nfn twice(n: i64) -> i64 { 2 * n }\nprint!("open line");') == "open line\n"
    cell = "%%rust A -> n, B\nlet n = A.shape().len();\nlet B = vec![[twice(A[[1, 0]])], [0]];\nn + 1"
    assert run(kernel, cell) == "3\n"
    assert run(kernel, "print(n, B.shape, B[0, 0])") == "2 (2, 1) 6\n"


@needs_helper
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('let kept: i32 = "text";', 'let kept: i32 = "text";'),
        ("let kept = (1;", "does not compile"),
        ('let kept: i32 = 1; if kept > 0 { panic!("on purpose"); }', "panicked: on purpose"),
        ("let kept: Vec<Vec<i32>> = vec![vec![1], vec![]];", "its rows have the shapes [1] and [0]"),
        ("let kept: i32 = 1; std::process::exit(3);", "ended its process"),
    ],
)
def test_a_failed_cell_changes_no_name(kernel: Kernel, code: str, expected: str) -> None:
    run(kernel, "kept = 7")
    assert expected in failure(kernel, f"%%rust -> kept\n{code}")
    assert kernel.value("kept") == "7"


@needs_helper
def test_a_cell_can_use_a_crate(kernel: Kernel, tmp_path_factory: pytest.TempPathFactory) -> None:
    # Every later cell builds against the crate too, so its folder must outlive this test.
    crate = tmp_path_factory.mktemp("triple")
    (crate / "Cargo.toml").write_text('[package]\nname = "triple"\nedition = "2024"\n[lib]\npath = "lib.rs"\n')
    (crate / "lib.rs").write_text("pub fn of(x: f64) -> f64 { 3.0 * x }")
    run(kernel, "x = 1.5")
    run(kernel, f'%%rust x -> y\n:dep triple = {{ path = "{crate}" }}\nlet y: f64 = triple::of(x);')
    assert kernel.value("y") == "4.5"
    assert "absent" in failure(kernel, f'%%rust\n:dep absent = {{ path = "{crate}/absent" }}\n1')


@needs_helper
def test_an_interrupt_keeps_the_items(kernel: Kernel) -> None:
    run(kernel, "%%rust\nconst ANSWER: i32 = 42;")
    request = kernel.start_cell('%%rust\nprintln!("started"); while ANSWER > 0 {}')
    kernel.control("interrupt_request")
    assert "interrupted" in kernel.answer(request).reply["evalue"]
    assert run(kernel, "%%rust\nANSWER") == "42\n"


@needs_helper
def test_a_crashed_helper_costs_no_name(kernel: Kernel) -> None:
    run(kernel, "kept = 7")
    request = kernel.start_cell('%%rust\nprintln!("started"); loop {}')
    (helper,) = psutil.Process(kernel.process.pid).children()
    helper.kill()
    assert "crashed" in kernel.answer(request).reply["evalue"]
    assert run(kernel, "%%rust kept\nkept + 1") == "8\n"


@needs_helper
def test_a_script_leaves_nothing_behind_and_installs_nothing(tmp_path: Path) -> None:
    scratch, tools, log = tmp_path / "scratch", tmp_path / "cargo/bin", tmp_path / "rustup.log"
    scratch.mkdir()
    tools.mkdir(parents=True)
    # rust-analyzer looks for rustup in Cargo's home first. This one notes its calls, and passes on only `which`.
    real = shutil.which("rustup") or "false"
    (tools / "rustup").write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n[ "$1" = which ] && exec "{real}" "$@"\n')
    (tools / "rustup").chmod(0o755)
    env = {"SUMAC_RUST": HELPER, "TMPDIR": str(scratch), "CARGO_HOME": str(tools.parent)}
    env["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [BINARY, "-e", ":rust\n6 * 7"], capture_output=True, text=True, env=os.environ | env, check=False
    )
    assert (done.stdout, done.stderr) == ("42\n", "")
    assert "which" in log.read_text()
    assert "component" not in log.read_text()
    # The helper tidies up after Sumac has gone.
    deadline = time.monotonic() + TIMEOUT
    while left := list(scratch.iterdir()):
        assert time.monotonic() < deadline, left
        time.sleep(0.02)
