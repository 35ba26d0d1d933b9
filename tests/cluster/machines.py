"""Network namespaces that stand for machines. Nothing in them can reach, or be reached from, anything outside."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress


class Machine:
    def __init__(self):
        # With no address but 127.0.0.1, the resolver that Slurm uses finds no IPv4 at all.
        script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"
        words = ["unshare", "--net", "sh", "-c", script]
        self.holder = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"up\n"
        self.started = []

    def start(self, *words, **options):
        words = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net", *map(str, words)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        self.started.append(subprocess.Popen(words, start_new_session=True, **options))
        return self.started[-1]

    def run(self, *words, **options):
        process = self.start(*words, **options)
        printed = process.communicate(timeout=300)[0]
        assert process.returncode == 0, printed
        return printed

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self.holder.communicate()


@contextmanager
def machines(count):
    """Two are joined by a cable, as 192.0.2.1 and 192.0.2.2."""
    made = [Machine() for _ in range(count)]
    try:
        if count == 2:
            made[0].run(
                "ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", made[1].holder.pid
            )
            for number, machine in enumerate(made, 1):
                machine.run("ip", "address", "add", f"192.0.2.{number}/24", "dev", "cable")
                machine.run("ip", "link", "set", "cable", "up")
        yield made
    finally:
        for machine in made:
            machine.close()
