"""The Jupyter kernel, as jupyter_client sees it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from socket import create_connection
from xml.etree import ElementTree

import psutil
import pytest
import zmq
from harness import BINARY
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session
from kernels import TIMEOUT, Kernel, running_kernel

FOREVER = 'print("started"); while true { spins = 1 }'


@pytest.fixture
def fresh() -> Iterator[Kernel]:
    with running_kernel() as kernel:
        yield kernel


@pytest.fixture(scope="module")
def shared() -> Iterator[Kernel]:
    with running_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared: Kernel) -> Kernel:
    assert shared.execute(":reset").reply["status"] == "ok"
    return shared


def test_output_comes_in_order_between_busy_and_idle(kernel: Kernel) -> None:
    answer = kernel.execute('print("a"); show([1, 2]); print("b"); 6 * 7')
    assert answer.kinds == ["busy", "execute_input", "stream", "display_data", "stream", "execute_result", "idle"]
    assert answer.result == {"text/plain": "42"}


def test_a_failure_keeps_earlier_output_and_names(kernel: Kernel) -> None:
    answer = kernel.execute('a = 5; print("before"); [1, 2] + [1, 2, 3]')
    assert answer.kinds == ["busy", "execute_input", "stream", "error", "idle"]
    assert answer.reply["status"] == "error"
    assert answer.reply["execution_count"] == answer.contents("execute_input")[0]["execution_count"]
    assert answer.reply["traceback"] == answer.contents("error")[0]["traceback"] != []
    assert kernel.value("a") == "5"


def test_warnings_go_to_stderr(kernel: Kernel) -> None:
    answer = kernel.execute("x = [2, 1]; x.sort(); 1")
    assert "warning" in answer.stream("stderr")
    assert answer.stream() == ""


def test_a_failure_aborts_only_the_queued_execute_requests(kernel: Kernel) -> None:
    failing = kernel.start_cell(FOREVER)
    queued = kernel.send("execute_request", {"code": "ran = 1"})
    other = kernel.send("is_complete_request", {"code": "1"})
    kernel.control("interrupt_request")
    assert kernel.answer(failing).reply["status"] == "error"
    aborted = kernel.answer(queued)
    assert (aborted.reply["status"], aborted.kinds) == ("aborted", ["busy", "idle"])
    assert kernel.answer(other).reply["status"] == "complete"
    assert kernel.execute("ran").reply["status"] == "error"


def test_without_stop_on_error_the_queue_runs(kernel: Kernel) -> None:
    kernel.start_cell(FOREVER, stop_on_error=False)
    queued = kernel.send("execute_request", {"code": "3"})
    kernel.control("interrupt_request")
    assert kernel.answer(queued).result["text/plain"] == "3"


def test_silent_and_unstored_requests_are_not_counted(kernel: Kernel) -> None:
    count = kernel.execute("1").reply["execution_count"]
    assert kernel.execute('quiet = 2; print("x"); quiet', silent=True).kinds == ["busy", "idle"]
    assert kernel.execute("quiet", store_history=False).result["text/plain"] == "2"
    assert kernel.execute("3").reply["execution_count"] == count + 1
    tail = kernel.ask("history_request", hist_access_type="tail", n=2, output=True).reply["history"]
    assert [row[1:] for row in tail] == [[count, ["1", "1"]], [count + 1, ["3", "3"]]]


def test_user_expressions_fail_one_by_one(kernel: Kernel) -> None:
    found = kernel.execute("a = 4", user_expressions={"good": "a * 2", "bad": "nowhere"}).reply["user_expressions"]
    assert found["good"]["data"]["text/plain"] == "8"
    assert found["bad"]["status"] == "error"
    assert "nowhere" in found["bad"]["evalue"]


def test_cursors_count_code_points(kernel: Kernel) -> None:
    kernel.execute("θmax = 1")
    code = '"😀é"; θm + 1'
    reply = kernel.ask("complete_request", code=code, cursor_pos=8).reply
    assert (reply["matches"], reply["cursor_start"], reply["cursor_end"]) == (["θmax"], 6, 8)
    help_text = kernel.ask("inspect_request", code='"😀😀😀😀"; print', cursor_pos=10).reply["data"]["text/plain"]
    assert "print(" in help_text
    assert kernel.ask("inspect_request", code="nowhere", cursor_pos=10**12).reply["found"] is False


def test_much_output_is_whole_and_batched(kernel: Kernel) -> None:
    answer = kernel.execute("for k in 0..50000 { print(k) }")
    assert answer.stream().split() == [str(k) for k in range(50000)]
    assert len(answer.messages) < 5000


def test_tables_and_plots_come_with_plain_text(kernel: Kernel) -> None:
    table = kernel.execute('table({name: ["<b>x</b>"], n: [1]})').result
    assert "&lt;b&gt;x" in table["text/html"]
    assert "<b>x" in table["text/plain"]
    for code in ('plot([1, 4, 9], title="<&>")', "a = 1; b = a + 1\n:graph b"):
        answer = kernel.execute(code)
        (shown,) = answer.contents("execute_result") + answer.contents("display_data")
        assert ElementTree.fromstring(shown["data"]["image/svg+xml"]).tag.endswith("svg")
        assert shown["data"]["text/plain"]


def test_a_cell_says_what_it_made_stale(kernel: Kernel) -> None:
    kernel.execute("rate = 1")
    assert kernel.execute("total = rate * 2").contents("display_data") == []
    (note,) = kernel.execute("rate = 5").contents("display_data")
    assert "total" in note["data"]["text/plain"]
    assert "\n" not in note["data"]["text/plain"]


def test_a_long_loop_shows_a_bar_and_takes_it_away(kernel: Kernel) -> None:
    request = kernel.send("execute_request", {"code": "for k in 0..1000000000000 { spins = k }"})
    while (bar := kernel.next_about(request))["msg_type"] != "display_data":
        pass
    assert "<progress value=" in bar["content"]["data"]["text/html"]
    kernel.control("interrupt_request")
    last = kernel.answer(request).contents("update_display_data")[-1]
    assert (last["transient"], last["data"]["text/plain"]) == (bar["content"]["transient"], "")


def test_heartbeat_and_control_answer_while_a_cell_runs(kernel: Kernel) -> None:
    request = kernel.start_cell("kept = 7; " + FOREVER)
    assert kernel.control("kernel_info_request")["language_info"]["name"] == "sumac"
    with zmq.Context() as context, context.socket(zmq.REQ) as heartbeat:
        heartbeat.connect(f"tcp://{kernel.manager.ip}:{kernel.manager.hb_port}")
        heartbeat.send(b"ping")
        assert heartbeat.poll(TIMEOUT * 1000)
        assert heartbeat.recv() == b"ping"
    kernel.process.send_signal(signal.SIGINT)
    assert "interrupted" in kernel.answer(request).reply["evalue"]
    assert kernel.value("kept") == "7"


def test_an_interrupt_while_idle_is_harmless(kernel: Kernel) -> None:
    kernel.process.send_signal(signal.SIGINT)
    assert kernel.control("interrupt_request") == {"status": "ok"}
    assert kernel.value("n = 0; for k in 0..100000 { n += 1 }; n") == "100000"


def test_wrongly_signed_and_unsigned_requests_never_run(kernel: Kernel) -> None:
    kernel.execute("guard = 1")
    for key in (b"another key", b""):
        Session(key=key).send(kernel.client.shell_channel.socket, "execute_request", {"code": "guard = 2"})
        Session(key=key).send(kernel.client.control_channel.socket, "shutdown_request", {})
    assert kernel.control("kernel_info_request")["status"] == "ok"
    assert kernel.value("guard") == "1"


def test_malformed_messages_are_survived(kernel: Kernel) -> None:
    socket, session = kernel.client.shell_channel.socket, kernel.client.session
    assert socket is not None
    header = json.dumps({"msg_type": "execute_request"}).encode()
    for frames in ([b""], [b"not", b"a message"], [b"<IDS|MSG>"], [b"<IDS|MSG>", b"zz", header, b"{}", b"{}", b"{}"]):
        socket.send_multipart(frames)
    for bad_header, content in ((b"\xff", b"{}"), (b"{}", b"{}"), (header, b"[]"), (header, b"[" * 100000)):
        parts = [bad_header, b"{}", b"{}", content]
        socket.send_multipart([b"<IDS|MSG>", session.sign(parts), *parts])
    assert kernel.value("1 + 1") == "2"


@pytest.mark.skipif(sys.platform != "linux", reason="frame lengths are checked on Linux only")
def test_bytes_that_are_not_zeromq_are_survived(kernel: Kernel) -> None:
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL" + bytes(48)
    for garbage in (b"GET / HTTP/1.1\r\n" * 10, greeting + b"\x02" + (1 << 50).to_bytes(8, "big")):
        for port in (kernel.manager.shell_port, kernel.manager.iopub_port):
            with create_connection((kernel.manager.ip, port), timeout=TIMEOUT) as peer, suppress(ConnectionError):
                peer.sendall(garbage)
                while peer.recv(4096):
                    pass
    assert kernel.value("1 + 1") == "2"


def test_odd_requests_get_busy_and_idle(kernel: Kernel) -> None:
    assert len(kernel.until_idle(kernel.send("no_such_request"))) == 2
    assert kernel.ask("execute_request", code=5).reply["status"] == "error"
    for kind in ("complete_request", "inspect_request", "history_request", "comm_info_request"):
        assert kernel.ask(kind, cursor_pos=-1, n="x").reply["status"] == "ok"
    closed = kernel.until_idle(kernel.send("comm_open", {"comm_id": "c", "target_name": "widgets"}))[1]
    assert (closed["msg_type"], closed["content"]["comm_id"]) == ("comm_close", "c")


def test_a_client_may_reconnect_in_the_middle_of_a_cell(fresh: Kernel) -> None:
    fresh.start_cell("kept = 7; " + FOREVER)
    fresh.client.stop_channels()
    fresh.client = fresh.manager.client()
    fresh.client.start_channels()
    fresh.control("interrupt_request")
    fresh.client.wait_for_ready(timeout=TIMEOUT)
    assert fresh.value("kept") == "7"


def test_only_the_given_address_is_bound(kernel: Kernel) -> None:
    sockets = psutil.Process(kernel.process.pid).net_connections("inet")
    assert [found.laddr[:1] for found in sockets if found.status == "LISTEN"] == [("127.0.0.1",)] * 5


def test_ipc_survives_a_restart() -> None:
    # A socket's path must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory() as folder, running_kernel(transport="ipc", ip=f"{folder}/k") as kernel:
        assert kernel.value("1 + 1") == "2"
        kernel.process.kill()
        kernel.process.wait()
        kernel.client.stop_channels()
        kernel.manager.start_kernel()
        kernel.client = kernel.connect()
        assert kernel.value("2 + 2") == "4"


def test_shutdown_is_answered_even_while_a_cell_runs(fresh: Kernel) -> None:
    fresh.start_cell(FOREVER)
    assert fresh.control("shutdown_request", restart=True) == {"status": "ok", "restart": True}
    assert fresh.process.wait(TIMEOUT) == 0


def test_shutdown_works_on_the_shell_channel(fresh: Kernel) -> None:
    assert fresh.ask("shutdown_request").reply == {"status": "ok", "restart": False}
    assert fresh.process.wait(TIMEOUT) == 0


@pytest.mark.parametrize("independent", [False, True])
def test_the_kernel_ends_with_its_parent_unless_it_is_independent(tmp_path: Path, independent: bool) -> None:
    path, ports = write_connection_file(str(tmp_path / "kernel.json"), ip="127.0.0.1", key=b"key")
    launch = "import sys; from jupyter_client.launcher import launch_kernel as launch; "
    launch += f"print(launch(sys.argv[1:], independent={independent}).pid, flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", launch, str(BINARY), "kernel", "run", path]
    env = {name: value for name, value in os.environ.items() if name != "JPY_PARENT_PID"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as parent:
        assert parent.stdout
        kernel_id = int(parent.stdout.readline())
        with zmq.Context() as context, context.socket(zmq.REQ) as heartbeat:
            heartbeat.connect(f"tcp://127.0.0.1:{ports['hb_port']}")
            heartbeat.send(b"ping")
            assert heartbeat.poll(TIMEOUT * 1000)
        parent.kill()
        # The kernel holds this pipe too, so it closes only when the kernel has ended.
        if independent:
            with pytest.raises(subprocess.TimeoutExpired):
                parent.communicate(timeout=1)
            os.kill(kernel_id, signal.SIGTERM)
        assert parent.communicate(timeout=TIMEOUT)[0] == b""


def test_a_message_that_is_sent_again_runs_once(kernel: Kernel) -> None:
    kernel.execute("count = 0")
    session = kernel.client.session
    frames = session.serialize(session.msg("execute_request", {"code": "count += 1"}))
    for signature in (frames[1], frames[1], frames[1].upper()):
        kernel.client.shell_channel.socket.send_multipart([frames[0], signature, *frames[2:]])
    assert kernel.value("count") == "1"


def test_clients_that_leave_hold_no_descriptors(fresh: Kernel) -> None:
    process = psutil.Process(fresh.process.pid)
    before = process.num_fds()
    with zmq.Context() as context:
        for name in ["stdin", "shell", "control", "hb", "iopub"] * 10:
            socket = context.socket(zmq.SUB if name == "iopub" else zmq.DEALER)
            with socket, socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED) as handshakes:
                socket.connect(f"tcp://127.0.0.1:{getattr(fresh.manager, f'{name}_port')}")
                assert handshakes.poll(TIMEOUT * 1000)
                socket.disable_monitor()
    deadline = time.monotonic() + TIMEOUT
    # The first client's own sockets may have connected since.
    while process.num_fds() > before + 6:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_flood_of_text_keeps_its_start_and_end(kernel: Kernel) -> None:
    answer = kernel.execute('line = "é" * 500000; for k in 0..100 { print(k, line) }; print("done")')
    text = answer.stream()
    assert text.startswith("0 é") and text.endswith("é\ndone\n") and len(text.encode()) < 9 << 20
    assert answer.stream("stderr").count("8 MiB") == 1
    assert kernel.execute("print(1)").stream() == "1\n"


def test_install_writes_a_kernelspec_with_logos(tmp_path: Path) -> None:
    subprocess.run([BINARY, "kernel", "install", "--prefix", tmp_path], check=True, env={"PATH": ""})
    folder = tmp_path / "share/jupyter/kernels/sumac"
    assert os.path.samefile(json.loads((folder / "kernel.json").read_text())["argv"][0], BINARY)
    extension = tmp_path / "share/jupyter/labextensions/sumac-highlighting"
    script = json.loads((extension / "package.json").read_text())["jupyterlab"]["_build"]["load"].partition("?")[0]
    assert 'new Set(["fn",' in (extension / script).read_text()
    assert (folder / "logo-64x64.png").read_bytes().startswith(b"\x89PNG")
    assert ElementTree.parse(folder / "logo-svg.svg").getroot().tag.endswith("svg")


def test_the_kernel_runs_with_the_options_of_its_install() -> None:
    with running_kernel(options=["--max-memory", "1M", "--color", "never"]) as kernel:
        traceback = "".join(kernel.execute("rand(1000000)").reply["traceback"])
    assert "1.0 MiB limit" in traceback and "\x1b" not in traceback


def test_a_bad_connection_file_is_named(tmp_path: Path) -> None:
    (tmp_path / "broken.json").write_text("{")
    done = subprocess.run(
        [BINARY, "kernel", "run", tmp_path / "broken.json"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 1
    assert "broken.json: it is not JSON" in done.stderr
