"""Settlement: what providers owe, whether their reports match the shop's sales, and where payouts are."""
