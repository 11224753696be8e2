"""Which emitted events a graph could ever hear, as far as can be told without running it."""

from collections.abc import Container
from dataclasses import dataclass, field

from durable.graph.builtins.fans import children_of
from durable.graph.values import form_of
from durable.machine.program import Program
from durable.payloads import Json


@dataclass(slots=True)
class Earshot:
    """The `names` of the events that a graph may wait for, where None stands for every name."""

    names: set[str | None] = field(default_factory=set)
    reaches_back: bool = False
    """A `since` duration may let it hear what was sent before it began."""
    definitions: set[str] = field(default_factory=set)
    """Those that it runs as children and waits for. They may need events on its behalf."""
    restarts: bool = False

    def hear_anything(self) -> None:
        """Allow for a wait of which nothing is known."""
        self.names.add(None)
        self.reaches_back = True


def earshot(program: Program, deaf: Container[str]) -> Earshot:
    """Read a graph and its inline graphs. `deaf` are the custom step types that cannot wait."""
    heard = Earshot()
    for kind, config in program.configs():
        if kind == "wait":
            events = config.get("events") or {}
            for listener in events.values() if events else [config]:
                _listen(heard, listener)
        elif kind == "end":
            heard.restarts |= "restart" in config
        elif kind == "start_workflow" and config.get("wait"):
            _wait_for(heard, config)
        elif "." in kind and kind not in deaf:
            heard.hear_anything()
        for child in children_of(kind, config).values():
            if "graph" not in child:
                _wait_for(heard, child)
        if "." not in kind and form_of(config):
            heard.hear_anything()
    return heard


def _listen(heard: Earshot, listener: Json) -> None:
    if form_of(listener):
        heard.hear_anything()
    elif "event" in listener:
        name, since = listener["event"], listener.get("since")
        heard.names.add(name if isinstance(name, str) else None)
        by_node = isinstance(since, dict) and "node" in since
        heard.reaches_back |= not (since in (None, "wait") or by_node)


def _wait_for(heard: Earshot, child: Json) -> None:
    if isinstance(key := child.get("definition"), str):
        heard.definitions.add(key)
    else:
        heard.hear_anything()
