"""What Spark needs before it starts: Java, and a master that answers. It would retry one for minutes."""

import os
import shutil
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from novapay_assets.errors import NovapayError, UsageError

_PORTS = {"spark": 7077, "sc": 15002}
_CONNECT_SECONDS = 10


def find_java() -> str:
    """The one that Spark's launcher will take."""
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which(f"{home}/bin/java" if home else "java"):
        return found
    lack = f"JAVA_HOME ({home}) has no bin/java. Correct it" if home else "None is on PATH. Install it"
    raise UsageError(f'engine = "spark" needs Java 17 or later. {lack}, or use engine = "embedded".')


@dataclass(frozen=True)
class Master:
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
        """A master's URL can name several hosts, of which all but one stand by."""
        if self.is_local:
            return []
        scheme, _, rest = str(self).partition("://")
        try:
            places = [urlsplit(f"//{each}") for each in rest.split(",")]
            if scheme in _PORTS and all(each.hostname for each in places):
                return [(each.hostname or "", each.port or _PORTS[scheme]) for each in places]
        except ValueError:
            pass
        raise UsageError(f'spark.master is "{self}". Give local[*], spark://HOST:PORT or sc://HOST:PORT.')

    @property
    def is_on_this_machine(self) -> bool:
        return all(host in ("localhost", "127.0.0.1", "::1") for host, _ in self.addresses)

    def reach(self) -> None:
        faults = []
        for address in self.addresses:
            try:
                socket.create_connection(address, _CONNECT_SECONDS).close()
                return
            except OSError as error:
                faults.append(error.strerror or str(error))
        if faults:
            raise NovapayError(
                f"Nothing answers at {self} ({'; '.join(faults)}). Start the "
                f"{'Spark Connect server' if self.is_connect else 'master'}, or correct spark.master."
            )
