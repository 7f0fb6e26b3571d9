"""Fraud risk: scores each transaction under the policy, and supports the analysts who act on the scores.

Start at `risk_scores.py`, the step that a pass runs. It uses `features/`, `policy/` and `labels/`. `cases/`
(the queue), `review/` (explain and replay) and `tuning/` (backtest and fit) read the stored scores.
"""
