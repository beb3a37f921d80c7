"""Choose the smallest change that clears the findings, and spell it as commands."""
