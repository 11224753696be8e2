"""A graph as an SVG image."""

from collections.abc import Mapping
from itertools import pairwise
from xml.etree.ElementTree import Element, tostring

from durable.drawing.cards import draw_card
from durable.drawing.elements import add, add_pill, stylesheet
from durable.drawing.figures import Arrow, Drawable, Figure, figures_of
from durable.drawing.layout import LABEL_HEIGHT, Layout, Route, lay_out
from durable.drawing.lettering import fitted
from durable.drawing.marks import Marks, NodeMark

_MARGIN, _HEADING, _HEAD = 28, 24, 7
_UNMARKED = NodeMark()


def svg(graph: Drawable, marks: Marks | None = None, *, title: str = "Workflow graph") -> str:
    """Draw a graph, even one that fails validation, as an `<svg>` for a file or an HTML page.

    `graph` is a dict or a `Path`, and `title` names the image for screen readers. Raises
    `InvalidGraph` if it is no graph at all, and `ConfigurationError` without the "web" extra.
    """
    marks = marks or Marks()
    figures = figures_of(graph)
    layouts = [lay_out(figure) for figure in figures]
    corners, width, height = _arrange(layouts)
    image = add(
        None,
        "svg",
        "durable-graph",
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width:.0f} {height:.0f}",
        role="graphics-document",
        aria_label=title,
    )
    add(image, "style").text = stylesheet()
    add(image, "rect", "canvas", width="100%", height="100%")
    taken = frozenset(marks.taken)
    changes = dict.fromkeys(marks.added, "added") | dict.fromkeys(marks.removed, "removed")
    for figure, layout, (x, y) in zip(figures, layouts, corners, strict=True):
        traced = any((figure.cards[a.source].name, a.outcome) in taken for a in figure.arrows)
        group = add(image, "g", "traced" * traced, transform=f"translate({x:.0f} {y:.0f})")
        if figure.parent is not None:
            _draw_frame(group, figure, layout)
        for arrow, route in zip(figure.arrows, layout.routes, strict=True):
            _draw_arrow(group, figure, arrow, route, taken, changes)
        # In reading order, which is also the order of the Tab key.
        cards = zip(layout.cards, figure.cards, strict=True)
        for place, card in sorted(cards, key=lambda pair: (pair[0].top, pair[0].x)):
            draw_card(group, card, place, marks.nodes.get(card.name, _UNMARKED))
    # As ASCII it means the same in any file, page or terminal.
    return tostring(image, encoding="unicode").encode("ascii", "xmlcharrefreplace").decode()


def _arrange(layouts: list[Layout]) -> tuple[list[tuple[float, float]], int, int]:
    """Stack the inline graphs in columns beside the first. Return their corners and the size."""
    main, *inline = layouts
    corners: list[tuple[float, float]] = [(_MARGIN, _MARGIN)]
    right, bottom = main.width + 2 * _MARGIN, main.height + 2 * _MARGIN
    left, top = right, float(_MARGIN)
    for layout in inline:
        height = layout.height + _HEADING + 3 * _MARGIN
        if top > _MARGIN and top + height > max(bottom, 900):
            left, top = right, _MARGIN
        corners.append((left + _MARGIN, top + _MARGIN + _HEADING))
        top += height
        right, bottom = max(right, left + layout.width + 3 * _MARGIN), max(bottom, top)
    return corners, round(right), round(bottom)


def _draw_frame(group: Element, figure: Figure, layout: Layout) -> None:
    width, height = layout.width + 2 * _MARGIN, layout.height + 2 * _MARGIN + _HEADING
    add(
        group, "rect", "frame", x=-_MARGIN, y=-_MARGIN - _HEADING, width=width, height=height, rx=14
    )
    heading = fitted(f"Inside {figure.title}", 12, width - 32)
    add(group, "text", "heading", heading, x=16 - _MARGIN, y=-_MARGIN)


def _draw_arrow(
    parent: Element,
    figure: Figure,
    arrow: Arrow,
    route: Route,
    taken: frozenset[tuple[str, str]],
    changes: Mapping[tuple[str, str, str], str],
) -> None:
    source, target = figure.cards[arrow.source], figure.cards[arrow.target]
    was_taken = (source.name, arrow.outcome) in taken
    change = changes.get((source.name, arrow.outcome, target.name), "")
    traits = {
        "error": arrow.outcome == "error",
        "back": route.back,
        "jump": route.jump,
        "taken": was_taken,
        change: bool(change),
    }
    group = add(
        parent,
        "g",
        " ".join(["edge", *(name for name, holds in traits.items() if holds)]),
        data_from=source.name,
        data_outcome=arrow.outcome,
        data_to=target.name,
        role="graphics-symbol",
    )
    story = f"{source.title}: {arrow.outcome} leads to {target.title}{' (taken)' * was_taken}"
    add(group, "title", text=f"{story} ({change})" if change else story)
    first, last = route.stretches[0], route.stretches[-1]
    # The line stops short of the arrowhead's tip, which its own width would blunt.
    start = first.top + _HEAD * route.back
    end = last.top - (0 if route.back or route.jump else _HEAD)
    add(group, "path", "line", d=_line(route, start, end))
    if not route.jump:
        x, tip, base = (first.x, first.top, start) if route.back else (last.x, last.top, end)
        add(group, "path", "head", d=f"M{x:.1f} {tip:.0f}L{x - 4:.1f} {base:.0f}h8z")
    if route.label:
        place = route.stretches[1]
        add_pill(group, "label", route.label, place.x, place.top, LABEL_HEIGHT, align=0.5)


def _line(route: Route, start: float, end: float) -> str:
    path = [f"M{route.stretches[0].x:.1f} {start:.0f}"]
    for upper, lower in pairwise(route.stretches):
        if abs(upper.x - lower.x) > 0.05:
            top, bottom = max(upper.bottom, start), min(lower.top, end)
            middle = (top + bottom) / 2
            path.append(
                f"V{top:.0f}C{upper.x:.1f} {middle:.0f} {lower.x:.1f} {middle:.0f} "
                f"{lower.x:.1f} {bottom:.0f}"
            )
    return "".join([*path, f"V{end:.0f}"])
