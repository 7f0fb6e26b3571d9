"""The journal that follows from the books, and what a controller signs at a close."""
