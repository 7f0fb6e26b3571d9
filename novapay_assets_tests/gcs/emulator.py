"""Runs Cloud Storage on loopback, as fake-gcs-server behind the proxy in `front.py`."""

import json
import subprocess
import sys
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client

from novapay_assets_tests.daemon import eventually, free_port, kill_tree
from novapay_assets_tests.site import Site

SERVER = Path(__file__).parents[2] / ".tools/bin/fake-gcs-server"


class Emulator:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.client = Client("test", AnonymousCredentials(), client_options={"api_endpoint": self.url})

    @property
    def environment(self):
        """Returns the variables that point every client at this server, so that none seeks credentials."""
        blank = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
        return {
            "STORAGE_EMULATOR_HOST": self.url,
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(
                {"gcs_base_url": self.url, "disable_oauth": True, **blank}
            ),
            "GCE_METADATA_HOST": self.url.removeprefix("http://"),
            "DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA": "true",
        }

    def _call(self, path, body=None):
        request = urllib.request.Request(self.url + path, body, method="PUT" if body else "GET")
        with urllib.request.urlopen(request, timeout=60) as response:
            return response.read()

    def is_up(self):
        return self._call("/storage/v1/b")

    def set_rules(self, **rules):
        """Replaces the proxy's rules, which `front.py` describes, and clears its log of requests."""
        self._call("/_front", json.dumps(rules).encode())

    def requests(self):
        """Returns the requests received since the last `set_rules`."""
        return json.loads(self._call("/_front"))["requests"]

    def injected_statuses(self):
        """Returns the HTTP status of each failure that the proxy has injected since the last `set_rules`."""
        return json.loads(self._call("/_front"))["injected"]

    def new_bucket(self):
        return self.client.create_bucket(f"test-{uuid.uuid4().hex[:12]}")


@contextmanager
def running():
    assert SERVER.exists(), "run .ci/install-gcs"
    port, backend = free_port(), free_port()
    address = f"127.0.0.1:{port}"
    commands = (
        [
            *(SERVER, "-scheme=http", "-host=127.0.0.1", f"-port={backend}", "-backend=memory"),
            *("-log-level=error", f"-public-host={address}", f"-external-url=http://{address}"),
        ],
        [sys.executable, "-I", Path(__file__).with_name("front.py"), str(port), str(backend)],
    )
    with ExitStack() as stack:
        for command in commands:
            stack.callback(kill_tree, subprocess.Popen(command, stderr=subprocess.DEVNULL))
        emulator = Emulator(port)
        eventually(emulator.is_up)
        yield emulator


class CloudSite(Site):
    """A home whose landing and lake are in a bucket."""

    def __init__(self, path, bucket):
        super().__init__(path)
        self.bucket = bucket
        self.configure("")

    def configure(self, settings=None, policy=None):
        places = "".join(f'{name} = "gs://{self.bucket.name}/{name}"\n' for name in ("landing", "lake"))
        super().configure(None if settings is None else places + settings, policy)

    def land(self, files):
        for name, content in files.items():
            self.bucket.blob(f"landing/{name}").upload_from_string(content)
