"""The process that sends. It has a thread for each receiver, so that none waits for another.

Each line of its input starts a round over the outbox, or is itself a message that the outbox could not keep.
When its input closes, it ends the round and exits. It writes a dot for each sign of progress.
"""

import hashlib
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import apprise
from apprise.utils.parse import parse_urls
from filelock import FileLock

from novapay_assets.notifications.message import Message
from novapay_assets.notifications.outbox import FAULTS, FOLDER, open_outbox
from novapay_assets.notifications.receivers import AUDIENCES, Audience, urls_of, variable_of

# Apprise allows 4, after which a slow receiver that did get the message would get it again and again.
_ANSWER_SECONDS = 60


def _progress() -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), b".")


def _key(url: str) -> str:
    return hashlib.sha256(url.encode(errors="surrogateescape")).hexdigest()[:16]


class Receiver(threading.Thread):
    def __init__(self, home: Path, audience: Audience, urls: list[str], index: int) -> None:
        super().__init__()
        self._audience = audience
        self._orders: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._round_is_due = False
        self._home, self._key, self._everyone = home, _key(urls[index]), set(map(_key, urls))
        self._label = f"URL {index + 1} of {variable_of(audience)}, for {audience},"
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="NOVAPAY", async_mode=False))
        if self._service.add(urls[index]):
            plugin = self._service[0]
            if "rto=" not in urls[index]:
                plugin.socket_read_timeout = _ANSWER_SECONDS
            if "overflow=" not in urls[index]:
                # A service would refuse a message that is too long for it, for ever.
                plugin.overflow_mode = apprise.OverflowMode.SPLIT

    def order(self, message: Message | None) -> None:
        """Asks for the message to be sent as it is; without one, for a round."""
        if message and message.audience == self._audience:
            self._orders.put(partial(self._send, message))
        elif not message and not self._round_is_due:
            self._round_is_due = True
            self._orders.put(self._round_alone)

    def stop(self) -> None:
        self._orders.put(None)

    def run(self) -> None:
        while order := self._orders.get():
            order()

    def _round_alone(self) -> None:
        """Another process may have a sender too. An outbox that cannot record a send gets none."""
        self._round_is_due = False
        with (
            suppress(*FAULTS),
            FileLock(self._home / FOLDER / f"{self._audience}-{self._key}.lock", 3 * _ANSWER_SECONDS),
        ):
            self._round()

    def _send(self, message: Message) -> bool:
        _progress()
        sent = self._service.notify(
            message.body, message.title, message.kind, body_format=apprise.NotifyFormat.TEXT
        )
        _progress()
        return bool(sent)

    def _round(self) -> None:
        failed: set[int] = set()
        strikes = 0
        while strikes < 2:
            with open_outbox(self._home) as outbox:
                outbox.drop_delivered(self._audience, self._everyone)
                waiting = [
                    each for each in outbox.waiting(self._audience, self._key) if each.id not in failed
                ]
                fault = "did not take a message" if self._service else "is no URL that Apprise knows"
                outbox.remember(f"fault:{self._label}", fault if failed else None)
            if not waiting:
                return
            # After a failure, one other is tried: a message that is always refused must not hold up the rest.
            chosen = min(waiting, key=lambda each: each.failures) if strikes else waiting[0]
            sent = self._send(chosen.message)
            with open_outbox(self._home) as outbox:
                outbox.attempted(chosen, self._key, sent)
            strikes = 0 if sent else strikes + 1
            failed |= set() if sent else {chosen.id}


def main(home: Path) -> None:
    os.set_blocking(sys.stdout.fileno(), False)
    receivers = []
    for audience in AUDIENCES:
        urls = list(dict.fromkeys(parse_urls(urls_of(audience))))
        receivers += [Receiver(home, audience, urls, index) for index in range(len(urls))]
    for receiver in receivers:
        receiver.start()
    _progress()
    try:
        for line in sys.stdin:
            message = Message(**json.loads(line)) if line.strip() else None
            for receiver in receivers:
                receiver.order(message)
    finally:
        for receiver in receivers:
            receiver.stop()
        # Apprise's own threads cannot be started once the main one has ended.
        for receiver in receivers:
            receiver.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
