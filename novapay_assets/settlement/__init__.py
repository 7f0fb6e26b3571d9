"""What providers owe, and whether their reports agree with themselves and with the shop."""
