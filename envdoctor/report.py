"""The result of a check, as Python callers get it.

Each renderer is imported where it is used, as a run needs only one of them.
"""

from __future__ import annotations

import json
from typing import Any

from envdoctor.model import codec
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.output.private_names import this_machine
from envdoctor.output.redact import for_sharing, for_terminal, plain


class Report(Diagnosis):
    """A verdict, ranked findings, a plan, and the facts behind them.

    The attributes hold real paths and names. The `to_` methods are for sharing, and leave them out
    unless `redact` is false; `str()` is the terminal's text.
    """

    __slots__ = ()

    def to_dict(self, *, redact: bool = True) -> dict[str, Any]:
        """Return the report as the dictionaries and lists of its JSON."""
        return {"schema_version": codec.SCHEMA_VERSION, **codec.encode(self._cleaned(redact))}

    def to_json(self, *, redact: bool = True) -> str:
        """Return the report as JSON, which `explain` and `compare` can open."""
        return json.dumps(self.to_dict(redact=redact), indent=1, check_circular=False) + "\n"

    def to_markdown(self, *, redact: bool = True) -> str:
        """Return the report as Markdown, to paste into an issue."""
        from envdoctor.output import markdown

        return markdown.render(self._cleaned(redact))

    def to_html(self, *, redact: bool = True) -> str:
        """Return the report as a web page that needs no other file."""
        from envdoctor.output import html

        return html.page(self._cleaned(redact))

    def _repr_html_(self, brief: bool = False) -> str:
        """Return the HTML that a notebook shows. It is redacted, as notebooks get shared."""
        from envdoctor.output import html

        return html.fragment(self._cleaned(redact=True), brief)

    def __str__(self) -> str:
        """Return the terminal's text, without colours."""
        from envdoctor.output import text

        return text.joined(text.render(for_terminal(self), text.DEFAULT_WIDTH))

    def __repr__(self) -> str:
        """Return the verdict and the findings' ids."""
        return f"<Report {self.verdict}: {[finding.id for finding in self.findings]}>"

    def _cleaned(self, redact: bool) -> Diagnosis:
        """Return a copy without secrets and, with `redact`, without personal details."""
        if not redact:
            return for_terminal(self)
        if not (self.snapshot.told or self.others):
            return for_sharing(self, this_machine())
        from envdoctor.engine import excerpts
        from envdoctor.knowledge import matrix

        return for_sharing(excerpts.shortened(self, matrix.load(), plain), this_machine())


def brief_text(report: Report) -> str:
    """Return the findings and the plan, for a place where the user did not ask for a report."""
    from envdoctor.output import text

    return text.joined(text.brief(for_terminal(report), text.DEFAULT_WIDTH))
