"""A lake or a landing on Google Cloud Storage. Imported only where one is."""
