"""The columns of a transaction that bear on one another: its type, its direction and its money."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from novapay_assets.ingestion.mapping import report_arithmetic
from novapay_assets.ingestion.mapping.values import Values
from novapay_assets.ingestion.reader.rows import only
from novapay_assets.ingestion.reader.source import Source
from novapay_assets.ingestion.values.amounts import read_rates
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.lake.schema import AMOUNT, FLAG, TEXT

Columns = dict[str, pa.Array]
USUAL = {"type": "payment", "status": "approved"}
_DIRECTIONS = dict.fromkeys(("credit", "cr", "c", "crdt", "incoming", "inbound"), "in")
_DIRECTIONS |= dict.fromkeys(("debit", "dr", "d", "dbit", "outgoing", "outbound"), "out")
_ZERO = Decimal(0)
# The status of a pending row that has moved money all the same. It is stored as approved.
_PROVISIONAL = "provisional"


def _way(signed: pa.Array) -> pa.Array:
    """Null for zero."""
    return only(pc.if_else(pc.less(signed, _ZERO), "out", "in"), pc.not_equal(signed, _ZERO).fill_null(False))


def _is(cells: pa.Array, *choices: str) -> pa.Array:
    return pc.is_in(cells, pa.array(choices, TEXT))


def _is_payment(kind: pa.Array) -> pa.Array:
    """Or may be one, since it has no type that can be read."""
    return pc.equal(kind, "payment").fill_null(True)


def _direction(values: Values) -> pa.Array:
    return values.choice("direction", ("in", "out"), also=_DIRECTIONS)


def _status(values: Values) -> pa.Array:
    """The bare word "pending" is not read, since at some providers such a row has moved money."""
    if can_be_pending(values.source):
        return values.choice("status", ("approved", "pending", "declined"), also={_PROVISIONAL: _PROVISIONAL})
    return values.choice("status", ("approved", "declined"))


def can_be_pending(source: Source) -> bool:
    settings = source.settings
    stated = (
        *settings.values.get("status", {}).values(),
        *(each.set.get("status") for each in settings.overrides),
    )
    return source.kind == "transactions" and bool({"pending", _PROVISIONAL} & set(stated))


def _with_pending(values: Values, columns: Columns) -> Columns:
    """A pending row moves no money, so its fee and its stated figures do not count."""
    stated = columns["status"]
    has_moved = pc.is_in(columns["transaction_id"], pa.array(values.conventions.paid_while_pending, TEXT))
    is_provisional = pc.or_(_is(stated, _PROVISIONAL), pc.and_(_is(stated, "pending"), has_moved))
    status = pc.if_else(is_provisional, "approved", stated)
    moves = pc.invert(_is(status, "pending"))
    figures = {
        name: only(columns[name], moves) for name in ("provider_fee", "stated_balance", "net_difference")
    }
    return columns | figures | {"status": status, "is_provisional": only(is_provisional, is_provisional)}


def _stated(values: Values, columns: Columns) -> Columns:
    """Adds the other columns that an amount depends on, as the file gives them."""
    settled_currency = values.currency("settled_currency")
    account = pc.coalesce(settled_currency, columns["currency"])
    return columns | {
        "type": values.choice("type", values.source.types),
        "status": _status(values),
        "direction": _direction(values),
        "settled_currency": settled_currency,
        **{name: values.money(name, currencies=account) for name in ("settled_amount", "provider_fee")},
    }


def _unsigned(values: Values, columns: Columns) -> Columns:
    """Takes an amount's sign for its direction, where the file means it so. Any other sign stays, for R03."""
    settings, amount, kind = values.source.settings, columns["amount"], columns["type"]
    means_it = pa.repeat(True, values.count) if settings.signed else values.has_side
    if not (means_it.true_count or settings.negative_is_refund):
        return columns
    is_negative = pc.less(amount, _ZERO).fill_null(False)
    # A row that states no type, and goes out, gives money back.
    is_refund = values.is_blank("type") if "type" in values.mapping.fields else _is_payment(kind)
    if settings.negative_is_refund:
        # Such a feed may well give a refund without a sign.
        means_it = pc.or_(means_it, pc.or_(is_negative, pc.invert(_is(kind, *TRADES))))
        is_refund = pc.or_(is_refund, _is_payment(kind))
    # A negative amount that is said to come in contradicts itself.
    means_it = pc.and_not(means_it, pc.and_(is_negative, _is(columns["direction"], "in")))
    flips = pc.and_(means_it, is_negative)
    return columns | {
        "type": pc.if_else(pc.and_(flips, is_refund), "refund", kind),
        "direction": pc.coalesce(columns["direction"], only(_way(amount), means_it)),
        **{
            name: pc.if_else(flips, pc.abs(columns[name]), columns[name])
            for name in ("amount", "settled_amount")
        },
    }


def given(values: Values) -> Columns:
    """Those of a decision, which gives only what it changes."""
    currency = values.currency()
    return _unsigned(values, _stated(values, {"currency": currency, "amount": values.amount(currency)}))


def _amount_from_net(values: Values, columns: Columns, net: pa.Array) -> Columns:
    """A fee or a payout may have a net and no gross. What stands as its gross currency means nothing."""
    has_none = pc.or_(values.is_blank("amount"), pc.equal(columns["amount"], _ZERO).fill_null(False))
    gross = report_arithmetic.before_fee(net, columns["provider_fee"])
    takes = pc.and_(has_none, gross.is_valid())
    values.has_side = pc.or_(values.has_side, takes)
    currency = pc.coalesce(only(columns["settled_currency"], takes), columns["currency"])
    return columns | {"amount": pc.if_else(takes, gross, columns["amount"]), "currency": currency}


def _with_arithmetic(values: Values, columns: Columns, net: pa.Array) -> Columns:
    """Where a report converts, its net says what the account got. Its gross is then held to that."""
    if values.gives("settled_currency"):
        settled = report_arithmetic.settled_amount(columns, net)
        columns = columns | {"settled_amount": pc.coalesce(columns["settled_amount"], settled)}
    rates = read_rates(values.text("stated_rate"), values.marks("stated_rate"))
    return columns | {"net_difference": report_arithmetic.net_difference(columns, net, rates)}


def _direction_as_it_came(values: Values) -> pa.Array:
    # This reading's problems are dropped, since an override may mend them.
    first = Values(values.columns, values.count, values.source, values.conventions)
    return pc.coalesce(_direction(first), _way(first.amount(first.currency())))


def read(values: Values) -> Columns:
    """Those of a transaction record."""
    if values.source.settings.overrides:
        values.override({"direction": _direction_as_it_came(values)})
    columns = {
        "transaction_id": values.id("transaction_id", required=not values.source.settings.id_from),
        "transaction_date": values.time("transaction_date", required=True),
        "currency": (currency := values.currency()),
    }
    columns = _stated(values, columns | {"amount": values.amount(currency)})
    account = pc.coalesce(columns["settled_currency"], currency)
    net, balance = (values.money(name, currencies=account) for name in ("stated_net", "stated_balance"))
    has_net = net.null_count < values.count
    columns = _unsigned(values, _amount_from_net(values, columns, net) if has_net else columns)
    for name, usual in USUAL.items():
        # In a provider's report, a row that names no kind is no more a sale than one of an unknown kind.
        if name == "type" and values.source.provider_layout and name in values.mapping.fields:
            values.complain(values.is_blank(name), "it has no type")
            continue
        columns[name] = pc.if_else(values.is_blank(name), columns[name].fill_null(usual), columns[name])
    columns |= {"stated_balance": balance, "net_difference": pa.nulls(values.count, AMOUNT)}
    columns["is_provisional"] = pa.nulls(values.count, FLAG)
    columns = _with_arithmetic(values, columns, net) if has_net else columns
    return _with_pending(values, columns) if can_be_pending(values.source) else columns
