"""Starts and wakes this process's sender. Only `finish` waits for it."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, NamedTuple

from novapay_assets.notifications.message import Message
from novapay_assets.notifications.receivers import AUDIENCES, urls_of

_START_SECONDS = 30
_PATIENCE_SECONDS = 3


class _Sender(NamedTuple):
    errand: tuple[object, ...]
    orders: IO[bytes]
    progress: IO[bytes]


# One serves all the runs of a process, since loading Apprise takes a second.
_senders: list[_Sender] = []
_lock = threading.Lock()


def _start(home: Path, errand: tuple[object, ...]) -> _Sender:
    # Through a shell that exits at once, so that it is no child of ours: what ends this process and its
    # children after a failure must not end the news of it. Its errors are dropped, as they may quote a URL.
    command = [sys.executable, "-P", "-m", "novapay_assets.notifications.sender", str(home)]
    shell = subprocess.Popen(
        ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    shell.wait()
    assert shell.stdin
    assert shell.stdout
    return _Sender(errand, shell.stdin, shell.stdout)


def _dismiss() -> None:
    while _senders:
        sender = _senders.pop()
        sender.orders.close()
        sender.progress.close()


def wake(home: Path, unkept: Message | None = None) -> None:
    """Has what is in the outbox sent, or else the one message that could not be put there."""
    errand = (home, *map(urls_of, AUDIENCES))
    line = f"{json.dumps(asdict(unkept)) if unkept else ''}\n".encode()
    with _lock:
        if _senders and _senders[0].errand == errand:
            with suppress(BrokenPipeError):
                _senders[0].orders.write(line)
                return
        _dismiss()
        _senders.append(_start(home, errand))
        _senders[0].orders.write(line)


def finish() -> None:
    """Waits while the sender gets on. If a receiver is slow, the sender goes on alone."""
    with _lock:
        for sender in _senders:
            sender.orders.close()
            patience, deadline = _START_SECONDS, time.monotonic() + 2 * _START_SECONDS
            while (
                time.monotonic() < deadline
                and select.select([sender.progress], [], [], patience)[0]
                and os.read(sender.progress.fileno(), 65_536)
            ):
                patience = _PATIENCE_SECONDS
        _dismiss()
