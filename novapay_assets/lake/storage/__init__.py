"""Plain files, on a local disk or on Google Cloud Storage."""
