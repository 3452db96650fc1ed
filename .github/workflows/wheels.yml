# Builds the optimised wheel on each system, tests it as installed, and keeps it as an artifact. It publishes nothing.
name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      # With one value for both, the command and the module share what is compiled.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
      - name: Build
        run: python -m pip wheel --verbose --no-deps --wheel-dir dist .
      - name: Install
        run: python -m pip install dist/*.whl ipykernel nbclient pandas psutil pyarrow pytest scipy
      - name: Test the package
        run: python -m pytest tests/package
      - name: Test the machine code
        run: |
          SUMAC=$(python -c 'import shutil; print(shutil.which("sumac"))')
          export SUMAC
          python -m pytest tests/python/test_compiled_programs.py tests/python/test_native_loops.py
      - uses: actions/upload-artifact@v5
        with:
          name: wheel-${{ matrix.system }}
          path: dist/*.whl
