"""Groups alerts into cases, and keeps the queue that analysts work through."""
