"""The immutable values that every other part exchanges."""
