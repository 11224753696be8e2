"""The rule of `settings.concurrency`: who runs under a key, who waits and who gives way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from json import dumps
from typing import NamedTuple

from durable.graph.model import Concurrency
from durable.payloads import Json


class Slot(NamedTuple):
    """What an instance needs before it may run. Versions may differ in their terms for one key."""

    key: str
    most: int
    on_conflict: str

    @classmethod
    def of(cls, terms: Concurrency, owner: str, definition: str, value: Json) -> "Slot":
        """Keys are the owner's and the definition's own. They compare as text, as ids do."""
        text = value if isinstance(value, str) else dumps(value, sort_keys=True)
        key = sha256(dumps([owner, definition, text]).encode()).hexdigest()[:32]
        return cls(key, terms.max, terms.on_conflict)

    @classmethod
    def parse(cls, text: str) -> "Slot":
        """Read what `text` wrote."""
        key, most, on_conflict = text.split()
        return cls(key, int(most), on_conflict)

    @property
    def text(self) -> str:
        """How it is stored."""
        return f"{self.key} {self.most} {self.on_conflict}"


class Contender(NamedTuple):
    """A live instance that holds a slot, or wants one."""

    id: str
    slot: Slot
    granted: bool
    new: bool


@dataclass(slots=True)
class Rulings:
    """Instance ids, by what becomes of them."""

    granted: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """They are cancelled. One that holds its slot keeps it until it has cleaned up."""


def rule(contenders: Sequence[Contender], rulings: Rulings) -> None:
    """Decide for the first contenders of one key, which are in the order that they came."""
    staying = list(contenders)
    if replacing := [c for c in contenders if c.new and c.slot.on_conflict == "replace"]:
        older = contenders[: max(contenders.index(replacing[-1]) + 1 - replacing[-1].slot.most, 0)]
        rulings.replaced += [c.id for c in older]
        staying = [c for c in older if c.granted] + staying[len(older) :]
    ahead = 0
    for contender in staying:
        if not contender.granted:
            if ahead < contender.slot.most:
                rulings.granted.append(contender.id)
            elif contender.slot.on_conflict == "skip":
                rulings.skipped.append(contender.id)
                continue
        ahead += 1
