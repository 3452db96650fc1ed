"""How pip builds the wheel: by maturin, after putting the command and the Jupyter kernel in its data folder.

maturin packs either a Python module or a binary. So the binary is built here, with the features and the profile that the
module gets, and the two share every compiled crate. `-C maturin.build-args="--profile dev"` makes a quick, slow wheel.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin

Settings = Mapping[str, Any] | None


@contextmanager
def data_folder() -> Iterator[Path]:
    """It exists only during a build, so that maturin alone fails, and makes no wheel that lacks the command."""
    folder = Path(maturin.get_config()["data"])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def build_command(settings: Settings) -> Path:
    if shutil.which("cargo") is None:
        sys.exit("Building Sumac needs Rust 1.95 or later, but `cargo` is not on the PATH. See https://rustup.rs")
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    parser.add_argument("--target-dir")
    chosen = vars(parser.parse_known_args(maturin.get_maturin_pep517_args(settings))[0])
    options = [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items() if value]
    cargo = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *options]
    built = subprocess.run([*cargo, "-psumac", "-psumac-python", "--bin=sumac"], stdout=subprocess.PIPE, check=True)
    return next(Path(path) for line in built.stdout.splitlines() if (path := json.loads(line).get("executable")))


@contextmanager
def command_and_kernel(settings: Settings) -> Iterator[None]:
    command = build_command(settings)
    with data_folder() as folder:
        (folder / "scripts").mkdir()
        shutil.copy(command, folder / "scripts")
        subprocess.run(
            [command, "kernel", "install", "--prefix", folder / "data"], check=True, stdout=subprocess.DEVNULL
        )
        # A wheel cannot know where it will be installed, but Jupyter puts its own interpreter in place of `python`.
        path = folder / "data/share/jupyter/kernels/sumac/kernel.json"
        spec = json.loads(path.read_bytes())
        spec["argv"][:1] = ["python", "-P", "-m", "sumac"]
        path.write_text(json.dumps(spec, indent=2) + "\n", encoding="utf-8")
        yield


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    with command_and_kernel(config_settings):
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    with command_and_kernel(config_settings):
        return maturin.build_editable(wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    with data_folder():
        return maturin.build_sdist(sdist_directory, config_settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    with data_folder():
        return maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
