"""What a file's values say of themselves: decimal marks, the order of day and month, and cards."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from novapay_assets.ingestion.cards import card_like_ids, detection
from novapay_assets.ingestion.mapping.columns import NUMBERS, QUOTES, TIMES, TOKENISED, ColumnMapping, place
from novapay_assets.ingestion.mapping.debit_credit import UnsignedDebits
from novapay_assets.ingestion.reader.rows import FEW_ROWS, SPACES, Rows, matches, matching, tidy
from novapay_assets.ingestion.reader.source import Refusal, Source
from novapay_assets.ingestion.values import amounts, times, zones
from novapay_assets.ingestion.values.currencies import exponents

_IDS_TRIED = 200


class Conventions(BaseModel, frozen=True):
    """How one file writes its values. Fields are named as the file names them."""

    # Per field, where its values show it.
    decimal: dict[str, str]
    date_order: dict[str, str]
    # The settings of the time, which a record that is read again still needs once they are removed.
    decimal_setting: str | None = None
    date_format_setting: str | None = None
    # Fields in which a lone point is decimal, whatever the settings say.
    typed_numbers: list[str]
    has_cards: bool
    # Fields of customer ids in which every long number becomes a token. In the others, only a card does.
    card_ids: list[str]
    # Fields that hold a security code, though their name alone does not say so.
    card_codes: list[str]
    # The time zone that ends the file's name, if one does.
    zone_in_file_name: str | None = None
    # The shapes of the ids, references and accounts that are masked where they pass for a card.
    masked_ids: list[str] = []
    # The pending transactions that its running balance shows to have moved money.
    paid_while_pending: list[str] = []

    def describe(self) -> list[str]:
        marks = [f'decimal mark "{mark}"' for mark in sorted(set(self.decimal.values()))]
        zone = [f"times in {self.zone_in_file_name}, as its name says"] * bool(self.zone_in_file_name)
        return [
            *marks,
            *sorted(set(self.date_order.values())),
            *zone,
            *["card data masked"] * (self.has_cards or bool(self.masked_ids)),
        ]


@dataclass
class _Column:
    shown: set[str] = field(default_factory=set)
    # For each doubtful form, the first line and value that have it.
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)

    def doubt(self, form: str, text: str, cells: pa.Array, rows: Rows) -> None:
        if form not in self.doubts:
            texts = cells.to_pylist()
            starting = (at for at, cell in enumerate(texts) if cell and cell.startswith(text))
            # A date may have been looked at without its time of day.
            at = texts.index(text) if text in texts else next(starting)
            self.doubts[form] = int(rows.lines[at]), detection.mask_text(text.strip(SPACES))[:40]


def _marks_shown(cells: pa.Array, column: _Column) -> None:
    """Stops at the first value that shows each mark, so a clean column costs a few looks."""
    for mark, other in (".,", ",."):
        # The mark comes last and is not doubtful, or the other one comes twice.
        shows = rf"[{mark}]([0-9]{{0,2}}|[0-9]{{4,}})([^0-9.,]|$)|(^|[^0-9])0?[{mark}]|[0-9]{{4}}[{mark}]"
        shows += rf"|[^0-9][0-9]{{3}}[{mark}]|[{other}][0-9]+[{other}]"
        if mark not in column.shown and any(
            (written := amounts.parse(text)) and written.mark == mark and not written.doubtful
            for part in (cells[:8], cells[8:])
            for text in matching(part, shows)
        ):
            column.shown.add(mark)


def _days(cells: pa.Array) -> Iterable[str]:
    """Numeric dates without their times of day, of which there are far fewer."""
    if len(cells) >= FEW_ROWS:
        numeric = cells.filter(matches(cells, times.NUMERIC))
        cells = pc.replace_substring_regex(numeric, r"(?s)[ T]+[0-9]+:.*", "").unique()
    return matching(cells, times.NUMERIC)


def _needs_key(name: str, kind: str) -> Refusal:
    ours, what = ("value", "values") if kind == "lists" else ("customer_id", "customer ids")
    other_way = (
        f"Or take {ours} from another field, in columns."
        if detection.secret_in(name)
        else "If they only look like cards, set ids_look_like_cards = true for this feed or folder."
    )
    return Refusal(
        f'there are card numbers among the {what} in "{name}", and those are stored only as tokens. '
        f"Set NOVAPAY_CARD_KEY to a long secret, and keep it. {other_way}"
    )


class Evidence:
    """Gathered over a whole file, and then settled."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._numbers: dict[str, _Column] = {}
        self._dates: dict[str, _Column] = {}
        self._typed: set[str] = set()
        # A provider's report writes all its money in one way. These fields hold it, and show these marks.
        self._money: set[str] = set()
        self._money_marks: set[str] = set()
        self._debits = UnsignedDebits()
        # Per field that gives customer_id: how many of its first ids are card numbers, and how many not.
        self._customer_ids: defaultdict[str, Counter[bool]] = defaultdict(Counter)
        self._card_ids: set[str] = set()
        # The fields in which at least one customer id is a card number.
        self._with_a_card: set[str] = set()
        self.card_like: card_like_ids.Tally = Counter()

    def add(self, rows: Rows) -> None:
        settings, mapping = self.source.settings, place(rows.columns, self.source)
        self._typed |= {QUOTES if name in mapping.quoted else name for name in rows.numbers}
        for ours in mapping.joined.intersection(NUMBERS):
            if rows.numbers.intersection(mapping.of([ours])):
                self._typed.update(mapping.origins(ours))
        if settings.decimal is None:
            for ours in NUMBERS:
                for name in mapping.of([ours]):
                    # Joined fields share one mark.
                    origin = mapping.origins(ours)[0] if ours in mapping.joined else name
                    self._add_numbers(origin, rows.columns[name], rows)
                    if self.source.provider_layout and ours != "stated_rate":
                        self._money.add(origin)
            if self.source.provider_layout:
                self._add_whole_amounts(mapping, rows)
            for name in mapping.quoted:
                self._add_numbers(QUOTES, rows.columns[name], rows)
        if settings.date_format is None:
            for ours in TIMES:
                for name, cells in mapping.cells(ours, rows.columns).items():
                    self._add_dates(name, cells, rows)
        for name in mapping.of(TOKENISED):
            self._add_customers(name, rows.columns[name])
        for name, column in card_like_ids.guarded(mapping, self.source).items():
            card_like_ids.count(self.card_like, column, rows.columns[name])
        is_sum = "amount" in mapping.joined and "amount" not in mapping.subtracted
        if is_sum and self.source.kind in ("transactions", "bank") and "type" not in settings.defaults:
            untyped = pa.repeat(True, len(rows))
            for name in mapping.of(["type"]):
                untyped = pc.and_(untyped, tidy(rows.columns[name]).is_null())
            self._debits.add({name: tidy(rows.columns[name]) for name in mapping.of(["amount"])}, untyped)

    def _add_numbers(self, name: str, cells: pa.Array, rows: Rows) -> None:
        column = self._numbers.setdefault(name, _Column())
        _marks_shown(cells, column)
        for text in matching(cells, amounts.MAYBE_DOUBTFUL):
            if ("." if "." in text else ",") not in column.doubts:
                written = amounts.parse(text.strip(SPACES))
                if written and written.doubtful and written.mark:
                    column.doubt(written.mark, text, cells, rows)

    def _add_whole_amounts(self, mapping: ColumnMapping, rows: Rows) -> None:
        """Yen have no decimals, so the mark in 12,000 of them is a thousands mark."""
        whole = pa.array([code for code, exponent in exponents().items() if exponent == 0])
        for currency, amount in product(mapping.of(["currency"]), mapping.of(["amount"])):
            cells = rows.columns[amount].filter(pc.is_in(rows.columns[currency], whole))
            for text in () if amount in rows.numbers else matching(cells, amounts.MAYBE_DOUBTFUL):
                if (written := amounts.parse(text.strip(SPACES))) and written.doubtful:
                    self._money_marks.add("," if written.mark == "." else ".")

    def _add_dates(self, name: str, cells: pa.Array, rows: Rows) -> None:
        column = self._dates.setdefault(name, _Column())
        for text in _days(cells):
            orders = times.orders_of(text) or set()
            if times.year_may_lead(text):
                column.doubt("year", text, cells, rows)
            elif len(orders) == 2:
                column.doubt("order", text, cells, rows)
            else:
                column.shown |= orders

    def _add_customers(self, name: str, cells: pa.Array) -> None:
        if detection.secret_in(name) == "number":
            self._card_ids.add(name)
            return
        if self.source.settings.ids_look_like_cards:
            return
        if name not in self._with_a_card and any(
            map(detection.card_in_id, matching(cells, detection.MAYBE_CARD))
        ):
            self._with_a_card.add(name)
        counts = self._customer_ids[name]
        for part in (cells[:_IDS_TRIED], cells[_IDS_TRIED:]):
            if counts[False] and counts.total() >= _IDS_TRIED:
                return
            counts.update(
                map(
                    detection.is_card,
                    filter(None, (cell and cell.strip(SPACES) for cell in part.to_pylist())),
                )
            )

    def _fields_of_card_ids(self) -> list[str]:
        # Among so many cards, a number that fails the Luhn test is a mistyped card.
        mostly = {name for name, ids in self._customer_ids.items() if ids[True] > 4 * ids[False]}
        # A file of lists may hold devices and customers beside its cards.
        return sorted(self._card_ids | (set() if self.source.kind == "lists" else mostly))

    def _mark(self, name: str, column: _Column, point_is_decimal: bool) -> str | None:
        shown, doubts = set(column.shown), dict(column.doubts)
        if not shown and name in self._money:
            shown = self._money_marks.union(*(self._numbers[other].shown for other in self._money))
        if "." in doubts and (name in self._typed or (point_is_decimal and shown != {","})):
            self._typed.add(name)
            shown.add(".")
            del doubts["."]
        elif "." in doubts and point_is_decimal and name not in self._money:
            # The format says that a lone point is decimal, and the column that a comma is.
            shown.add(".")
        if doubts and len(shown) != 1:
            line, text = min(doubts.values())
            raise Refusal(
                f'line {line}: the mark in "{text}" may be a decimal or a thousands mark, and the rest of '
                'the column does not settle it. Set decimal = "," or decimal = ".".'
            )
        return shown.pop() if len(shown) == 1 else None

    def _order(self, column: _Column) -> str | None:
        if "year" in column.doubts or (column.doubts and len(column.shown) != 1):
            line, text = column.doubts.get("year") or column.doubts["order"]
            raise Refusal(
                f'line {line}: "{text.split()[0]}" can be read as more than one date, and the rest of the '
                'column does not settle it. Set date_format, such as date_format = "%d/%m/%Y".'
            )
        return min(column.shown) if len(column.shown) == 1 else None

    def settle(self, names: Collection[str], point_is_decimal: bool, file_name: str) -> Conventions:
        """Or refuses the file, with all that is to be set."""
        refusals = []
        marks: dict[str, str | None] = {}
        orders: dict[str, str | None] = {}
        try:
            marks = {
                name: self._mark(name, column, point_is_decimal) for name, column in self._numbers.items()
            }
        except Refusal as refusal:
            refusals.append(refusal)
        try:
            orders = {name: self._order(column) for name, column in self._dates.items()}
        except Refusal as refusal:
            refusals.append(refusal)
        try:
            self._debits.refuse()
        except Refusal as refusal:
            refusals.append(refusal)
        card_ids = self._fields_of_card_ids()
        if (with_cards := {*card_ids, *self._with_a_card}) and not self.source.card_key:
            refusals.append(_needs_key(min(with_cards), self.source.kind))
        if refusals:
            raise Refusal(" Also, ".join(map(str, refusals)))
        return Conventions(
            decimal={name: mark for name, mark in marks.items() if mark},
            date_order={name: order for name, order in orders.items() if order},
            decimal_setting=self.source.settings.decimal,
            date_format_setting=self.source.settings.date_format,
            typed_numbers=sorted(self._typed),
            has_cards=bool(with_cards) or any(map(detection.secret_in, names)),
            card_ids=card_ids,
            masked_ids=card_like_ids.unproven(self.card_like, self.source.id_shapes),
            card_codes=detection.codes_beside_numbers(names),
            zone_in_file_name=zones.ending(file_name) if self.source.settings.timezone_in_file_name else None,
        )
