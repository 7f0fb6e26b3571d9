"""Publishes the marts to BigQuery. This package is imported only if `bigquery.project` is set."""
