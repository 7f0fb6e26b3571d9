"""Google Cloud Storage. This package is imported only if the lake or landing is a gs:// URL."""
