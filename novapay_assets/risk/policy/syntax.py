"""A condition's text as a tree, and what the tree reads."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import sqlglot
from sqlglot import exp

from novapay_assets.risk.features.fields import IDENTITIES, names_of, plain_name
from novapay_assets.risk.tables import FIELDS

MAX_LENGTH = 100_000
MAPS = tuple(each.name for each in FIELDS)
# A feature that is short for a condition, with its meaning. So old scores have it too.
SHORTHANDS = {
    "in_person": (
        "coalesce(channel, '') in ('pos', 'in_store', 'in_person', 'card_present', 'contactless', 'atm')",
        "Whether its channel is pos, in_store, in_person, card_present, contactless or atm.",
    )
}

# sqlglot has renamed its base class between versions.
Node: TypeAlias = Any


class InvalidCondition(ValueError):
    pass


@lru_cache(1024)
def tree(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise InvalidCondition(f"the condition has more than {MAX_LENGTH:,} characters")
    try:
        (parsed,) = sqlglot.Dialect.get_or_raise("spark").parse_into(exp.Condition, text)
        assert parsed
    except (sqlglot.errors.SqlglotError, ValueError, AssertionError, RecursionError):
        raise InvalidCondition(f'"{text[:80]}" is not a SQL condition') from None
    return parsed.transform(_spelled_out, copy=False)


def _spelled_out(node: Node) -> Node:
    is_short = isinstance(node, exp.Column) and name_of(node) in SHORTHANDS
    return exp.paren(tree(SHORTHANDS[name_of(node)][0])) if is_short else node


def sql(node: Node) -> str:
    """For a message."""
    text = node.sql("spark", comments=False, normalize_functions="lower").replace("try_cast(", "cast(")
    return text if len(text) <= 80 else f"{text[:77]}..."


def says_more(node: Node, *parts: str) -> bool:
    return any(value for name, value in node.args.items() if name not in parts)


def name_of(column: Node) -> str:
    return ".".join(part.name for part in column.parts).lower()


def field_of(node: Node) -> tuple[str, str] | None:
    """The map and the key of `extra['Device ID']`."""
    match node:
        case exp.Bracket(this=exp.Column() as column, expressions=[key]) if key.is_string:
            return (name_of(column), plain_name(key.this)) if name_of(column) in MAPS else None
    return None


def is_field(node: Node) -> bool:
    """Or a choice among fields."""
    if isinstance(node, exp.Paren | exp.Coalesce):
        return all(map(is_field, node.iter_expressions()))
    return bool(field_of(node))


def list_of(node: Node) -> str | None:
    """The list's name in `on_list('blocked', VALUE)`."""
    match node:
        case exp.Anonymous(expressions=[name, _]) if node.name.lower() == "on_list" and name.is_string:
            return name.this.strip().lower()
    return None


def terms(root: Node) -> Iterator[Node]:
    """Each feature, field and look-up in a list, in order."""
    for node in root.walk(bfs=False):
        is_feature = isinstance(node, exp.Column) and not field_of(node.parent)
        if is_feature or field_of(node) or list_of(node):
            yield node


def fields_for(term: Node, among: Collection[str]) -> list[str]:
    """Those of these fields that a term reads."""
    if isinstance(term, exp.Column) and name_of(term) in IDENTITIES:
        return names_of(name_of(term), among)
    return [field[1]] if (field := field_of(term)) and field[1] in among else []


def columns(root: Node) -> set[str]:
    """The columns that it reads."""
    return {"extra" if name in IDENTITIES else name for name in map(name_of, root.find_all(exp.Column))}


def lists(trees: Iterable[Node]) -> set[str]:
    """The names of those that are asked."""
    return {name for each in trees for term in terms(each) if (name := list_of(term))}
