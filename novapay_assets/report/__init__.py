"""One self-contained HTML page on the books, the backlog, the alerts and the latency."""
