"""Detects fees whose sign or currency contradicts the file's own net or converted amount."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.formatting import quoted
from novapay_assets.ingestion.mapping import report_arithmetic, transactions
from novapay_assets.ingestion.mapping.columns import (
    ColumnMapping,
    amounts_by_currency,
    name_key,
    name_words,
    unread_fields,
)
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values.amounts import read_rates
from novapay_assets.ingestion.values.currencies import currency_code, exponents
from novapay_assets.ingestion.values.texts import map_distinct, trim_to_null
from novapay_assets.lake.schema import TEXT

_NET = {"net", "nett", "netto", "neto"}
_GROSS = {"amount", "gross", "total", "rate"}
_CURRENCY = {"currency", "ccy", "devise", "wahrung", "moneda", "divisa", "valuta"}
# A currency field with one of these words gives the currency of the provider's account.
_OF_ACCOUNT = {*_NET, "fee", "fees", "commission", "converted", "settled", "settlement", "payout"}
# A currency field with one of these words gives the customer's currency, which means that the amount is
# already the converted one.
_OF_CUSTOMER = {
    "original",
    "orig",
    "presentment",
    "customer",
    "shopper",
    "card",
    "local",
    "source",
    "foreign",
}
_ZERO = Decimal(0)
# The key under which the column stated_net is counted, beside the names of unmapped net fields.
_STATED_NET = ""


def _other_currencies(mapping: ColumnMapping, source: Source) -> dict[str, str | None]:
    """Returns the unread fields that may give the fee's currency, each with its amount field, if any."""
    if "settled_currency" in (*mapping.fields, *source.settings.defaults):
        return {}
    amounts, ignored = amounts_by_currency(list(mapping.unmapped)), set(map(name_key, source.settings.ignore))
    return {
        name: amounts.get(name)
        for name in unread_fields(mapping, source)
        if _CURRENCY & (own := set(name_words(name)))
        and (own & _OF_ACCOUNT or (name in amounts and not own & _OF_CUSTOMER))
        and name_key(amounts.get(name, name)) not in ignored
    }


def _is_converted_by(rates: pa.Array, gross: pa.Array, converted: pa.Array) -> pa.Array:
    """Returns where gross × rate is within 1% of `converted`.

    Floats will do, since no money comes from this.
    """
    rates, gross, converted = (each.cast(pa.float64()) for each in (rates, gross, converted))
    is_near = pc.less_equal(
        pc.abs(pc.subtract(pc.multiply(gross, rates), converted)), pc.abs(pc.divide(converted, 100))
    )
    return pc.and_(is_near, pc.not_equal(rates, 1))


class _FeeEvidence:
    """What the rows that have a fee show about its sign and its currency."""

    def __init__(self, fields: list[str], currencies: Iterable[str]) -> None:
        self.nets = [name for name in fields if _NET & set(name_words(name))]
        self._grosses = [name for name in fields if _GROSS & set(name_words(name)) and name not in self.nets]
        self._currencies = currencies
        # The fields that hold the gross which the net and the fee add up to, where the amount does not.
        self.other_grosses: set[str] = set()
        # By net field, how many rows have net = gross − fee, and how many have net = gross + fee.
        self.net_is_less_fee: Counter[str] = Counter()
        self.net_is_plus_fee: Counter[str] = Counter()
        # How many sales have a positive fee, and how many a negative one.
        self.costs = self.gains = 0
        # By currency field, a currency that it gives for a row that is in another.
        self.converted: dict[str, str] = {}

    def add(self, values: Values) -> None:
        read = transactions.read(values)
        fee, account = read["provider_fee"], pc.coalesce(read["settled_currency"], read["currency"])
        has_fee = pc.and_(pc.not_equal(fee, _ZERO), pc.equal(read["status"], "approved")).fill_null(False)
        gross = report_arithmetic.signed(pc.coalesce(read["settled_amount"], read["amount"]), read)
        of_sales = fee.filter(
            pc.and_(has_fee, pc.and_(pc.equal(read["type"], "payment"), pc.greater(gross, _ZERO)))
        )
        self.costs += pc.greater(of_sales, _ZERO).true_count
        self.gains += pc.less(of_sales, _ZERO).true_count

        nets = {name: values.field_as_money(name, account) for name in self.nets if name in values.columns}
        unexplained = has_fee
        for name, net in (nets | {_STATED_NET: values.money("stated_net", currencies=account)}).items():
            is_less = pc.and_(has_fee, pc.equal(pc.subtract(gross, fee), net)).fill_null(False)
            self.net_is_less_fee[name] += is_less.true_count
            self.net_is_plus_fee[name] += pc.and_(has_fee, pc.equal(pc.add(gross, fee), net)).true_count
            unexplained = pc.and_not(unexplained, is_less)

        for name, net in product(filter(values.columns.__contains__, self._grosses), nets.values()):
            other = values.field_as_money(name, account)
            is_other = pc.equal(pc.abs(other), pc.abs(pc.add(net, fee)))
            if "rate" in name_words(name):
                is_other = _is_converted_by(
                    read_rates(trim_to_null(values.columns[name]), values.marks("amount")),
                    gross,
                    pc.add(net, fee),
                )
            if pc.and_(pc.and_(unexplained, is_other), read["settled_amount"].is_null()).true_count:
                self.other_grosses.add(name)

        for name in filter(values.columns.__contains__, self._currencies):
            other = map_distinct(trim_to_null(values.columns[name]), currency_code, TEXT)
            differs = pc.and_(pc.is_in(other, pa.array(exponents(), TEXT)), pc.not_equal(other, account))
            if codes := other.filter(pc.and_(unexplained, differs)):
                self.converted.setdefault(name, codes[0].as_py())


def _wrong_sign(evidence: _FeeEvidence, mapping: ColumnMapping, source: Source) -> Iterator[str]:
    """Yields the reason to refuse the file if its fees would be booked as income."""
    (fee, *_), is_inverted = mapping.origins("provider_fee"), "provider_fee" in source.settings.inverted
    advice = 'take "provider_fee" out of inverted' if is_inverted else 'set inverted = ["provider_fee"]'
    if net := [name for name in evidence.net_is_plus_fee if evidence.net_is_plus_fee[name]]:
        shown = net[0] or mapping.origins("stated_net")[0]
        if evidence.net_is_less_fee[net[0]]:
            advice = (
                f"have the provider correct them. If its net is what is wrong, set ignore = [{quoted(fee)}]"
            )
        yield (
            f"{quoted(shown)} shows that fees under {quoted(fee)} have the other sign than the one that "
            f"is read, so costs would be booked as income. To read them right, {advice}."
        )
    elif evidence.gains and not (evidence.costs or evidence.net_is_less_fee.total()):
        yield (
            f"every sale's fee under {quoted(fee)} would be booked as income. If they are costs, {advice}. "
            f"If they are income, set ignore = [{quoted(fee)}]."
        )


def misreadings(
    mapping: ColumnMapping, source: Source, read_again: Callable[[], Iterable[Values]]
) -> Iterator[str]:
    """Yields a reason to refuse the file for each way in which its fees would be misread."""
    if "provider_fee" not in mapping.fields:
        return
    currencies = _other_currencies(mapping, source)
    evidence = _FeeEvidence(unread_fields(mapping, source), currencies)
    for values in read_again():
        evidence.add(values)
        # The first fees show the sign for the whole file, but a converted row can be the very last.
        if not (currencies or evidence.nets) and evidence.costs + evidence.gains:
            break
    if name_key(mapping.origins("provider_fee")[0]) not in map(name_key, source.settings.ignore):
        yield from _wrong_sign(evidence, mapping, source)
    for name, code in evidence.converted.items():
        amount = quoted(currencies[name] or "the field of the converted amount")
        yield (
            f"{quoted(name)} gives {code} for a row in another currency, so its fee may be in {code}. If so, "
            f"add settled_amount = {amount} and settled_currency = {quoted(name)} to columns. If the fee is "
            f"in the row's own currency, set ignore = [{quoted(name)}]."
        )
    for name in () if evidence.converted else sorted(evidence.other_grosses):
        yield (
            f"its net and its fee go with {quoted(name)}, and not with the amount, so the fee is in another "
            "currency. Name the converted amount as settled_amount in columns, and give settled_currency in "
            f"columns or defaults. If that is not so, set ignore = [{quoted(name)}]."
        )
