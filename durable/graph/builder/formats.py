"""Turning a `str.format` template into the format's own, whose braces hold paths."""

from string import Formatter
from typing import Any

from durable.graph.builder.expressions import Expression, path_of, refuse


class ReferenceFormatter(Formatter):
    """Fills in plain values at once, and leaves a path for each reference of `graph`."""

    def __init__(self, graph: object) -> None:
        self._graph = graph

    def write(self, template: str, args: tuple[object, ...], named: dict[str, object]) -> str:
        """Return the text of a `format` value."""
        try:
            return self.vformat(template, args, named)
        except (LookupError, ValueError) as error:
            refuse(
                f"the format {template!r:.60} does not fit its arguments ({error!r}). "
                'Write it as in g.format("Order {}", g.input.id).'
            )

    def parse(self, template: str) -> Any:
        return ((_doubled(text), *field) for text, *field in super().parse(template))

    def convert_field(self, value: object, conversion: str | None) -> Any:
        if conversion and isinstance(value, Expression):
            refuse(f'{value!r} is written as it is, so it takes no "!{conversion}".')
        return super().convert_field(value, conversion)

    def format_field(self, value: object, spec: str) -> str:
        if not isinstance(value, Expression):
            return _doubled(format(value, spec))
        if spec:
            refuse(f'{value!r} is written as it is, so it takes no ":{spec}".')
        path = path_of(value, self._graph)
        if _doubled(path) != path:
            refuse(f"{value!r} holds a brace, so it cannot be in a format. Use g.set(...) first.")
        return f"{{{path}}}"


def _doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
