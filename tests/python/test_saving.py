"""Saving harms neither the old file nor what else refers to it, however the save ends."""

import os
import signal
import subprocess
import time

import psutil
import pytest
from harness import BINARY, run
from test_files import failure


def test_a_failed_save_leaves_the_old_file(tmp_path):
    for name in ["old.npz", "old.json", "old.safetensors", "old.csv.gz", "old.h5", "old.mat", "linked.json"]:
        (tmp_path / name).write_text("precious")
        if name == "linked.json":
            (tmp_path / "other").hardlink_to(tmp_path / name)
        assert f"cannot save {name}" in failure(tmp_path, f'save("{name}", {{a: ones(10000), f: sin}})')
        assert (tmp_path / name).read_text() == "precious"
    assert not list(tmp_path.glob(".*"))


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real.txt").write_text("old")
    (tmp_path / "real.txt").chmod(0o640)
    (tmp_path / "link.txt").symlink_to("real.txt")
    run('write_text("link.txt", "new"); save("fresh.npy", 1)', tmp_path)
    assert (tmp_path / "link.txt").is_symlink() and (tmp_path / "real.txt").read_text() == "new"
    assert (tmp_path / "real.txt").stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "fresh.npy").stat().st_mode == (tmp_path / "case.sm").stat().st_mode
    (tmp_path / "twin.txt").hardlink_to(tmp_path / "real.txt")
    for text in ("longer than before", "short"):
        run(f'write_text("twin.txt", "{text}")', tmp_path)
        assert (tmp_path / "real.txt").read_text() == text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_keeps_the_owner(tmp_path):
    (tmp_path / "theirs.txt").write_text("old")
    os.chown(tmp_path / "theirs.txt", 1234, 5678)
    run('write_text("theirs.txt", "new")', tmp_path)
    status = (tmp_path / "theirs.txt").stat()
    assert (status.st_uid, status.st_gid, (tmp_path / "theirs.txt").read_text()) == (1234, 5678, "new")


@pytest.mark.parametrize("mode", ["w", "a"])
def test_standard_output_is_added_to(tmp_path, mode):
    code = 'for k in 0..200 { print(k) }; save("/dev/stdout", [7, 8], format="csv"); print("end")'
    with (tmp_path / "log").open(mode) as log:
        print("start", file=log, flush=True)
        subprocess.run([BINARY, "-e", code], stdout=log, check=True)
    assert (tmp_path / "log").read_text().split() == ["start", *map(str, range(200)), "7", "8", "end"]


def test_a_terminated_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "t.csv").write_text("precious")
    with psutil.Popen([BINARY, "-e", 'save("t.csv", broadcast_to(0.1, (10^9,)))'], cwd=tmp_path) as process:
        deadline = time.monotonic() + 60
        while process.io_counters().write_chars < 100_000 and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) != 0
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.csv", "precious")]
