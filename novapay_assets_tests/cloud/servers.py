"""Starts the emulators that .ci/install-emulators installs, and a proxy that can inject failures."""

import http.client
import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from novapay_assets_tests.daemon import eventually, free_port, kill_tree

TOOLS = Path(__file__).parents[2] / ".tools"


@contextmanager
def emulator(program, arguments, folder, env):
    """Runs an emulator and yields its port. The emulator's output goes to server.log in `folder`."""
    assert (TOOLS / program).exists(), "run .ci/install-emulators"
    port = free_port()
    with (folder / "server.log").open("wb") as log:
        command = [TOOLS / program, "--host", "127.0.0.1", "--port", str(port), *arguments]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (folder / "server.log").read_text()
        socket.create_connection(("127.0.0.1", port)).close()
        return True

    try:
        eventually(listens)
        yield port
    finally:
        kill_tree(process)


def local_bigquery(folder):
    # DuckDB looks for an extension in these folders before it tries to download one.
    for extension in TOOLS.glob("bigquery/lib/*/site-packages/duckdb_extension_*/extensions/*/*"):
        for platform in ("linux_amd64", "linux_arm64", "osx_amd64", "osx_arm64"):
            place = folder / ".duckdb/extensions" / extension.parent.name / platform
            place.mkdir(parents=True, exist_ok=True)
            (place / extension.name).symlink_to(extension)
    arguments = ["--data-dir", folder / "data", "--grpc-port", str(free_port())]
    return emulator("bigquery/bin/local-bigquery", arguments, folder, {"HOME": str(folder)})


def minilake(folder, **env):
    """Runs the Databricks emulator. Its jobs use `folder`/bin/python3, and inherit none of our variables."""
    (folder / "extensions").mkdir()
    env |= {
        "HOME": str(folder),
        "PATH": os.pathsep.join([str(folder / "bin"), os.defpath]),
        "MINILAKE_DATA_DIR": str(folder / "data"),
        "MINILAKE_JOB_EXECUTOR": "subprocess",
        "MINILAKE_NOTEBOOK": "0",
        "MINILAKE_DUCKDB_EXTENSION_DIR": str(folder / "extensions"),
    }
    return emulator("databricks/bin/minilake", [], folder, env)


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    headers: dict
    port: int

    def forward(self):
        """Sends the request to the emulator, and returns the status, body and headers of its response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(self.method, self.path, self.body, self.headers)
            response = connection.getresponse()
            return response.status, response.read(), response.headers
        finally:
            connection.close()


def json_response(status, body):
    return status, json.dumps(body).encode(), {"Content-Type": "application/json"}


class Front(ThreadingHTTPServer):
    """A proxy for an emulator, which records each request in `seen`.

    A test can replace `handle`, which takes a Request and returns a response, or None to drop the connection.
    """

    def __init__(self, backend_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.backend_port = backend_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        self.handle = Request.forward
        self.seen = []

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, body, dict(self.headers), self.server.backend_port)
        self.server.seen.append(request)
        if response := self.server.handle(request):
            status, body, headers = response
            self.send_response(status)
            for name in ("Content-Type", "Location", "Range", "Last-Modified"):
                if name in headers:
                    self.send_header(name, headers[name])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
