"""A node in an SVG image: its outline, icon, words and marks."""

from typing import get_args
from xml.etree.ElementTree import Element

from durable.drawing.elements import add, add_pill
from durable.drawing.figures import Card, Kind
from durable.drawing.layout import CARD_WIDTH, Stretch
from durable.drawing.lettering import fitted
from durable.drawing.marks import NodeMark, NodeState

_TEXT_LEFT = 50
_RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13"
# Strokes on a grid of 16 by 16.
_ICONS: dict[Kind, str] = {
    "trigger": "M5 3l8 5l-8 5z",
    "end": "M3 8.5l3.5 3.5l6.5-7.5",
    "failure": "M4 4l8 8M12 4l-8 8",
    "restart": "M3 6.5a5.3 5.3 0 1 1 .5 4.5M2.5 2.5v4h4",
    "choice": "M8 2v5L3.5 11v3M8 7l4.5 4v3",
    "loop": "M2.5 8V7.5a3 3 0 0 1 3-3H13l-2.2-2.3M13.5 8v.5a3 3 0 0 1-3 3H3l2.2 2.3",
    "data": "M3.5 6h9M3.5 10h9",
    "wait": f"{_RING}M8 4.5V8l2.5 1.5",
    "approval": "M8 2a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 1 0 0-5.4M2.8 14a5.2 4.2 0 0 1 10.4 0",
    "effect": "M14 2L2 6.8l5 2.2l2.2 5zM14 2L7 9",
    "child": "M3 2.5v5a3 3 0 0 0 3 3h7.5M10.5 7.5l3 3l-3 3",
    "fan": "M8 2v12M2.5 14v-4a3 3 0 0 1 3-3h5a3 3 0 0 1 3 3v4",
    "step": "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
}
_TERMINALS = ("trigger", "end", "failure", "restart")


def draw_card(parent: Element, card: Card, place: Stretch, mark: NodeMark) -> None:
    """Draw a node at its place."""
    node = add(
        parent,
        "g",
        f"node kind-{card.kind}" + (f" marked is-{mark.state}" if mark.state else ""),
        data_node=card.name,
        transform=f"translate({place.x - CARD_WIDTH / 2:.1f} {place.top:.0f})",
        role="graphics-object",
    )
    counts = [f"{counter.count:,} {counter.label}" for counter in mark.counters]
    facts = [f"{card.title}: {card.caption}", *card.badges.values(), mark.state, *counts, mark.note]
    add(node, "title", text=" · ".join(filter(None, facts)))
    group = _linked(node, mark.link, card.title)
    _draw_outline(group, card.kind, place.bottom - place.top)
    is_round = card.kind in (*_TERMINALS, "choice", "loop")
    add(group, "rect", "tile", x=12, y=11, width=30, height=30, rx=15 if is_round else 8)
    add(group, "path", "icon", d=_ICONS[card.kind], transform="translate(19 18)")
    room = CARD_WIDTH - _TEXT_LEFT - 10
    add(group, "text", "name", fitted(card.title, 13.5, room), x=_TEXT_LEFT, y=23)
    add(group, "text", "caption", fitted(card.caption, 11, room), x=_TEXT_LEFT, y=39)
    left = _TEXT_LEFT - 1.0
    for badge in card.badges:
        left += add_pill(group, "badge", badge, left, 48, 16) + 3
    _draw_marks(node, mark)


def _linked(parent: Element, link: str | None, name: str) -> Element:
    return parent if link is None else add(parent, "a", href=link, aria_label=name)


def _draw_outline(group: Element, kind: Kind, height: float) -> None:
    if kind in ("choice", "loop"):
        side = CARD_WIDTH - 32
        outline = f"M16 0h{side}l18 26v{height - 52}l-18 26h-{side}l-18-26v-{height - 52}z"
        add(group, "path", "outline", d=outline)
        return
    if kind in ("fan", "child"):
        add(group, "rect", "behind", x=5, y=5, width=CARD_WIDTH, height=height, rx=10)
    radius = 26 if kind in _TERMINALS else 10
    add(group, "rect", "outline", width=CARD_WIDTH, height=height, rx=radius)


def _draw_marks(group: Element, mark: NodeMark) -> None:
    # A word as well as a colour, which not everyone can tell apart.
    if mark.state not in (None, "visited"):
        add_pill(group, f"tag is-{mark.state}", str(mark.state), -6, -10, 18)
    right = CARD_WIDTH + 8.0
    for counter in reversed(mark.counters):
        state = counter.state or (counter.label if counter.label in get_args(NodeState) else "")
        classes = f"tag is-{state}" if state else "tag"
        holder = _linked(group, counter.link, f"{counter.count:,} {counter.label}")
        right -= add_pill(holder, classes, _short(counter.count), right, -10, 18, align=1) + 3


def _short(count: int) -> str:
    """Keep a count narrow. The tooltip has all of it."""
    if count < 10_000:
        return str(count)
    return f"{count // 1_000}k" if count < 1_000_000 else f"{count / 1_000_000:.1f}M"
