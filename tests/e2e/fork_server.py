"""Starts a program without loading its libraries each time. tests/fork_server/fork_server.cpp is the other end."""

import os
import selectors
import signal
import socket
import struct
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

LIBRARY = Path(__file__).parents[2] / "build/cmake/tests/libfork_server.so"

# The loader and the libraries read variables with these prefixes before `main`. A server has only those.
READ_AT_LOADING = ("LD_", "GLIBC_", "MALLOC_", "OMP_", "GOMP_", "MKL_", "ATEN_", "TORCH_", "PYTORCH_", "CUDA_")

SERVERS = []


class ForkServer:
    """A loaded program, which runs one fork at a time."""

    def __init__(self, program, environment):
        self.program, self.environment, self.fork = program, environment, None
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        preloaded = f"{environment.get('LD_PRELOAD', '')} {LIBRARY}"
        with theirs:
            self.process = subprocess.Popen([program], stdin=theirs, env=environment | {"LD_PRELOAD": preloaded})

    def is_idle(self):
        return self.fork is None or self.fork.poll() is not None

    def receive(self, timeout):
        """The server's next reply, or None if there is none in time."""
        self.socket.settimeout(timeout)
        with suppress(TimeoutError, BlockingIOError):
            return struct.unpack("i", self.socket.recv(4))[0]

    def stop(self):
        """Also ends its fork, if one is running."""
        self.process.kill()
        self.process.wait()
        self.socket.close()


def idle_server(program, environment):
    environment = {name: value for name, value in environment.items() if name.startswith(READ_AT_LOADING)}
    for server in SERVERS:
        if (server.program, server.environment) == (program, environment) and server.is_idle():
            return server

    SERVERS.append(ForkServer(program, environment))
    return SERVERS[-1]


def stop_servers():
    while SERVERS:
        SERVERS.pop().stop()


class ForkedProcess:
    """The part of `subprocess.Popen` that the tests use. It reads the bytes `given`, and prints into pipes."""

    def __init__(self, words, *, env, cwd=None, start_new_session=False, given=b"", text=True):
        self.args, self.text, self.returncode = words, text, None
        strings = [str(int(start_new_session)), Path(cwd or ".").absolute(), str(len(words)), *words]
        strings += [f"{name}={value}" for name, value in env.items()]
        request = b"".join(os.fsencode(string) + b"\0" for string in strings)

        self.server = idle_server(words[0], env)
        (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
        self.printed = {stdout: bytearray(), stderr: bytearray()}
        self.open_pipes = [stdout, stderr]
        with tempfile.TemporaryFile() as stdin:
            os.pwrite(stdin.fileno(), given, 0)
            socket.send_fds(self.server.socket, [request], [stdin.fileno(), their_stdout, their_stderr])
        os.close(their_stdout)
        os.close(their_stderr)
        self.pid = self.server.receive(timeout=None)
        self.server.fork = self

    def poll(self, timeout=0):
        if self.returncode is None and (status := self.server.receive(timeout)) is not None:
            self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def communicate(self, timeout=None):
        """Waits until the process has ended and nothing holds its pipes, and returns what was printed."""
        deadline = None if timeout is None else time.monotonic() + timeout

        def time_left():
            return None if deadline is None else max(0, deadline - time.monotonic())

        with selectors.DefaultSelector() as selector:
            for pipe in self.open_pipes:
                selector.register(pipe, selectors.EVENT_READ)
            while self.open_pipes and time_left() != 0:
                for key, _ in selector.select(time_left()):
                    self.printed[key.fd] += (chunk := os.read(key.fd, 1 << 20))
                    if not chunk:
                        selector.unregister(key.fd)
                        self.open_pipes.remove(key.fd)
                        os.close(key.fd)

        if self.open_pipes or self.poll(time_left()) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return tuple(output.decode() if self.text else bytes(output) for output in self.printed.values())

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
