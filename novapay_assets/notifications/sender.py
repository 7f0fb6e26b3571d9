"""The process that sends messages. It has a thread for each receiver, so that none waits for another.

Each line of its input either starts a round, which tries every waiting message, or is itself a message that
could not be queued. When its input closes, it finishes the round and exits. It prints a dot for each step.
"""

import json
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from queue import SimpleQueue

from apprise.utils.parse import parse_urls
from filelock import FileLock

from novapay_assets.notifications.message import Attempt, Message
from novapay_assets.notifications.outbox import FOLDER, OUTBOX_ERRORS, Waiting, open_outbox
from novapay_assets.notifications.receivers import AUDIENCES, Audience, urls_of, variable_of
from novapay_assets.notifications.service import ANSWER_SECONDS, Service, key_of
from novapay_assets.notifications.webhook import Webhook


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
        self._service: Service | Webhook
        if audience == "programs":
            self._label, self._service = variable_of(audience), Webhook(urls[index])
        else:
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

    def _send(self, message: Message, receipts: Collection[str] = ()) -> Attempt:
        _progress()
        outcome = self._service.send(message, receipts)
        _progress()
        return outcome

    def _try(self, waiting: Waiting) -> Attempt:
        with open_outbox(self._home) as outbox:
            known = outbox.receipts(waiting.id)
        attempt = self._send(waiting.message, known)
        with open_outbox(self._home) as outbox:
            outbox.attempted(waiting, self._key, attempt, self._everyone)
            if not attempt.sent:
                outbox.remember(f"fault:{self._label}", attempt.error)
        return attempt

    def _round(self) -> None:
        """Tries each waiting message once, oldest first, until two in a row fail."""
        with open_outbox(self._home) as outbox:
            outbox.drop_delivered(self._audience, self._everyone)
            if outbox.is_backing_off(self._audience, self._key):
                return
        tried: set[int] = set()
        untried: deque[Waiting] = deque()
        failures_in_a_row = 0
        while failures_in_a_row < 2:
            if not untried:
                with open_outbox(self._home) as outbox:
                    if not (waiting := outbox.waiting(self._audience, self._key)):
                        outbox.remember(f"fault:{self._label}", None)
                untried.extend(each for each in waiting if each.id not in tried)
                if not untried:
                    return
            # After a failure, one other is tried: the one that has reached the fewest. So a message or a
            # recipient that is always refused does not hold up the rest.
            chosen = (
                min(untried, key=attrgetter("delivered", "failures")) if failures_in_a_row else untried[0]
            )
            untried.remove(chosen)
            tried.add(chosen.id)
            attempt = self._try(chosen)
            if attempt.retry_after and not attempt.sent:
                return
            failures_in_a_row = 0 if attempt.sent or attempt.receipts else failures_in_a_row + 1


def main(home: Path) -> None:
    os.set_blocking(sys.stdout.fileno(), False)
    receivers = []
    for audience in AUDIENCES:
        given = urls_of(audience)
        urls = [given] * bool(given) if audience == "programs" else list(dict.fromkeys(parse_urls(given)))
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
