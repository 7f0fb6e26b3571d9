"""Where a home stands: `novapay status`, and the report, which is one HTML page."""
