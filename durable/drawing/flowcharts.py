"""A graph as a Mermaid flowchart."""

import re

from durable.drawing.figures import Card, Drawable, Kind, figures_of
from durable.drawing.lettering import printable

_SHAPES: dict[Kind, tuple[str, str]] = {
    **dict.fromkeys(("trigger", "end", "failure", "restart"), ("([", "])")),
    **dict.fromkeys(("choice", "loop"), ("{{", "}}")),
    **dict.fromkeys(("wait", "approval"), ("(", ")")),
    **dict.fromkeys(("child", "fan"), ("[[", "]]")),
}
# Mermaid reads HTML and Markdown in a label, and finds "direction TB" even inside
# quotes. Letters and digits are safe, and so are spaces and joining marks between them.
_UNSAFE = re.compile(
    r"[^\w .,-]|(?<![^\W_])[_.-]|[_.-](?![^\W_])|(?<=www)\.|(?<=direction) |^ ", re.IGNORECASE
)
# It finds maths, icons, line breaks and its own placeholders even after decoding the escapes.
_TO_BREAK = re.compile(r"\$(?=\$)|:(?=fa-)|\\(?=n)|\ufb02(?=°)|¶(?=ß)")


def mermaid(graph: Drawable) -> str:
    """Write a graph, even one that fails validation, as the text of a Mermaid flowchart.

    `graph` is a dict or a `Path`. Raises `InvalidGraph` if it is no graph at all.
    """
    lines = ["flowchart TD"]
    ids: dict[str, str] = {}
    first = 0
    for number, figure in enumerate(figures_of(graph)):
        body = []
        for place, card in enumerate(figure.cards, first):
            ids[card.name] = f"n{place}"
            body.append(f"n{place}{_shape(card)}")
        for arrow in figure.arrows:
            line = "-.->" if arrow.outcome == "error" else "-->"
            label = f'|"{_escaped(arrow.label)}"|' if arrow.label else ""
            body.append(f"n{first + arrow.source} {line}{label} n{first + arrow.target}")
        first += len(figure.cards)
        if figure.parent is not None:
            opening = f'subgraph g{number}["{_escaped(figure.title)}"]'
            inside = [f"  {line}" for line in body]
            body = [opening, *inside, "end", f"{ids[figure.parent]} -.- g{number}"]
        lines += (f"  {line}" for line in body)
    return "\n".join(lines)


def _shape(card: Card) -> str:
    opening, closing = _SHAPES.get(card.kind, ("[", "]"))
    rows = filter(None, [card.title, card.caption, ", ".join(card.badges)])
    return f'{opening}"{"<br>".join(map(_escaped, rows))}"{closing}'


def _escaped(text: str) -> str:
    broken = _TO_BREAK.sub("\\g<0>\N{ZERO WIDTH SPACE}", printable(text))
    return _UNSAFE.sub(lambda found: f"#{ord(found[0])};", broken)
