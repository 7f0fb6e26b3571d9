"""Measures a policy against labels (`backtest.py`), and learns one from them (`fit.py`)."""
