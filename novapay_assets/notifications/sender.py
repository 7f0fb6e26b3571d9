"""The process that sends messages. It has a thread for each receiver, so that none waits for another.

Each line of its input either starts a round, which tries every waiting message, or is itself a message that
could not be queued. When its input closes, it finishes the round and exits. It prints a dot for each step.
"""

import json
import os
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from apprise.utils.parse import parse_urls
from filelock import FileLock

from novapay_assets.notifications.message import Message
from novapay_assets.notifications.outbox import FOLDER, OUTBOX_ERRORS, Waiting, open_outbox
from novapay_assets.notifications.receivers import AUDIENCES, Audience, urls_of, variable_of
from novapay_assets.notifications.service import ANSWER_SECONDS, Service, key_of


def _progress() -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), b".")


class Receiver(threading.Thread):
    def __init__(self, home: Path, audience: Audience, urls: list[str], index: int) -> None:
        super().__init__()
        self._audience = audience
        self._requests: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._round_is_due = False
        self._home, self._key, self._everyone = home, key_of(urls[index]), set(map(key_of, urls))
        self._label = f"URL {index + 1} of {variable_of(audience)}, for {audience},"
        self._service = Service(urls[index])

    def request(self, message: Message | None) -> None:
        """Asks for this message to be sent. Without a message, asks for a round."""
        if message and message.audience == self._audience:
            self._requests.put(partial(self._send, message))
        elif not message and not self._round_is_due:
            self._round_is_due = True
            self._requests.put(self._round_under_lock)

    def stop(self) -> None:
        self._requests.put(None)

    def run(self) -> None:
        while request := self._requests.get():
            request()

    def _round_under_lock(self) -> None:
        """Another process may have a sender too. If the outbox cannot record a send, nothing is sent."""
        self._round_is_due = False
        with (
            suppress(*OUTBOX_ERRORS),
            FileLock(self._home / FOLDER / f"{self._audience}-{self._key}.lock", 3 * ANSWER_SECONDS),
        ):
            self._round()

    def _send(self, message: Message, receipts: Collection[str] = ()) -> tuple[bool, set[str]]:
        _progress()
        outcome = self._service.send(message, receipts)
        _progress()
        return outcome

    def _error(self, failed: list[Waiting]) -> str | None:
        if not failed:
            return None
        if not self._service.is_known:
            return "is no URL that Apprise knows"
        if all(each.delivered for each in failed):
            return "reached only some of its recipients"
        return "did not take a message"

    def _round(self) -> None:
        with open_outbox(self._home) as outbox:
            if outbox.is_backing_off(self._audience, self._key):
                return
        tried: set[int] = set()
        failures_in_a_row = 0
        while True:
            with open_outbox(self._home) as outbox:
                outbox.drop_delivered(self._audience, self._everyone)
                waiting = outbox.waiting(self._audience, self._key)
                failed = [each for each in waiting if each.id in tried]
                untried = [each for each in waiting if each.id not in tried]
                outbox.remember(f"fault:{self._label}", self._error(failed))
                if not untried or failures_in_a_row == 2:
                    return
                # After a failure, one other is tried: the one that has reached the fewest. So a message or
                # a recipient that is always refused does not hold up the rest.
                least_delivered = min(untried, key=lambda each: (each.delivered, each.failures))
                chosen = least_delivered if failures_in_a_row else untried[0]
                known = outbox.receipts(chosen.id)
            sent, receipts = self._send(chosen.message, known)
            with open_outbox(self._home) as outbox:
                outbox.attempted(chosen, self._key, sent, receipts)
            failures_in_a_row = 0 if sent or receipts else failures_in_a_row + 1
            tried.add(chosen.id)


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
                receiver.request(message)
    finally:
        for receiver in receivers:
            receiver.stop()
        # Apprise's own threads cannot be started once the main one has ended.
        for receiver in receivers:
            receiver.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
