"""Starts Sumac's kernel on loopback and talks to it through jupyter_client."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from harness import BINARY, SLOWDOWN
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import KernelManager

TIMEOUT = 60 * SLOWDOWN
Message = dict[str, Any]


@contextmanager
def installed_kernelspec(options: Sequence[str] = ()) -> Iterator[None]:
    """Makes the binary under test the kernel named `sumac`, whatever else is installed."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"JUPYTER_DATA_DIR": folder, "JUPYTER_PATH": folder}
        with mock.patch.dict(os.environ, variables):
            subprocess.run([BINARY, "kernel", "install", *options], check=True, capture_output=True)
            # The binary names itself, which would leave out an emulator that wraps it.
            path = Path(folder, "kernels/sumac/kernel.json")
            spec = json.loads(path.read_bytes())
            path.write_text(json.dumps(spec | {"argv": [str(BINARY), *spec["argv"][1:]]}))
            yield


@dataclass
class Answer:
    """A request's reply, and all that iopub carried about it."""

    reply: Message
    messages: list[Message]

    @property
    def kinds(self) -> list[str]:
        return [message["content"].get("execution_state", message["msg_type"]) for message in self.messages]

    def contents(self, kind: str) -> list[Message]:
        return [message["content"] for message in self.messages if message["msg_type"] == kind]

    def stream(self, name: str = "stdout") -> str:
        return "".join(content["text"] for content in self.contents("stream") if content["name"] == name)

    @property
    def result(self) -> Message:
        assert self.reply["status"] == "ok", self.reply
        (content,) = self.contents("execute_result")
        return dict(content["data"])


class Kernel:
    def __init__(self, manager: KernelManager) -> None:
        self.manager = manager
        self.client = self.connect()

    def connect(self) -> BlockingKernelClient:
        client: BlockingKernelClient = self.manager.client()
        client.start_channels()
        client.wait_for_ready(timeout=TIMEOUT)
        return client

    def send(self, kind: str, content: Message | None = None) -> str:
        message = self.client.session.msg(kind, content or {})
        self.client.shell_channel.send(message)
        return str(message["header"]["msg_id"])

    def next_about(self, request: str) -> Message:
        """The next iopub message that belongs to a request."""
        while True:
            message: Message = self.client.get_iopub_msg(timeout=TIMEOUT)
            if message["parent_header"].get("msg_id") == request:
                return message

    def until_idle(self, request: str) -> list[Message]:
        messages = [self.next_about(request)]
        while messages[-1]["content"].get("execution_state") != "idle":
            messages.append(self.next_about(request))
        return messages

    def answer(self, request: str) -> Answer:
        messages = self.until_idle(request)
        while (reply := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != request:
            pass
        return Answer(reply["content"], messages)

    def ask(self, kind: str, **content: Any) -> Answer:
        return self.answer(self.send(kind, content))

    def execute(self, code: str, **options: Any) -> Answer:
        return self.ask("execute_request", code=code, **options)

    def value(self, code: str) -> str:
        return str(self.execute(code).result["text/plain"])

    def start_cell(self, code: str, **options: Any) -> str:
        """Sends a cell, and returns once it has printed something."""
        request = self.send("execute_request", {"code": code, **options})
        while (message := self.next_about(request))["msg_type"] != "stream":
            assert message["msg_type"] != "error", message["content"]
        return request

    def control(self, kind: str, **content: Any) -> Message:
        self.client.control_channel.send(self.client.session.msg(kind, content))
        return dict(self.client.get_control_msg(timeout=TIMEOUT)["content"])

    @property
    def process(self) -> "subprocess.Popen[bytes]":
        process: subprocess.Popen[bytes] = getattr(self.manager.provisioner, "process")  # noqa: B009
        return process


@contextmanager
def running_kernel(env: dict[str, str] | None = None, options: Sequence[str] = (), **settings: Any) -> Iterator[Kernel]:
    with installed_kernelspec(options):
        manager = KernelManager(kernel_name="sumac", **settings)
        # The kernelspec has the executable's own path, which would bypass a script that wraps it.
        assert manager.kernel_spec
        manager.kernel_spec.argv[0] = str(BINARY)
        manager.start_kernel(env=os.environ | (env or {}))
        try:
            kernel = Kernel(manager)
            try:
                yield kernel
            finally:
                kernel.client.stop_channels()
        finally:
            manager.shutdown_kernel(now=True)
