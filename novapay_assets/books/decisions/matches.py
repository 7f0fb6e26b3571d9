"""Judges `match` decisions. They move no entry: the step that makes `payouts` follows those that applied."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.bank.lines import lines_in_bronze
from novapay_assets.books.matching import pairing, payouts
from novapay_assets.books.routing.state import RoutingState
from novapay_assets.lake.engine.frames import Row, collect, union


def _gives_way(outcome: pairing.Outcome, payout: Row, line: Row) -> bool:
    """A match by amount alone may be wrong. A person can undo it with a line that names the payout."""
    return outcome.matched_by == "amount" and bool(pairing.References([payout]).carried_by(line))


def _chosen(named: list[Row], line: Row | None, outcomes: dict[pairing.Key, pairing.Outcome]) -> Row | str:
    """The payout that the line is tied to, or else why there is none."""
    if not named:
        return "it names no payout that stands"
    if len(feeds := {payout["feed"] for payout in named}) > 1:
        return f"{len(feeds)} feeds have that payout: give feed"
    if not line:
        return "its record_id is no credit in bank_lines"
    its = [(payout, outcomes[pairing.key_of(payout)]) for payout in named]
    free = [
        p for p, now in its if now.status in pairing.OPEN or (now.line != line and _gives_way(now, p, line))
    ]
    if not free:
        return f"that payout has {'come back' if its[0][1] == pairing.RETURNED else 'arrived'} already"
    # A batch may be paid in several parts, under one id.
    payout = min(free, key=lambda each: (abs(each["amount"] - line["amount"]), each["position"]))
    if any(each.line == line and not _gives_way(each, payout, line) for each in outcomes.values()):
        return "that line is another payout's already"
    return payout


def judged(state: RoutingState, due: DataFrame) -> list[Row]:
    """Each one's `applied` and `outcome`, and the `feed` and `transaction_id` of its payout."""
    asked = collect(due.select("decision", "record_id", "feed", "payout_id").orderBy("decision"))
    silver = union(part.select(*payouts.ENTRY) for part in state.silver_parts)
    standing = state.compute_once(payouts.standing(silver))
    lines = state.compute_once(lines_in_bronze(state.snapshot))
    amounts = union(
        rows.where(F.col(name).isin([each[name] for each in asked])).select(payouts.MONEY)
        for rows, name in ((standing, "payout_id"), (lines, "record_id"))
    )
    decided = payouts.decided_at(state.past)
    paid, credits = payouts.near(state.snapshot, standing, lines, amounts, decided)
    outcomes, by_id = pairing.match(paid, credits, decided), {line["record_id"]: line for line in credits}

    results = []
    for each in asked:
        named = [p for p in paid if p["payout_id"] == each["payout_id"] and each["feed"] in (None, p["feed"])]
        payout = _chosen(named, line := by_id.get(each["record_id"]), outcomes)
        if isinstance(payout, str) or not line:
            results.append(each | {"applied": False, "outcome": payout})
            continue
        # The others stay as they were before the batch's decisions, so a list that a person read holds good.
        outcomes[pairing.key_of(payout)] = pairing.Outcome("arrived", line, "decision")
        outcome = f"matched to {line['amount']:,.2f} {line['currency']} on {line['booking_date']}"
        results.append(
            each | {name: payout[name] for name in payouts.KEY} | {"applied": True, "outcome": outcome}
        )
    return results
