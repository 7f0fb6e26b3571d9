"""Simulates the daily camt.053 statement of the bank account that the providers pay into."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from xml.etree import ElementTree

from novapay_assets.simulator import adyen, paypal
from novapay_assets.simulator.reports import Payout
from novapay_assets.simulator.world import World

_NAMESPACE = "urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"
_IBAN = "NL02NOVA0000000000"
# A nightly transfer to savings leaves this balance. Statements therefore link up, whichever days and worlds
# share a home.
_DAILY_BALANCE = Decimal("5000.00")
_CHARGES, _LATE_DAYS = Decimal("12.00"), 9

Line = tuple[Decimal, str]


def _payouts(world: World, day: date, simulated_days: set[date]) -> Iterator[Payout]:
    """Yields the payouts sent on `day` whose reports are in the home. Adyen's is for the day before."""
    if day in simulated_days:
        yield paypal.activity(world, day).payout
        if day - timedelta(1) in simulated_days:
            yield adyen.batch(world, day - timedelta(1)).payout


def _arrivals(world: World, day: date, simulated_days: set[date]) -> Iterator[Line]:
    """Yields the amount and text of each payout that reaches the bank on `day`.

    A payout normally takes one day. The home's first from Adyen is late, and its first from PayPal is short.
    """
    first = min(simulated_days)
    late_day = first + timedelta(1)
    for days in (1, _LATE_DAYS):
        for payout in _payouts(world, day - timedelta(days), simulated_days):
            if ((payout.feed, payout.day) == (adyen.FEED, late_day)) == (days == _LATE_DAYS):
                charges = _CHARGES if (payout.feed, payout.day) == (paypal.FEED, first) else 0
                yield payout.amount - charges, f"{payout.feed.upper()} {payout.reference}"


def _add(parent: ElementTree.Element, path: str, text: object = "", **attributes: str) -> ElementTree.Element:
    """Adds the nested elements of `path` to `parent`, and returns the innermost."""
    for name in path.split("/"):
        parent = ElementTree.SubElement(parent, name)
    parent.text, parent.attrib = str(text), attributes
    return parent


def _add_money(parent: ElementTree.Element, amount: Decimal) -> None:
    _add(parent, "Amt", abs(amount), Ccy="EUR")
    _add(parent, "CdtDbtInd", "DBIT" if amount < 0 else "CRDT")


def statement(world: World, day: date, simulated_days: set[date]) -> bytes:
    """Returns the statement for `day`. `simulated_days` are the home's simulated days, including this one."""
    lines = [*_arrivals(world, day, simulated_days), (Decimal("-0.90"), f"Account charges {world.tag}")]
    lines.append(
        (-sum((amount for amount, _ in lines), Decimal(0)), f"Own transfer, savings account {world.tag}")
    )

    document = ElementTree.Element("Document", xmlns=_NAMESPACE)
    message, name = _add(document, "BkToCstmrStmt"), f"{world.tag}-{day}"
    header, stated = _add(message, "GrpHdr"), _add(message, "Stmt")
    for parent, id in ((header, "MsgId"), (stated, "Id")):
        _add(parent, id, name)
        _add(parent, "CreDtTm", f"{day}T23:59:00")
    _add(stated, "Acct/Id/IBAN", _IBAN)
    for kind in ("OPBD", "CLBD"):
        _add(balance := _add(stated, "Bal"), "Tp/CdOrPrtry/Cd", kind)
        _add_money(balance, _DAILY_BALANCE)
        _add(balance, "Dt/Dt", day)
    for amount, text in lines:
        _add_money(entry := _add(stated, "Ntry"), amount)
        _add(entry, "Sts", "BOOK")
        _add(entry, "BookgDt/Dt", day)
        _add(entry, "BkTxCd/Prtry/Cd", "TRF")
        _add(entry, "NtryDtls/TxDtls/RmtInf/Ustrd", text)
    ElementTree.indent(document)
    return ElementTree.tostring(document, "utf-8", xml_declaration=True)
