"""The commands of risk."""

from novapay_assets.cli.risk import backtest, cases, policy, replay

COMMANDS = (cases.explain, cases.verdict, replay.replay, backtest.backtest, policy.policy)
