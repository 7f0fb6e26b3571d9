"""NOVAPAY: a payments and fraud lakehouse."""

__version__ = "0.2.0"
