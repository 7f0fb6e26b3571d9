"""Judges `match` decisions. They move no entry: the step that makes `payouts` follows those that applied."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from novapay_assets.bank.lines import lines_in_bronze
from novapay_assets.books import matching, payouts
from novapay_assets.books.silver.state import RoutingState
from novapay_assets.lake.frames import Row, collect, union


def _refusal(
    named: list[Row], line: Row | None, outcomes: dict[matching.Key, matching.Outcome]
) -> str | None:
    if not named:
        return "it names no payout that stands"
    if len(feeds := {payout["feed"] for payout in named}) > 1:
        return f"{len(feeds)} feeds have that payout: give feed"
    if not line:
        return "its record_id is no credit in bank_lines"
    if all((status := outcomes[matching.key_of(each)].status) not in matching.OPEN for each in named):
        return f"that payout has {'come back' if status == 'returned' else 'arrived'} already"
    if any(each.line and each.line["record_id"] == line["record_id"] for each in outcomes.values()):
        return "that line is another payout's already"
    return None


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
    outcomes, by_id = matching.match(paid, credits, decided), {line["record_id"]: line for line in credits}

    results = []
    for each in asked:
        named = [p for p in paid if p["payout_id"] == each["payout_id"] and each["feed"] in (None, p["feed"])]
        if refusal := _refusal(named, line := by_id.get(each["record_id"]), outcomes):
            results.append(each | {"applied": False, "outcome": refusal})
            continue
        assert line
        # A batch may be paid in several parts, under one id.
        payout = min(
            (p for p in named if outcomes[matching.key_of(p)].status in matching.OPEN),
            key=lambda p: (abs(p["amount"] - line["amount"]), p["position"]),
        )
        # The others stay as they were before the batch's decisions, so a list that a person read holds good.
        outcomes[matching.key_of(payout)] = matching.Outcome("arrived", line, "decision")
        outcome = f"matched to {line['amount']:,.2f} {line['currency']} on {line['booking_date']}"
        results.append(
            each | {name: payout[name] for name in payouts.KEY} | {"applied": True, "outcome": outcome}
        )
    return results
