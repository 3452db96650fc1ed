"""`python -m sumac`: this environment's `sumac` command, whether or not it is on the PATH. Jupyter starts it so."""

import importlib.metadata
import os
import signal
import subprocess
import sys

files = importlib.metadata.files("sumac-lang") or []
command = next(str(file.locate()) for file in files if file.name in ("sumac", "sumac.exe"))
if os.name == "nt":
    # Windows has no exec, so this process waits, and leaves Ctrl-C to the command.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([command, *sys.argv[1:]], close_fds=False))
os.execv(command, [command, *sys.argv[1:]])
