"""Text or bytes to values."""
