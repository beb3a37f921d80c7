"""The matrix as a command loads it, which may be from the user's --matrix folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envdoctor.commands.errors import UsageError

if TYPE_CHECKING:
    from envdoctor.knowledge.matrix import Matrix


def load_matrix() -> Matrix:
    """Return the matrix, or raise UsageError if its files are faulty."""
    from envdoctor.knowledge import matrix  # A check starts its children before this import.

    try:
        return matrix.load()
    except ValueError as error:
        raise UsageError(f"the matrix cannot be used: {error}") from error
