"""Starts the real Dagster daemon and webserver for a test, with helpers for other server processes."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(probe, seconds=180):
    """Calls `probe` until it returns a true value, and returns that value.

    The time limit is generous, because its only purpose is to end a test that would hang.
    """
    deadline, pause = time.monotonic() + seconds, 0.05
    while True:
        with suppress(OSError):
            if answer := probe():
                return answer
        assert time.monotonic() < deadline, f"The condition was still false after {seconds} s."
        time.sleep(pause)
        # A quick server is noticed early, and a slow one is not kept busy with probes.
        pause = min(2 * pause, 1)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for each in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class Server:
    def __init__(self, process, port):
        self.process = process
        self.url = f"http://127.0.0.1:{port}"

    def graphql(self, query):
        body = json.dumps({"query": query}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)["data"]

    def runs(self):
        """Returns the job name and the status of each run, oldest first."""
        found = self.graphql("{ runsOrError { ... on Runs { results { jobName status } } } }")
        return [(run["jobName"], run["status"]) for run in reversed(found["runsOrError"]["results"])]


@contextmanager
def serving(command, site, cwd=None, **env):
    """Runs `dagster dev` or `novapay dev` on the site. Its output goes to dev.log, beside the home."""
    port = free_port()
    env = os.environ | {"NOVAPAY_HOME": str(site.path)} | env
    with (site.path.parent / "dev.log").open("ab") as log:
        process = subprocess.Popen([*command, "--port", str(port)], cwd=cwd, env=env, stdout=log, stderr=log)
    try:
        server = Server(process, port)
        eventually(lambda: server.graphql("{ version }"))
        yield server
    finally:
        kill_tree(process)
