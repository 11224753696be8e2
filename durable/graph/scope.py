"""What values and conditions can read."""

from dataclasses import dataclass, field

from durable.payloads import Json


class Unread(Exception):
    """Evaluation needs a fact from outside. Record it in `Scope.facts` and evaluate again."""

    def __init__(self, fact: str) -> None:
        super().__init__(fact)
        self.fact = fact


@dataclass(slots=True)
class Scope:
    """The data of one instance. `outputs` and `errors` hold each node's latest."""

    instance_id: str = ""
    input: Json = None
    trigger: Json = None
    vars: dict[str, Json] = field(default_factory=dict)
    outputs: dict[str, Json] = field(default_factory=dict)
    errors: dict[str, Json] = field(default_factory=dict)
    facts: dict[str, Json] = field(default_factory=dict)

    def fact(self, name: str) -> Json:
        """Return something read from outside, such as the time, or raise `Unread`."""
        try:
            return self.facts[name]
        except KeyError:
            raise Unread(name) from None
