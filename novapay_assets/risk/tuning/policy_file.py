"""Writes a fitted policy as TOML, with comments that say how it was learned and what each signal did."""

import json
import textwrap

from novapay_assets.formatting import counted
from novapay_assets.risk.tuning.fit import REVIEWS_PER_ALERT, Fitted
from novapay_assets.risk.tuning.learning import POINTS_PER_DOUBLING
from novapay_assets.risk.tuning.tally import by_signal


def _comment(*paragraphs: str) -> list[str]:
    return [f"# {line}" for paragraph in paragraphs for line in textwrap.wrap(paragraph, 108)]


def _table(name: str, values: dict[str, object]) -> list[str]:
    return [
        f"[{name}]",
        *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()),
    ]


def as_toml(fitted: Fitted, simulated: bool) -> str:
    policy, learned, (_, held_out) = fitted.final.policy, fitted.final.scored, fitted.report()
    lines = _comment(
        f"Learned by `novapay policy fit` from {learned.days[0]} to {learned.days[-1]}"
        f"{', on simulated data' if simulated else ''}: {learned.count():,} transactions, "
        f"{learned.count(True):,} of them fraud.",
        f"A first fit left out {held_out['from']} to {held_out['to']}, and was tried on those days: "
        f"{held_out['per_day']} alerts a day. Its {counted(held_out['alerts'], 'alert')} caught "
        f"{held_out['frauds']:,} of {counted(fitted.held_out.count(True), 'known fraud')}.",
        f"{POINTS_PER_DOUBLING} points double the odds of fraud. The thresholds are for up to "
        f"{counted(fitted.alerts_per_day, 'alert')} a day, "
        f"and {REVIEWS_PER_ALERT * fitted.alerts_per_day:,} reviews.",
        "To put this in force, save it as policy.toml.",
    )
    lines += [f"review = {policy.review}", f"alert = {policy.alert}"]
    for name, feature in policy.features.items():
        lines += ["", *_table(f"features.{name}", feature.model_dump(exclude_defaults=True))]
    for row in by_signal(learned, policy):
        name = row["signal"]
        fired = f"Fired on {counted(row['fired'], 'transaction')}, {row['frauds']:,} of them fraud."
        lines += ["", *_comment(*fitted.final.meanings[name], fired)]
        lines += _table(f"signals.{name}", policy.signals[name].model_dump(exclude_defaults=True))
    return "\n".join([*lines, ""])
