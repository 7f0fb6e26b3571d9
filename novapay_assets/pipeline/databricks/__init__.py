"""A Databricks workspace, and the package as its jobs install it. Imported only where it is used."""
