"""NOVAPAY: a payments and fraud lakehouse."""

__version__ = "0.3.0"
