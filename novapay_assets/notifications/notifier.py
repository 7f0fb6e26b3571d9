"""Turns what happens in a home into messages. It never fails a run, and waits for no receiver."""

import logging
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from novapay_assets.lake.batches import CommitLog
from novapay_assets.lake.clock import now
from novapay_assets.lake.failures import explain
from novapay_assets.lake.findings import Finding
from novapay_assets.lake.store import Lake
from novapay_assets.marts.definitions.latency import NOTIFIED
from novapay_assets.marts.publication import require_own_lake
from novapay_assets.notifications import dispatch, faults, news
from novapay_assets.notifications.marks import killed, marked
from novapay_assets.notifications.message import Message, escape
from novapay_assets.notifications.outbox import FAULTS, FOLDER, Outbox, open_outbox
from novapay_assets.notifications.receivers import Activity
from novapay_assets.pipeline.work import find_work
from novapay_assets.settings import Home, Settings
from novapay_assets.words import counted

_KILLED = "Its process was killed, by a person, a restart or a lack of memory. Nothing committed was lost."
# How long after a digest was posted a publication will wait to learn when it left.
_STAMP_SECONDS = 1.5

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, home: Path) -> None:
        self._path = home
        self._unkept: Outbox | None = None

    def _tell(self, compose: Callable[[Outbox], Iterable[Message]]) -> None:
        """Posts messages, in one transaction with what `compose` remembers."""
        try:
            try:
                with open_outbox(self._path) as outbox:
                    messages = list(compose(outbox))
                    for message in messages:
                        outbox.post(self._signed(message))
                if messages:
                    dispatch.wake(self._path)
            except FAULTS as fault:
                if not self._unkept:
                    log.warning("%s cannot be used, so messages get one try: %s", self._path / FOLDER, fault)
                    self._unkept = Outbox.unkept()
                for message in compose(self._unkept):
                    dispatch.wake(self._path, self._signed(message))
        except Exception as error:
            log.warning("Notifications were put off. %s", explain(error))

    def _signed(self, message: Message) -> Message:
        """With its place and time, since it may be read late, and beside another home's."""
        simulated = " (simulated data)" if Home(self._path, Settings()).simulation_file.exists() else ""
        signature = f"{escape(self._path)} on {socket.gethostname()}, {now():%Y-%m-%d %H:%M:%S} UTC"
        return replace(
            message, title=f"NOVAPAY{simulated}: {message.title}", body=f"{message.body}\n{signature}"
        )

    def _commit_log(self) -> CommitLog:
        lake = Lake.of(home := Home.open(self._path))
        # A mistyped lake is at batch 0. Every alert would be sent again once the path was corrected.
        require_own_lake(home, lake)
        return CommitLog(lake)

    def tell_news(self) -> None:
        """Tells the alerts and refusals of the batches since the last call. The first call tells none."""

        def compose(outbox: Outbox) -> Iterator[Message]:
            try:
                commit_log = self._commit_log()
                reached = {step: commit_log.cursor(step) for step in ("bronze", "risk_scores")}
            except Exception:
                # The pass meets the same fault, and reports it.
                return
            told = outbox.recall("told") or reached
            if told["bronze"] > reached["bronze"]:  # another lake, or one restored from a backup
                told = reached
            if told["risk_scores"] < reached["risk_scores"] and (
                digest := news.alert_digest(commit_log, told["risk_scores"], reached["risk_scores"])
            ):
                yield digest
            if told["bronze"] < reached["bronze"] and (
                refused := news.refusals(commit_log.lake, told["bronze"], reached["bronze"])
            ):
                faults.note_standing(outbox, "refused_files")
                yield refused
            # Scores that are made again, by a rebuild, are no news.
            outbox.remember("told", {step: max(told[step], reached[step]) for step in reached})

        self._tell(compose)

    def tell_finding(self, name: str, finding: Finding) -> None:
        self._tell(lambda outbox: faults.on_finding(outbox, name, finding))

    def tell_failure(self, activity: Activity, cause: str, check: str = "") -> None:
        backlog = ""
        with suppress(Exception):
            found = find_work(Home.open(self._path))
            behind = f"they are at batch {found.published}, and the lake at {found.head}"
            backlog = {"pass": found.reason, "publication": behind}.get(activity, "")
        self._tell(lambda outbox: faults.on_failure(outbox, activity, cause, backlog, check))

    def tell_success(self, activity: Activity, check: str = "") -> None:
        self._tell(lambda outbox: faults.on_success(outbox, activity, check))

    @contextmanager
    def working(self, activity: Activity) -> Iterator[None]:
        """Keeps a mark file meanwhile. If the process is killed, the next one finds it and tells."""
        if activity == "pass":
            # Now, so that it is ready when the scores are.
            with suppress(OSError):
                dispatch.wake(self._path)
        self.tell_kills()
        with marked(self._path / FOLDER, activity):
            yield

    def tell_kills(self) -> None:
        for activity in killed(self._path / FOLDER):
            self.tell_failure(cast(Activity, activity), _KILLED)

    def is_busy(self) -> bool:
        """Whether a pass is under way, which will tell its own news."""
        return any((self._path / FOLDER).glob("pass.*.running"))

    def record_digests(self) -> None:
        """Copies to `commits` when digests left, for `mart_latency`."""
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
        if self.trouble():
            dispatch.wake(self._path)

    def finish(self) -> str:
        dispatch.finish()
        return self.trouble()

    def trouble(self) -> str:
        """What has not been delivered, and why; empty if all has."""
        with suppress(*FAULTS), open_outbox(self._path) as outbox:
            if count := outbox.count():
                causes = [f"{receiver} {fault}" for receiver, fault in outbox.recall_all("fault:").items()]
                cause = "; ".join(causes) or "a receiver has not answered yet"
                return f"{counted(count, 'notification')} kept for later: {cause}."
        return ""
