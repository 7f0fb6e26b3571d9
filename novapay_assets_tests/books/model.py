"""The books, one record and one decision at a time. It shares no code with the package."""

from dataclasses import dataclass, replace
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

from novapay_assets_tests.books import bank_model
from novapay_assets_tests.books.bank_model import Transfer

FUTURE = "2099-01-05"


@dataclass(frozen=True)
class Values:
    amount: Decimal
    currency: str
    day: str


@dataclass
class Record:
    name: tuple[str, int]  # its file and line
    feed: str
    id: str
    received: Values
    values: Values
    fate: str = "open"
    conflicts: bool = False
    accepted: bool = False
    # What its booking would be put down to: its file, a decision of this batch, or a release.
    cause: str = "file"
    rate: Decimal | None = None
    is_payout: bool = False

    @property
    def euros(self):
        return (self.values.amount * self.rate).quantize(Decimal("0.01"), ROUND_HALF_UP)

    @property
    def net(self):
        return 0 if self.is_payout else self.euros


class Books:
    def __init__(self):
        self.records, self.rates, self.closes = [], {}, {}
        self.batch = 0
        # (batch, day, cause, euros)
        self.entries = []
        # The bank's lines, and each `match` decision that applied.
        self.lines, self.matches = [], []

    def having(self, fate, like=None):
        return [
            r for r in self.records if r.fate == fate and (not like or (r.feed, r.id) == (like.feed, like.id))
        ]

    def _rate(self, record):
        values = record.values
        return Decimal(1) if values.currency == "EUR" else self.rates.get((values.currency, values.day))

    def _is_early(self, record):
        return record.values.day == FUTURE and not record.accepted

    def _is_priced(self, record):
        return record.values.amount >= 0 and self._rate(record) is not None

    def _book(self, record, cause):
        record.fate, record.rate = "booked", self._rate(record)
        self.entries.append((self.batch, record.values.day, cause, record.net))

    def _reverse(self, record, cause, fate):
        record.fate = fate
        self.entries.append((self.batch, record.values.day, cause, -record.net))

    def judge(self, like):
        waiting = []
        for record in self.having("open", like):
            (booked,) = self.having("booked", like) or [None]
            restates, sound = record.feed == "live", self._is_priced(record) and not self._is_early(record)
            if booked and booked.values == record.values:
                record.fate = "duplicate"
            elif booked and not restates:
                record.conflicts = True
            elif sound and booked:
                self._reverse(booked, "replacement", "replaced")
                self._book(record, "replacement")
            elif sound:
                self._book(record, record.cause)
            elif any(other.values == record.values for other in waiting):
                record.fate = "duplicate"
            else:
                waiting.append(record)
            if sound and record.fate != "open":
                while waiting:
                    waiting.pop().fate = "superseded"

    def judge_all(self):
        for record in self.having("open"):
            record.conflicts = False
        for record in {(r.feed, r.id): r for r in self.having("open")}.values():
            self.judge(record)
        for record in self.records:
            record.cause = "release"

    # Each decision says whether it applied.

    def write_off(self, record):
        if record.fate == "open":
            record.fate = "written_off"
            return True
        return False

    def fix(self, record, **values):
        if record.fate == "open" and replace(record.values, **values) != record.values:
            record.values, record.cause = replace(record.values, **values), "decision"
            self.judge(record)
            return True
        return False

    def accept(self, record):
        # It silences the checks on a payout that was booked, and moves nothing.
        if record.is_payout and record.rate is not None:
            return True
        if record.fate != "open" or not (record.conflicts or self._is_early(record)):
            return False
        (booked,) = self.having("booked", record) or [None]
        if booked and (booked.values == record.values or not self._is_priced(record)):
            return False
        record.accepted, record.cause = True, "decision"
        if booked:
            self._reverse(booked, "replacement", "replaced")
            self._book(record, "replacement")
        else:
            self.judge(record)
        return True

    def restate(self, record):
        if record.fate == "booked" and record.rate != self._rate(record):
            self._reverse(record, "restatement", "booked")
            self._book(record, "restatement")
            return True
        return False

    def void(self, record):
        if record.fate == "booked":
            self._reverse(record, "void", "voided")
            return True
        return False

    def void_file(self, path):
        for record in self.records:
            if record.name[0] == path and not self.void(record) and record.fate == "open":
                self.write_off(record)
        return True

    def payouts(self):
        paid = (record for record in self.having("booked") if record.is_payout)
        stated = [
            Transfer(r.id, date.fromisoformat(r.values.day), r.values.amount, r.values.currency) for r in paid
        ]
        return bank_model.match(stated, self.lines, self.matches)

    def match(self, id, line):
        found = self.payouts()
        if id not in found or found[id] == line or line.amount <= 0:
            return False

        def gives_way(other):
            by_amount = (
                other not in found[other].text.split() and (other, found[other].id) not in self.matches
            )
            return by_amount and id in line.text.split()

        rivals = [
            other for other, to in found.items() if to == line or (other == id and not isinstance(to, str))
        ]
        if all(map(gives_way, rivals)):
            self.matches.append((id, line.id))
            return True
        return False

    def posted_in(self, day, batch):
        year, month = map(int, day.split("-")[:2])
        while self.closes.get(period := f"{year}-{month:02}", batch) < batch:
            year, month = year + month // 12, month % 12 + 1
        return period

    def close(self, period):
        if period not in self.closes:
            self.closes[period] = self.batch
            return True
        return False
