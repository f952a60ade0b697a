"""Starting real servers on loopback, and waiting for them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

BIN = Path(sys.executable).parent
PATIENCE = 360  # seconds


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)


@contextmanager
def serving(line, ports, cwd, stop=signal.SIGINT, **options):
    process = subprocess.Popen(
        line,
        cwd=cwd,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        start_new_session=True,
        **options,
    )
    try:
        wait_for(lambda: all(map(listening, ports)) or process.poll() is not None)
        assert process.poll() is None
        yield process
    finally:
        with suppress(ProcessLookupError):  # a test may have killed it
            os.killpg(process.pid, stop)
        process.wait(PATIENCE)
    wait_for(lambda: not any(map(listening, ports)))


def program(name):
    return Path(os.environ["SERVERS_BIN"], name)


@contextmanager
def postgres_server(password):
    """Gives its port. The user is `me`. PostgreSQL will not run as root."""
    port, user = free_port(), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, **user)
        create = [
            program("initdb"),
            "-D",
            "data",
            "-U",
            "me",
            "-E",
            "UTF8",
            "--pwfile=password",
            "--auth=scram-sha-256",
        ]
        subprocess.run([*create, "--no-sync"], cwd=folder, check=True, **user)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        with serving([program("postgres"), "-D", "data", *address, "-k", "", "-F"], [port], folder, **user):
            wait_for(lambda: subprocess.run([program("pg_isready"), *address]).returncode == 0)
            yield port
