"""Turns what happens in a home into messages. It never fails a run, and never waits for a receiver."""

import logging
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from novapay_assets.checks.declaration import Check
from novapay_assets.checks.findings import Finding
from novapay_assets.errors import UsageError
from novapay_assets.formatting import counted
from novapay_assets.ingestion.checks.landing import refused_files
from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import now
from novapay_assets.lake.failures import explain
from novapay_assets.lake.snapshot import Snapshot
from novapay_assets.lake.store import Lake
from novapay_assets.marts.definitions.latency import NOTIFIED
from novapay_assets.marts.publication import require_own_lake
from novapay_assets.notifications import batches, dispatch, events, failures
from novapay_assets.notifications.markers import killed, marked
from novapay_assets.notifications.message import Message, escape
from novapay_assets.notifications.outbox import FOLDER, OUTBOX_ERRORS, Outbox, open_outbox
from novapay_assets.notifications.receivers import Activity, urls_of
from novapay_assets.pipeline.work import find_work
from novapay_assets.settings import Home, Settings

_KILLED = "Its process was killed, by a person, a restart or a lack of memory. Nothing committed was lost."
# A publication waits at most this long for a digest of alerts to be sent, so that it can record when.
_STAMP_SECONDS = 1.5

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, home: Path) -> None:
        self._path = home
        self._fallback: Outbox | None = None

    def _post(self, compose: Callable[[Outbox], Iterable[Message]]) -> None:
        """Queues the messages of `compose`, in one transaction with whatever it records in the outbox."""
        try:
            try:
                with open_outbox(self._path) as outbox:
                    messages = list(compose(outbox))
                    outbox.post(*map(self._signed, messages))
                if messages:
                    dispatch.wake(self._path)
            except OUTBOX_ERRORS as error:
                if not self._fallback:
                    log.warning("%s cannot be used, so messages get one try: %s", self._path / FOLDER, error)
                    self._fallback = Outbox.in_memory()
                for message in compose(self._fallback):
                    dispatch.wake(self._path, self._signed(message))
        except Exception as error:
            log.warning("Notifications were put off. %s", explain(error))

    def _web_url(self) -> str | None:
        # The message may be about settings that cannot be read.
        with suppress(UsageError):
            return Home.open(self._path).settings.web_url
        return None

    def _signed(self, message: Message) -> Message:
        """Adds the home and the time, since a message may be read late, or next to another home's."""
        if message.audience == "programs":
            return message
        simulated = " (simulated data)" if Home(self._path, Settings()).simulation_file.exists() else ""
        signature = f"{escape(self._path)} on {socket.gethostname()}, {now():%Y-%m-%d %H:%M:%S} UTC"
        link = f"{url}{message.page}\n" if message.page and (url := self._web_url()) else ""
        body = f"{message.body}\n{link}{signature}"
        return replace(message, title=f"NOVAPAY{simulated}: {message.title}", body=body)

    def _commit_log(self) -> CommitLog:
        lake = Lake.of(home := Home.open(self._path))
        # A mistyped lake is at batch 0. Every alert would be sent again once the path was corrected.
        require_own_lake(home, lake)
        return CommitLog(lake)

    def notify_new_batches(self) -> None:
        """Notifies the alerts, verdicts and refused files since the last call.

        The first call only notes the batch.
        """

        def compose(outbox: Outbox) -> Iterator[Message]:
            try:
                commit_log = self._commit_log()
                reached = {step: commit_log.cursor(step) for step in ("bronze", "risk_scores")}
            except Exception:
                # The pass meets the same error, and reports it.
                return
            notified = outbox.recall("told") or reached
            if notified["bronze"] > reached["bronze"]:  # It is another lake, or a restored one.
                notified = reached
            after, upto = notified["risk_scores"], reached["risk_scores"]
            if (
                after < upto
                and urls_of("fraud")
                and (digest := batches.alert_digest(commit_log, after, upto, self._web_url()))
            ):
                yield digest
            if after < upto and urls_of("programs"):
                yield from events.of_batches(Snapshot(commit_log, upto), after)
            if notified["bronze"] < reached["bronze"] and (
                refused := batches.refusals(commit_log.lake, notified["bronze"], reached["bronze"])
            ):
                failures.mark_as_notified(outbox, refused_files)
                yield refused
            # Scores that a rebuild computes again must not be notified again.
            outbox.remember("told", {step: max(notified[step], reached[step]) for step in reached})

        self._post(compose)

    def notify_finding(self, check: Check, finding: Finding) -> None:
        self._post(lambda outbox: failures.on_finding(outbox, check, finding))

    def notify_failure(self, activity: Activity, cause: str, check: str = "") -> None:
        backlog = ""
        with suppress(Exception):
            found = find_work(Home.open(self._path))
            behind = f"they are at batch {found.published}, and the lake at {found.head}"
            backlog = {"pass": found.reason, "publication": behind}.get(activity, "")
        self._post(lambda outbox: failures.on_failure(outbox, activity, cause, backlog, check))

    def notify_success(self, activity: Activity, check: str = "") -> None:
        self._post(lambda outbox: failures.on_success(outbox, activity, check))

    @contextmanager
    def working(self, activity: Activity) -> Iterator[None]:
        """Keeps a marker file during the work. If the process is killed, the next one notifies that."""
        if activity == "pass":
            # The sender starts now, so that it is ready when the scores are.
            with suppress(OSError):
                dispatch.wake(self._path)
        self.notify_killed_runs()
        with marked(self._path / FOLDER, activity):
            yield

    def notify_killed_runs(self) -> None:
        for activity in killed(self._path / FOLDER):
            self.notify_failure(cast(Activity, activity), _KILLED)

    def is_busy(self) -> bool:
        """Returns whether a pass is running. A pass notifies its own failures."""
        return any((self._path / FOLDER).glob("pass.*.running"))

    def record_digests(self) -> None:
        """Copies the times at which digests were sent into `commits`, for `mart_latency`."""
        with suppress(Exception):
            while True:
                with open_outbox(self._path) as outbox:
                    sent, waiting = outbox.sent_digests(), outbox.waiting("fraud")
                # With more than one waiting, a receiver is in trouble.
                on_its_way = len(waiting) == 1 and not sent.keys() >= set(waiting[0].message.batches)
                if not on_its_way or abs(time.time() - waiting[0].posted_at) > _STAMP_SECONDS:
                    break
                time.sleep(0.05)
            if sent:
                rows = [
                    {"step": NOTIFIED, "batch": batch, "finished_at": datetime.fromtimestamp(at, UTC)}
                    for batch, at in sent.items()
                ]
                Lake.of(Home.open(self._path)).add_commits(rows)
                with open_outbox(self._path) as outbox:
                    outbox.forget_digests(sent)

    def retry(self) -> None:
        if self.undelivered():
            dispatch.wake(self._path)

    def finish(self) -> str:
        dispatch.finish()
        return self.undelivered()

    def undelivered(self) -> str:
        """Returns how many messages are undelivered and why, or an empty text if none is."""
        with suppress(*OUTBOX_ERRORS), open_outbox(self._path) as outbox:
            if count := outbox.count():
                causes = [f"{receiver} {fault}" for receiver, fault in outbox.recall_all("fault:").items()]
                cause = "; ".join(causes) or "a receiver has not answered yet"
                return f"{counted(count, 'notification')} kept for later: {cause}."
        return ""
