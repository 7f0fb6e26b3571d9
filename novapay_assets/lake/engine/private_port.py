"""Keeps other processes from using the embedded engine.

Sail serves a TCP port with no authentication, and runs Python code for whoever connects. So this process
makes one connection, and then closes the port. Sail has no call for that, but it runs inside this process, so
its sockets can be reached by their file descriptors.
"""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import NamedTuple

from novapay_assets.errors import NovapayError

Address = tuple[str, int]

_CLOSE_SECONDS = 10


class _Socket(NamedTuple):
    descriptor: int
    local: Address
    # None for a listening socket.
    peer: Address | None


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    """Wraps a file descriptor as a socket, without closing it afterwards."""
    borrowed = socket.socket(fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()


def _ipv4(address: Address) -> Address:
    """Returns the plain IPv4 form of an address. gRPC reaches IPv4 addresses through an IPv6 socket."""
    return address[0].removeprefix("::ffff:"), address[1]


def _sockets() -> list[_Socket]:
    """Returns this process's internet sockets, in the order of their descriptors."""
    found = []
    for descriptor in sorted(map(int, os.listdir("/dev/fd"))):  # noqa: PTH208
        # Most descriptors are not sockets.
        with suppress(OSError), _borrowed(descriptor) as each:
            if each.family in (socket.AF_INET, socket.AF_INET6):
                peer = None
                with suppress(OSError):
                    peer = _ipv4(each.getpeername())
                found.append(_Socket(descriptor, _ipv4(each.getsockname()), peer))
    return found


def _stop_listening(address: Address) -> None:
    """Closes the listening socket, by replacing its descriptor with a socket that nobody uses."""
    listener = next(each for each in _sockets() if each.local == address and not each.peer)
    # The replacement listens too,
    # because Sail may call `accept` once more and would retry a failure for ever.
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as unused:
        # On Linux, an empty name lets the kernel choose one,
        # so a long temporary path cannot exceed the limit.
        unused.bind("" if sys.platform == "linux" else f"{folder}/s")
        unused.listen()
        unused.setblocking(False)
        os.dup2(unused.fileno(), listener.descriptor, inheritable=False)


def _reserve(address: Address) -> socket.socket:
    """Binds the port without listening on it, which succeeds only once the listener is really closed."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    deadline = time.monotonic() + _CLOSE_SECONDS
    while True:
        try:
            reservation.bind(address)
            break
        except OSError as error:
            if time.monotonic() > deadline:
                raise NovapayError(
                    f"The embedded engine's port {address[1]} could not be closed to other processes "
                    f"({error.strerror}). No query was run. Run the command again."
                ) from error
            time.sleep(0.001)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return reservation


def _disconnect_others(address: Address) -> None:
    """Shuts down each connection to the address that does not come from this process."""
    sockets = _sockets()
    own = {each.local for each in sockets if each.peer == address}
    for each in sockets:
        if each.local == address and each.peer and each.peer not in own:
            with suppress(OSError), _borrowed(each.descriptor) as connection:
                connection.shutdown(socket.SHUT_RDWR)


def close(address: Address) -> socket.socket:
    """Closes the port of a server in this process, and disconnects any other process from it.

    As long as the caller keeps the returned socket, no other process can listen there and pose as the server.
    """
    _stop_listening(address)
    try:
        return _reserve(address)
    finally:
        _disconnect_others(address)
