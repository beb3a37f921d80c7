"""The compatibility matrix, and what follows from it."""
