"""What the banks' formats share: a statement's entries must lead from its opening to its closing balance."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from decimal import Decimal
from typing import NamedTuple, Self

from pydantic import BaseModel

from novapay_assets.ingestion.reader.content import Content
from novapay_assets.ingestion.reader.formats.file_format import FileFormat
from novapay_assets.ingestion.reader.rows import Gatherer, Rows
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.words import counted

# The ledger keeps each statement's balances.
MAX_STATEMENTS = 20_000
# A batch's entry may explain itself with thousands of details.
MAX_TEXT_CHARS = 2000
FIELDS = ("account", "booking_date", "amount", "currency", "text", "statement")


class Entry(NamedTuple):
    line: int
    day: date | None
    amount: Decimal
    currency: str
    text: str


class Balance(NamedTuple):
    day: date | None
    amount: Decimal
    currency: str


class End(NamedTuple):
    """What a statement says of itself. It follows its entries."""

    line: int
    account: str | None
    opening: Balance | None
    closing: Balance | None


class Statement(BaseModel, frozen=True):
    account: str
    currency: str
    first_day: date
    last_day: date
    opening: Decimal
    closing: Decimal


def _statement(end: End, moved: Decimal, currencies: set[str]) -> Statement:
    where, opening, closing = f"line {end.line}: the statement", end.opening, end.closing
    if not (end.account and opening and closing and closing.day):
        lacks = "account" if not end.account else "opening balance" if not opening else "closing balance"
        raise Refusal(f"{where} has no {lacks} that can be read. Download it again.")
    if len(currencies := currencies | {opening.currency, closing.currency}) > 1:
        raise Refusal(
            f"{where} does not balance, since it mixes {' and '.join(sorted(currencies))}. Ask the bank."
        )
    if opening.amount + moved != closing.amount:
        raise Refusal(
            f"{where} does not balance: its entries lead from {opening.amount:,} to "
            f"{opening.amount + moved:,}, and it closes at {closing.amount:,}. Download it again."
        )
    return Statement(
        account=end.account,
        currency=closing.currency,
        first_day=opening.day or closing.day,
        last_day=closing.day,
        opening=opening.amount,
        closing=closing.amount,
    )


def balanced(parts: Iterable[Entry | End], source: Source) -> tuple[Statement, ...]:
    """A file's statements. One that does not balance refuses the file."""
    if source.kind != "bank":
        raise Refusal("it is a bank's statement. Move it to landing/bank.")
    found: list[Statement] = []
    moved, currencies = Decimal(0), set()
    for part in parts:
        if isinstance(part, Entry):
            moved += part.amount
            currencies.add(part.currency)
            continue
        if len(found) == MAX_STATEMENTS:
            raise Refusal(f"it has more than the limit of {MAX_STATEMENTS:,} statements. Split it.")
        found.append(_statement(part, moved, currencies))
        moved, currencies = Decimal(0), set()
    if not found:
        raise Refusal("it holds no statement. Ask the bank for camt.053 or MT940.")
    return tuple(found)


class Statements(FileFormat, frozen=True):
    columns: tuple[str, ...] = FIELDS
    encoding: str
    statements: tuple[Statement, ...]

    @property
    def point_is_decimal(self) -> bool:
        return True

    @abstractmethod
    def parts(self, content: Content) -> Iterator[Entry | End]: ...

    def with_accounts(self, rename: Callable[[str], str]) -> Self:
        renamed = (each.model_copy(update={"account": rename(each.account)}) for each in self.statements)
        return self.model_copy(update={"statements": tuple(renamed)})

    def scan(self, content: Content, source: Source) -> Iterator[Rows]:
        rows, ended = Gatherer(), 0
        for part in self.parts(content):
            if isinstance(part, End):
                ended += 1
                continue
            its = self.statements[ended]
            text = " ".join(part.text.split())[:MAX_TEXT_CHARS]
            cells = (
                its.account,
                part.day or its.last_day,
                f"{part.amount:f}",
                its.currency,
                text,
                ended,
            )
            rows.add(part.line, "", dict(zip(FIELDS, map(str, cells), strict=True)))
            if rows.full:
                yield rows.take()
        yield rows.take()

    def describe(self) -> list[str]:
        return [counted(len(self.statements), "balanced statement")]
