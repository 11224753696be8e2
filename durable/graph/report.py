"""The findings about one graph, as they are gathered."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

from durable.errors import Finding, InvalidGraph
from durable.graph.wording import dotted
from durable.payloads import storable

# Looking for near names is slow, and thousands of mistakes among thousands of nodes multiply it.
_NAMES_TO_COMPARE = 20_000
_LONGEST_NAME = 100
_MOST_FINDINGS = 10_000


@dataclass(slots=True)
class Report:
    """Gathers findings, and offers near names for as long as that stays cheap."""

    findings: list[Finding] = field(default_factory=list)
    allowance: int = _NAMES_TO_COMPARE

    def add(self, code: str, node: str | None, at: Iterable[str | int], message: str) -> None:
        """Record a finding. Raises `InvalidGraph` once there are more than anyone would read."""
        name = None if node is None else storable(node, 512)
        self.findings.append(Finding(code, name, dotted(at), message))
        if len(self.findings) >= _MOST_FINDINGS:
            self.raise_findings()

    def nearest(self, name: str, known: Collection[str]) -> str | None:
        """Return the known name that `name` is probably a slip for."""
        if self.allowance <= 0 or len(name) > _LONGEST_NAME:
            return None
        self.allowance -= len(known) * (1 + len(name) // 10)
        return next(iter(get_close_matches(name, known, n=1)), None)

    def suggest(self, name: str, known: Collection[str], prefix: str = "") -> str:
        """Return a sentence, with a leading space, that offers the nearest known name, or ""."""
        nearest = self.nearest(name, known)
        return "" if nearest is None else f' Did you mean "{prefix}{nearest}"?'

    def raise_findings(self) -> None:
        """Raise `InvalidGraph` if anything was found."""
        if self.findings:
            raise InvalidGraph(self.findings)
