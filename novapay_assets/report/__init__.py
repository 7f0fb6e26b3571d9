"""The state of a home, as `novapay status` prints it and as the HTML report shows it.

`contents.py` gathers the report's three sections from `health.py`, `money.py` and `cases.py`. `page.py`
renders them with the templates in `templates/report/`.
"""
