"""A signal's condition: SQL's syntax and its nulls, over features and nothing else.

Conditions are worked out here, and never handed to an engine. Engines differ on casts, overflow and division,
and would run whatever else SQL can say. Here numbers are exact fractions, so a condition can only fail by
its types, and `check` finds that before any row is scored.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from novapay_assets.risk import exact
from novapay_assets.risk.policy import numbers
from novapay_assets.risk.policy.numbers import Number
from novapay_assets.risk.tables import FEATURES

MAX_DEPTH = 40
MAX_LENGTH = 100_000
# Providers capitalise these features as they like, so comparisons with them ignore letter case.
WORDS = ("channel", "customer_segment", "customer_risk_level", "customer_kyc_status")
_ZERO = exp.Literal.number(0)
_NUMBER = re.compile(r"(?=\.?\d)\d{0,30}(\.\d{0,30})?(e[+-]?[0-2]?\d)?", re.IGNORECASE)
_COMPARISONS: dict[type, str] = {
    **{exp.EQ: "equal", exp.NEQ: "not_equal", exp.GT: "greater", exp.GTE: "greater_equal"},
    **{exp.LT: "less", exp.LTE: "less_equal"},
}
_OF_TEXT: dict[type, Callable[[pa.Array], pa.Array]] = {
    exp.Lower: pc.utf8_lower,
    exp.Upper: pc.utf8_upper,
}
_ALLOWED = (
    "A condition has features, numbers, 'text', comparisons, and, or, not, in, between, like, is null, "
    "+ - * / %, case, abs, ceil, coalesce, floor, greatest, if, least, length, lower, nullif, round and upper"
)


class InvalidCondition(ValueError):
    pass


# sqlglot has renamed its base class between versions.
Node: TypeAlias = Any


# Texts and booleans are Arrow arrays. A bare NULL is Arrow's null array, until its use gives it a type.
Value: TypeAlias = Number | pa.Array


def _kind(value: Value) -> str:
    if isinstance(value, Number):
        return "a number"
    return {pa.string(): "text", pa.bool_(): "true or false", pa.null(): "null"}[value.type]


def _missing(value: Value) -> np.ndarray:
    return value.below == 0 if isinstance(value, Number) else np.asarray(value.is_null())


def _holds(truth: pa.Array) -> np.ndarray:
    return np.asarray(truth.fill_null(False))


_OF_NUMBER: dict[type, Callable[[Number], Number]] = {
    exp.Neg: numbers.negate,
    exp.Abs: lambda number: Number(abs(number.above), number.below),
    exp.Floor: numbers.floor,
    exp.Ceil: lambda number: numbers.negate(numbers.floor(numbers.negate(number))),
}
_ARITHMETIC: dict[type, Callable[[Number, Number], Number]] = {
    exp.Add: numbers.add,
    exp.Sub: numbers.subtract,
    exp.Mul: numbers.multiply,
    exp.Div: numbers.divide,
    exp.Mod: numbers.remainder,
}


def _compare(how: str, left: Value, right: Value) -> pa.Array:
    if not isinstance(left, Number):
        return getattr(pc, how)(left, right)
    sides = exact.times(left.above, right.below), exact.times(right.above, left.below)
    return pa.array(getattr(np, how)(*sides), pa.bool_(), mask=_missing(left) | _missing(right))


def _choose(first: np.ndarray, left: Value, right: Value) -> Value:
    if isinstance(left, Number):
        return Number(np.where(first, left.above, right.above), np.where(first, left.below, right.below))
    return pc.if_else(first, left, right)


def _coalesce(left: Value, right: Value) -> Value:
    return _choose(~_missing(left), left, right)


def _extreme(how: str) -> Callable[[Value, Value], Value]:
    return lambda left, right: _choose(_holds(_compare(how, left, right)) | _missing(right), left, right)


_OF_MANY: dict[type, Callable[[Value, Value], Value]] = {
    exp.Coalesce: _coalesce,
    exp.Greatest: _extreme("greater"),
    exp.Least: _extreme("less"),
}


def _sql(node: Node) -> str:
    text = node.sql("spark", comments=False, normalize_functions="lower")
    return text if len(text) <= 80 else f"{text[:77]}..."


def _says_more(node: Node, *parts: str) -> bool:
    return any(value for name, value in node.args.items() if name not in parts)


class _Reader:
    """Works out the parts of conditions, for each of some rows of features."""

    def __init__(self, rows: pa.RecordBatch, words: Collection[str]) -> None:
        self.rows, self._words = rows, words
        self.depth = 0
        self._numbers: dict[str, Number] = {}

    def null(self, kind: str) -> Value:
        if kind == "a number":
            return numbers.of(pa.nulls(len(self.rows), pa.int64()))
        return pa.nulls(len(self.rows), pa.string() if kind == "text" else pa.bool_())

    def typed(self, node: Node, kind: str) -> Any:
        value = self.value(node)
        if _kind(value) not in (kind, "null"):
            raise InvalidCondition(f'"{_sql(node)}" is {_kind(value)}, where {kind} is needed')
        return self.null(kind) if _kind(value) == "null" else value

    def truth(self, node: Node) -> pa.Array:
        return self.typed(node, "true or false")

    def _has_words(self, *nodes: Node) -> bool:
        return any(each.name.lower() in self._words for node in nodes for each in node.find_all(exp.Column))

    def compared(self, *nodes: Node) -> list[Value]:
        values = self.alike(*nodes)
        is_blind = _kind(values[0]) == "text" and self._has_words(*nodes)
        return list(map(pc.utf8_lower, values)) if is_blind else values

    def alike(self, *nodes: Node) -> list[Value]:
        values = [self.value(node) for node in nodes]
        kinds = {_kind(value): node for value, node in zip(values, nodes, strict=True)}
        kinds.pop("null", None)
        if len(kinds) > 1:
            raise InvalidCondition(", and ".join(f'"{_sql(node)}" is {kind}' for kind, node in kinds.items()))
        kind = next(iter(kinds), "text")
        return [self.null(kind) if _kind(value) == "null" else value for value in values]

    def value(self, node: Node) -> Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InvalidCondition(f"the condition is nested more than {MAX_DEPTH} deep")
        for read in (self._leaf, self._logic, self._comparison, self._function):
            if (value := read(node)) is not None:
                self.depth -= 1
                return value
        raise InvalidCondition(f'"{_sql(node)}" is not allowed. {_ALLOWED}')

    def _leaf(self, node: Node) -> Value | None:
        count = len(self.rows)
        match node:
            case exp.Column():
                return self._feature(node)
            case exp.Null():
                return pa.nulls(count)
            case exp.Boolean():
                return pa.repeat(node.this, count)
            case exp.Literal() if node.is_string:
                return pa.repeat(node.this, count)
            case exp.Literal():
                if not _NUMBER.fullmatch(node.this):
                    raise InvalidCondition(f'"{_sql(node)}" is not a number of up to 30 digits')
                return numbers.constant(Fraction(node.this), count)
        return None

    def _feature(self, node: exp.Column) -> Value:
        name = ".".join(part.name for part in node.parts)
        if name.lower() not in FEATURES.names:
            close = difflib.get_close_matches(name.lower(), FEATURES.names, n=1)
            hint = f' (did you mean "{close[0]}"?)' if close else " (text goes in quotes)"
            raise InvalidCondition(f'"{name}" is no feature{hint}')
        values = self.rows[name.lower()]
        if pa.types.is_decimal(values.type) or pa.types.is_integer(values.type):
            if name not in self._numbers:
                self._numbers[name] = numbers.of(values)
            return self._numbers[name]
        return values.cast(FEATURES.field(name.lower()).type)

    def _logic(self, node: Node) -> Value | None:
        match node:
            case exp.Paren():
                return self.value(node.this)
            case exp.And() | exp.Or():
                join = pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene
                return reduce(join, map(self.truth, node.flatten(unnest=False)))
            case exp.Not():
                return pc.invert(self.truth(node.this))
        return None

    def _comparison(self, node: Node) -> Value | None:
        match node:
            case _ if type(node) in _COMPARISONS:
                if isinstance(node.this, exp.Null) or isinstance(node.expression, exp.Null):
                    raise InvalidCondition(f'"{_sql(node)}" never holds: write "is null" or "is not null"')
                return _compare(_COMPARISONS[type(node)], *self.compared(node.this, node.expression))
            case exp.Between() if not _says_more(node, "this", "low", "high"):
                value, low, high = self.alike(node.this, node.args["low"], node.args["high"])
                return pc.and_kleene(
                    _compare("greater_equal", value, low), _compare("less_equal", value, high)
                )
            case exp.In() if node.expressions and not _says_more(node, "this", "expressions"):
                return self._in(node.this, node.expressions)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                left, right = self.compared(node.this, node.expression)
                same = _holds(_compare("equal", left, right)) | (_missing(left) & _missing(right))
                return pa.array(same == isinstance(node, exp.NullSafeEQ), pa.bool_())
            case exp.Is(expression=exp.Null()):
                truth = pa.array(_missing(self.value(node.this)), pa.bool_())
            case exp.Is(expression=exp.Boolean() as wanted):
                truth = pc.equal(self.truth(node.this), wanted.this).fill_null(False)
            case exp.Like() | exp.ILike() if node.expression.is_string:
                any_case = isinstance(node, exp.ILike) or self._has_words(node.this)
                if len(node.expression.this) > 200:
                    raise InvalidCondition("a pattern has more than 200 characters")
                truth = pc.match_like(
                    self.typed(node.this, "text"), node.expression.this, ignore_case=any_case
                )
            case _:
                return None
        return pc.invert(truth) if node.args.get("negate") else truth

    def _in(self, subject: Node, listed: Sequence[Node]) -> pa.Array:
        if all(each.is_string for each in listed):
            # This takes one look-up, however long a list of merchants is.
            text: pa.Array = self.compared(subject, listed[0])[0]
            choices = pa.array([each.this for each in listed])
            found = pc.is_in(text, pc.utf8_lower(choices) if self._has_words(subject) else choices)
            return pc.if_else(text.is_valid(), found, None)
        return reduce(pc.or_kleene, (_compare("equal", *self.compared(subject, each)) for each in listed))

    def _first_that_holds(self, branches: Sequence[Node], otherwise: Node, subject: Node = None) -> Value:
        *results, chosen = self.alike(*(branch.args["true"] for branch in branches), otherwise or exp.Null())
        for branch, result in reversed(list(zip(branches, results, strict=True))):
            holds = (
                _compare("equal", *self.compared(subject, branch.this))
                if subject
                else self.truth(branch.this)
            )
            chosen = _choose(_holds(holds), result, chosen)
        return chosen

    def _function(self, node: Node) -> Value | None:
        match node:
            case _ if type(node) in _ARITHMETIC:
                left, right = (self.typed(side, "a number") for side in (node.this, node.expression))
                return _ARITHMETIC[type(node)](left, right)
            case _ if type(node) in _OF_NUMBER and not _says_more(node, "this"):
                return _OF_NUMBER[type(node)](self.typed(node.this, "a number"))
            case exp.Round() if re.fullmatch(r"-?\d", places := _sql(node.args.get("decimals") or _ZERO)):
                return numbers.rounded(self.typed(node.this, "a number"), int(places))
            case exp.If():
                return self._first_that_holds([node], node.args.get("false"))
            case exp.Case():
                return self._first_that_holds(node.args["ifs"], node.args.get("default"), node.this)
            case _ if type(node) in _OF_MANY:
                return reduce(_OF_MANY[type(node)], self.alike(node.this, *node.expressions))
            case exp.Nullif():
                value, unless = self.alike(node.this, node.expression)
                return _choose(_holds(_compare("equal", value, unless)), self.null(_kind(value)), value)
            case exp.Length():
                return numbers.of(pc.utf8_length(self.typed(node.this, "text")))
            case _ if type(node) in _OF_TEXT:
                return _OF_TEXT[type(node)](self.typed(node.this, "text"))
        return None


@lru_cache(1024)
def _tree(when: str) -> Node:
    if len(when) > MAX_LENGTH:
        raise InvalidCondition(f"the condition has more than {MAX_LENGTH:,} characters")
    try:
        (tree,) = sqlglot.Dialect.get_or_raise("spark").parse_into(exp.Condition, when)
        assert tree
    except (sqlglot.errors.SqlglotError, ValueError, AssertionError, RecursionError):
        raise InvalidCondition(f'"{when[:80]}" is not a SQL condition') from None
    return tree


def fires(when: str, rows: pa.RecordBatch) -> np.ndarray:
    """For each row of features, whether the condition is true. Null is not."""
    return next(each_fires([when], rows))


def each_fires(
    whens: Iterable[str], rows: pa.RecordBatch, words: Collection[str] = WORDS
) -> Iterator[np.ndarray]:
    """What `fires` gives, for each of several conditions. Each feature is converted only once."""
    reader = _Reader(rows, words)
    return (_holds(reader.truth(_tree(when))) for when in whens)


def check(when: str) -> None:
    """Raises InvalidCondition, unless the condition can be worked out on any features."""
    fires(when, pa.RecordBatch.from_pylist([{}], pa.schema(FEATURES)))


def features_in(when: str) -> list[str]:
    return list(dict.fromkeys(each.name.lower() for each in _tree(when).find_all(exp.Column, bfs=False)))
