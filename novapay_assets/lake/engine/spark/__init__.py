"""The `spark` engine: Apache Spark with Delta Lake. Imported only where it is used."""
