"""The commands for fraud analysts: the case queue, verdicts, lists, and testing a policy."""

from novapay_assets.cli.risk import backtest, cases, explain, lists, policy, replay, verdict

COMMANDS = (
    cases.cases,
    cases.case,
    explain.explain,
    verdict.verdict,
    lists.lists,
    replay.replay,
    backtest.backtest,
    policy.policy,
)
