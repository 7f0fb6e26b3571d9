"""Carries over into a fitted policy the signals in force that the fit's data could not judge.

Days without card testing say nothing about the signals against it, and dropping them would open that door.
"""

from collections.abc import Collection

from novapay_assets.risk.policy import syntax
from novapay_assets.risk.policy.model import Policy, Signal
from novapay_assets.risk.tuning.tally import Tally, fired

# The data has judged a signal if it fired on this many approved payments with a known outcome.
FEWEST_TO_JUDGE = 20


def _fields(policy: Policy, signal: Signal) -> set[tuple[str, str] | None]:
    """Returns the fields that a signal reads, itself or through a declared feature."""
    own = syntax.tree(signal.when)
    features = (policy.features[name] for name in syntax.columns(own) if name in policy.features)
    trees = [own, *(tree for feature in features for tree in feature.trees)]
    return {syntax.field_of(term) for tree in trees for term in syntax.terms(tree)}


def unjudged(in_force: Policy, scored: Tally, leaks: Collection[str]) -> dict[str, Signal]:
    """Returns the signals to keep. `scored` has the days to learn from, under the policy in force.

    A signal that reads a list is always kept, because a list is a person's decision and not a pattern.
    """
    leaked = {syntax.field_of(syntax.tree(each)) for each in leaks}
    judged = {
        name
        for name, subset in fired(scored, in_force).items()
        if subset.paid.count(True, False) >= FEWEST_TO_JUDGE
    }
    return {
        name: signal
        for name, signal in in_force.signals.items()
        if leaked.isdisjoint(_fields(in_force, signal))
        and (name not in judged or signal.shadow or syntax.lists([syntax.tree(signal.when)]))
    }


def rescaled(signal: Signal, old: Policy, new: Policy, lowest: int) -> Signal:
    """Returns the signal with points that weigh as much against the new thresholds as against the old.

    A signal that reached a level by itself still does, even on top of `lowest`, the lowest learned score.
    """
    if signal.points >= old.alert > 0:
        points = round(new.alert * signal.points / old.alert) - min(lowest, 0)
    elif signal.points >= old.review > 0:
        points = new.review - min(lowest, 0)
    else:
        points = round(signal.points * new.review / max(old.review, 1))
    return signal.model_copy(update={"points": points})
