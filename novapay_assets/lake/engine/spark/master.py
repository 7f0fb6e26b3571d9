"""Checks for Java and for a reachable master before Spark starts, since Spark would retry for minutes."""

import os
import shutil
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from novapay_assets.errors import NovapayError, UsageError

_PORTS = {"spark": 7077, "sc": 15002}
_CONNECT_SECONDS = 10


def find_java() -> str:
    """Returns the path of the Java that Spark's launcher will use. Raises if there is none."""
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which(f"{home}/bin/java" if home else "java"):
        return found
    problem = f"JAVA_HOME ({home}) has no bin/java. Correct it" if home else "None is on PATH. Install it"
    raise UsageError(f'engine = "spark" needs Java 17 or later. {problem}, or use engine = "embedded".')


@dataclass(frozen=True)
class Master:
    """The setting `spark.master`: local[*], a standalone cluster or a Spark Connect server."""

    url: str

    def __str__(self) -> str:
        # The parameters of a Connect URL may hold a token.
        return self.url.partition(";")[0].rstrip("/")

    @property
    def is_local(self) -> bool:
        return self.url.partition("[")[0] == "local"

    @property
    def is_connect(self) -> bool:
        return self.url.startswith("sc://")

    @property
    def addresses(self) -> list[tuple[str, int]]:
        """The hosts and ports in the URL. If there are several, all but one are standby masters."""
        if self.is_local:
            return []
        scheme, _, rest = str(self).partition("://")
        try:
            parsed = [urlsplit(f"//{each}") for each in rest.split(",")]
            if scheme in _PORTS and all(each.hostname for each in parsed):
                return [(each.hostname or "", each.port or _PORTS[scheme]) for each in parsed]
        except ValueError:
            pass
        raise UsageError(f'spark.master is "{self}". Give local[*], spark://HOST:PORT or sc://HOST:PORT.')

    @property
    def is_on_this_machine(self) -> bool:
        return all(host in ("localhost", "127.0.0.1", "::1") for host, _ in self.addresses)

    def require_reachable(self) -> None:
        """Raises unless one of the addresses accepts a connection. A local master has none to try."""
        errors = []
        for address in self.addresses:
            try:
                socket.create_connection(address, _CONNECT_SECONDS).close()
                return
            except OSError as error:
                errors.append(error.strerror or str(error))
        if errors:
            raise NovapayError(
                f"Nothing answers at {self} ({'; '.join(errors)}). Start the "
                f"{'Spark Connect server' if self.is_connect else 'master'}, or correct spark.master."
            )
