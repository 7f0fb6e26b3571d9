"""Starts the process that sends messages, and wakes it for new ones. Only `finish` waits for it."""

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
from novapay_assets.notifications.receivers import AUDIENCES, WEBHOOK_SECRET, urls_of

_START_SECONDS = 30
_PATIENCE_SECONDS = 3


class _Sender(NamedTuple):
    configuration: tuple[object, ...]
    requests: IO[bytes]
    progress: IO[bytes]


# One sender serves all the runs of a process, since loading Apprise takes a second.
_senders: list[_Sender] = []
_lock = threading.Lock()


def _start(home: Path, configuration: tuple[object, ...]) -> _Sender:
    # A shell starts the sender and exits, so that it is not our child. Otherwise whatever kills this process
    # after a failure would kill its notification too. Its errors are dropped, as they may quote a secret URL.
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
    return _Sender(configuration, shell.stdin, shell.stdout)


def _release_sender() -> None:
    while _senders:
        sender = _senders.pop()
        sender.requests.close()
        sender.progress.close()


def wake(home: Path, unqueued: Message | None = None) -> None:
    """Asks the sender to work through the outbox, or to send one message that could not be queued."""
    configuration = (home, *map(urls_of, AUDIENCES), os.environ.get(WEBHOOK_SECRET))
    line = f"{json.dumps(asdict(unqueued)) if unqueued else ''}\n".encode()
    with _lock:
        if _senders and _senders[0].configuration == configuration:
            with suppress(BrokenPipeError):
                _senders[0].requests.write(line)
                return
        _release_sender()
        _senders.append(_start(home, configuration))
        _senders[0].requests.write(line)


def finish() -> None:
    """Waits while the sender makes progress. If a receiver is slow, the sender continues by itself."""
    with _lock:
        for sender in _senders:
            sender.requests.close()
            patience, deadline = _START_SECONDS, time.monotonic() + 2 * _START_SECONDS
            while (
                time.monotonic() < deadline
                and select.select([sender.progress], [], [], patience)[0]
                and os.read(sender.progress.fileno(), 65_536)
            ):
                patience = _PATIENCE_SECONDS
        _release_sender()
