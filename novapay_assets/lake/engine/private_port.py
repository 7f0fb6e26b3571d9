"""Keeps the embedded engine to this process.

Sail serves a TCP port with no authentication, and runs Python for whoever connects. So this process makes
one connection, and then closes the port. Sail has no call for that, but its sockets are this process's own.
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
    # A listener has none.
    peer: Address | None


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    borrowed = socket.socket(fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()


def _ipv4(address: Address) -> Address:
    """gRPC reaches an IPv4 address through an IPv6 socket."""
    return address[0].removeprefix("::ffff:"), address[1]


def _sockets() -> list[_Socket]:
    """The internet sockets of this process, in the order of their descriptors."""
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
    """Closes the listener by putting another socket on its descriptor, one that Sail is not waiting on."""
    listener = next(each for each in _sockets() if each.local == address and not each.peer)
    # Sail may call `accept` once more, and would repeat for ever a call that failed. So this one listens too.
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as unused:
        # Linux chooses a name itself, which works however long the temporary folder's path is.
        unused.bind("" if sys.platform == "linux" else f"{folder}/s")
        unused.listen()
        unused.setblocking(False)
        os.dup2(unused.fileno(), listener.descriptor, inheritable=False)


def _reserve(address: Address) -> socket.socket:
    """Binds the port without listening. That succeeds only once the listener is really gone."""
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
    sockets = _sockets()
    own = {each.local for each in sockets if each.peer == address}
    for each in sockets:
        if each.local == address and each.peer and each.peer not in own:
            with suppress(OSError), _borrowed(each.descriptor) as connection:
                connection.shutdown(socket.SHUT_RDWR)


def close(address: Address) -> socket.socket:
    """Closes the port of a server in this process, and each connection to it from another process.

    While the caller keeps the returned socket, no other process can listen there and pose as the server.
    """
    _stop_listening(address)
    try:
        return _reserve(address)
    finally:
        _disconnect_others(address)
