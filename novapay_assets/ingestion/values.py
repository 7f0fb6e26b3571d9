"""Our columns, read from a file's text: mapped, translated, defaulted and typed."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from iso4217 import Currency

from novapay_assets.folders import Column
from novapay_assets.ingestion.amounts import Marks, read_amounts, read_rates
from novapay_assets.ingestion.columns import ROUNDED_ID, key, place
from novapay_assets.ingestion.conventions import Conventions
from novapay_assets.ingestion.rows import each_distinct, matches, only, tidy
from novapay_assets.ingestion.source import Source
from novapay_assets.ingestion.times import Clock
from novapay_assets.lake.schema import FLAG, TEXT

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "oui", "vrai", "ja", "wahr", "si"), True)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "non", "faux", "nein", "falsch"), False)


@cache
def _numeric_codes() -> dict[int, str]:
    withdrawn = {191: "HRK", 694: "SLL", 931: "CUC", 932: "ZWL", 975: "BGN"}
    return withdrawn | {each.number: each.code for each in Currency if each.number}


def currency_code(text: str) -> str:
    code = "".join(unicodedata.normalize("NFKC", text).upper().split())
    digits = code.removesuffix(".0")
    return _numeric_codes().get(int(digits), code) if digits.isdecimal() and len(digits) <= 3 else code


def _flag(text: str) -> bool | None:
    plain = text.removesuffix(".0")
    return _FLAGS.get(plain if plain[:1] in "-+." or plain[:1].isdigit() else key(plain))


def _composed(cells: pa.Array) -> pa.Array:
    """An accent is one character, as most systems write it, and not two, as macOS may."""
    if not pc.string_is_ascii(cells).false_count:
        return cells
    return each_distinct(cells, lambda text: unicodedata.normalize("NFC", text), TEXT)


def _agreed(by_field: Mapping[str, str], names: Iterable[str]) -> str | None:
    found = {by_field[name] for name in names if name in by_field}
    return found.pop() if len(found) == 1 else None


class Values:
    """Each method gives one column, and notes the first problem of each row."""

    def __init__(
        self, columns: Mapping[str, pa.Array], count: int, source: Source, conventions: Conventions
    ) -> None:
        self.columns, self.count, self.source, self.conventions = columns, count, source, conventions
        self.mapping = place(columns, source)
        self.problems = pa.nulls(count, TEXT)

    def complain(self, where: pa.Array, problem: str) -> None:
        if where.true_count:
            self.problems = pc.coalesce(self.problems, only(pa.repeat(problem, self.count), where))

    def stated(self, ours: str) -> pa.Array:
        """Translated and defaulted, but not trimmed: null only where the record does not have the column."""
        cells = None
        for more in self.mapping.cells(ours, self.columns).values():
            if cells is None:
                cells = more
                continue
            differ = pc.not_equal(tidy(cells), tidy(more))
            self.complain(differ, f"two fields give {ours}, and differ: choose one in columns")
            cells = pc.coalesce(tidy(cells), tidy(more), cells, more)
        if cells is None:
            cells = pa.nulls(self.count, TEXT)
        cells, default = self.translated(ours, cells), self.source.settings.defaults.get(ours)
        return cells if default is None else cells.fill_null(default)

    def translated(self, ours: str, cells: pa.Array) -> pa.Array:
        exactly = self.source.settings.values.get(ours)
        if not exactly:
            return cells
        loosely = {theirs.strip().casefold(): value for theirs, value in exactly.items()}
        return each_distinct(
            _composed(cells), lambda text: exactly.get(text, loosely.get(text.strip().casefold(), text)), TEXT
        )

    def text(self, ours: str, required: bool = False) -> pa.Array:
        cells = self.stated(ours)
        if cells.null_count < self.count:
            cells = _composed(tidy(cells))
        if required:
            self.complain(cells.is_null(), f"it has no {ours}")
        return cells

    def id(self, ours: str, required: bool = False) -> pa.Array:
        cells = self.text(ours, required)
        if cells.null_count < self.count:
            self.complain(matches(cells, ROUNDED_ID), f"a spreadsheet has rounded {ours}, as in 1.23457E+15")
        return cells

    def code(self, ours: str, required: bool = False) -> pa.Array:
        return pc.utf8_upper(self.text(ours, required))

    def currency(self, ours: str = "currency", required: bool = False) -> pa.Array:
        return each_distinct(self.text(ours, required), currency_code, TEXT)

    def _read(
        self, ours: str, required: bool, read: Callable[[pa.Array], pa.Array], expected: str
    ) -> pa.Array:
        texts = self.text(ours, required)
        values = read(texts)
        self.complain(pc.and_(texts.is_valid(), values.is_null()), f"{ours} is not {expected}")
        return values

    def choice(self, ours: str, choices: tuple[str, ...], required: bool = False) -> pa.Array:
        known = {key(choice): choice for choice in choices}
        expected = f"{', '.join(choices[:-1])} or {choices[-1]}: translate it in values"
        return self._read(
            ours, required, lambda t: each_distinct(t, lambda x: known.get(key(x)), TEXT), expected
        )

    def flag(self, ours: str, required: bool = False) -> pa.Array:
        return self._read(ours, required, lambda texts: each_distinct(texts, _flag, FLAG), "true or false")

    def _clock(self, ours: str) -> Clock:
        settings, conventions = self.source.settings, self.conventions
        return Clock(
            ZoneInfo(settings.timezone or self.source.timezone),
            settings.date_format or conventions.date_format_setting,
            _agreed(conventions.date_order, self.mapping.origins(ours)),
        )

    def _dated(self, ours: str, required: bool, read: Callable[[pa.Array], pa.Array]) -> pa.Array:
        def explained(texts: pa.Array) -> pa.Array:
            values = read(texts)
            if values.null_count > texts.null_count:
                compact = pc.and_(values.is_null(), matches(texts, "^[0-9]{6,14}$"))
                self.complain(compact, f"{ours} is digits that can be read in several ways: set date_format")
            return values

        return self._read(ours, required, explained, "a date that can be read")

    def time(self, ours: str, required: bool = False) -> pa.Array:
        return self._dated(ours, required, self._clock(ours).times)

    def date(self, ours: str, required: bool = True) -> pa.Array:
        return self._dated(ours, required, self._clock(ours).dates)

    def marks(self, ours: str) -> Marks:
        conventions, names = self.conventions, self.mapping.origins(ours) or (ours,)
        stated = self.source.settings.decimal or conventions.decimal_setting
        typed = any(name in conventions.typed_numbers for name in names)
        return Marks(stated or _agreed(conventions.decimal, names), typed)

    def amount(self, currencies: pa.Array) -> pa.Array:
        minor = self.source.settings.amount_unit == "minor"
        amounts, problems = read_amounts(self.text("amount"), currencies, self.marks("amount"), minor)
        self.problems = pc.coalesce(self.problems, problems)
        return amounts

    def euros(self, ours: str) -> pa.Array:
        def read(texts: pa.Array) -> pa.Array:
            return read_amounts(texts, pa.repeat("EUR", self.count), self.marks(ours), minor=False)[0]

        return self._read(ours, False, read, "a number of euros")

    def money(self, ours: str, required: bool = False) -> pa.Array:
        """In the record's currency. Unlike `amount`, one that cannot be read makes the record unusable."""
        minor = self.source.settings.amount_unit == "minor"

        def read(texts: pa.Array) -> pa.Array:
            return read_amounts(texts, self.currency(), self.marks(ours), minor)[0]

        return self._read(ours, required, read, "a number in the record's currency")

    def rate(self, ours: str, required: bool = False) -> pa.Array:
        expected = "a number from 1e-9 to 1e9"
        return self._read(ours, required, lambda texts: read_rates(texts, self.marks(ours)), expected)

    def declared(self, column: Column) -> pa.Array:
        """Each way of reading a column has the method of its name."""
        read = self.money if column.read_as == "amount" else getattr(self, column.read_as)
        return read(column.name, column.required)
