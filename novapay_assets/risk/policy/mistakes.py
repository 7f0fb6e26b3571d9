"""What a condition can say, and nobody can mean. A new policy is held to this; a stored one is not."""

import re

from sqlglot import exp

from novapay_assets.ingestion.cards import detection
from novapay_assets.ingestion.values.transaction_types import TRADES
from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.syntax import InvalidCondition, Node

_CAPITALS = ("[^a-z]*", "in capitals")
# The texts that some features can have, and how to say so.
_VALUES = {
    "status": ("approved|declined|pending", "'approved' or 'declined', or 'pending' for a PayPal sale"),
    "type": ("|".join(TRADES), " or ".join(map(repr, TRADES))),
    **dict.fromkeys(("currency", "country", "customer_country"), _CAPITALS),
}
_TESTS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)


def refuse(root: Node) -> None:
    for test in root.find_all(*_TESTS):
        sides = list(test.iter_expressions())
        texts = [side.this for side in sides if side.is_string]
        for name in (syntax.name_of(side) for side in sides if isinstance(side, exp.Column)):
            pattern, said = _VALUES.get(name, ("(?s).*", ""))
            if wrong := [text for text in texts if not re.fullmatch(pattern, text)]:
                raise InvalidCondition(f"{name} is never '{wrong[0][:40]}': it is {said}")
    # The lake keeps each policy's text.
    for literal in root.find_all(exp.Literal):
        # A merchant's id may look like a card.
        if detection.card_in_id(literal.this) and syntax.columns(literal.parent or root) != {"merchant"}:
            raise InvalidCondition("it has a card's number. Put that on a list, which keeps only its token")
