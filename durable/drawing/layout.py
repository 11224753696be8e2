"""Where cards and arrows go: in rows from top to bottom, with a row of labels between each two.

Every arrow passes through a place of its own in the row of labels, so no label covers anything.
An arrow that would be too long to follow is a jump: it stops at its label, which names its target.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from durable.drawing.columns import Grid, arrange
from durable.drawing.figures import Arrow, Card, Figure
from durable.drawing.lettering import fitted, pill_width
from durable.graph.traversal import finishing_order

CARD_WIDTH = 216
LABEL_HEIGHT = 20

_LABEL_ROOM = 184
# How far from a card's middle a line can meet it. The top's corners are kept for marks.
_BOTTOM_REACH, _TOP_REACH, _PORT_GAP = 80, 64, 18
_SLACK = 5  # A bend smaller than this looks like a mistake.
_LONGEST_SPAN = 20
# Where many arrows meet, as "error" edges do, each long one would add a lane to the whole figure.
_CROWD, _LONGEST_SPAN_IN_A_CROWD = 4, 2
# The time to untangle lines grows faster than their length. This keeps it to a few seconds.
_MOST_ROWS_CROSSED = 8_000


@dataclass(frozen=True, slots=True)
class Stretch:
    """A vertical piece of the figure: a card's axis, or a line's way through one row."""

    x: float
    top: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Route:
    """An arrow's line, from top to bottom. With `back`, it points up."""

    stretches: Sequence[Stretch]
    back: bool
    jump: bool
    label: str
    """It goes on the second stretch."""


@dataclass(frozen=True, slots=True)
class Layout:
    """The places of a figure's cards and arrows, in their order."""

    cards: list[Stretch]
    routes: list[Route]
    width: float
    height: float


def lay_out(figure: Figure) -> Layout:
    """Place a figure, with its top left corner at the origin."""
    cards, arrows = figure.cards, figure.arrows
    if not cards:
        return Layout([], [], CARD_WIDTH, 0)
    ranks = _ranks(figure)
    jumps = _jumps(arrows, ranks)
    backs = [ranks[arrow.target] <= ranks[arrow.source] for arrow in arrows]
    # Cards are numbered first, then labels. Lines run downwards, whichever way they point.
    lines = []
    for label, (arrow, back, jump) in enumerate(zip(arrows, backs, jumps, strict=True), len(cards)):
        line = [arrow.source, label, arrow.target]
        lines.append(line[:2] if jump else line[::-1] if back else line)
    labels = [_label(figure, arrow, jump) for arrow, jump in zip(arrows, jumps, strict=True)]
    widths = [CARD_WIDTH] * len(cards) + [pill_width(t, LABEL_HEIGHT) if t else 0 for t in labels]
    heights = [*map(_height, cards), *(LABEL_HEIGHT if label else 0 for label in labels)]
    starts = [card for card, rank in enumerate(ranks) if rank == 0]
    grid = arrange(lines, starts, dict(enumerate(widths)))
    lanes = _lanes(grid, heights)
    placed = [replace(lanes[n], bottom=lanes[n].top + heights[n]) for n in range(len(cards))]
    leaving = _ports(grid, [line[:2] for line in grid.lines], _BOTTOM_REACH)
    arriving = _ports(grid, [line[:-3:-1] for line in grid.lines if line[2:]], _TOP_REACH)
    routes = []
    for line, back, jump, text in zip(grid.lines, backs, jumps, labels, strict=True):
        stretches = [lanes[vertex] for vertex in line]
        upper, lower = stretches[0], stretches[-1]
        stretches[0] = Stretch(leaving[line[1]], placed[line[0]].bottom, upper.bottom)
        if not jump:
            stretches[-1] = Stretch(arriving[line[-2]], lower.top, lower.top)
        routes.append(Route(stretches, back and not jump, jump, text))
    return Layout(placed, routes, grid.width, max(lane.bottom for lane in lanes.values()))


def _label(figure: Figure, arrow: Arrow, jump: bool) -> str:
    if not jump:
        return fitted(arrow.label, 11, _LABEL_ROOM)
    text = f"{fitted(arrow.label, 11, _LABEL_ROOM / 2)} → {figure.cards[arrow.target].title}"
    return fitted(text.lstrip(), 11, _LABEL_ROOM)


def _height(card: Card) -> int:
    return 74 if card.badges else 52


def _ranks(figure: Figure) -> list[int]:
    """Return each card's row: its longest way from a start, with the edges that loop left out."""
    order = sorted(range(len(figure.cards)), key=lambda card: figure.cards[card].kind != "trigger")
    links: dict[int, list[int]] = {card: [] for card in order}
    for arrow in figure.arrows:
        links[arrow.source].append(arrow.target)
    ranks, done = [0] * len(order), set()
    for card in reversed(finishing_order(links, order)):
        done.add(card)
        for target in links[card]:
            if target not in done:
                ranks[target] = max(ranks[target], ranks[card] + 1)
    return ranks


def _jumps(arrows: list[Arrow], ranks: list[int]) -> list[bool]:
    arriving = Counter(arrow.target for arrow in arrows)
    spans = [ranks[arrow.target] - ranks[arrow.source] for arrow in arrows]
    jumps = []
    for arrow, span in zip(arrows, spans, strict=True):
        longest = _LONGEST_SPAN_IN_A_CROWD if arriving[arrow.target] > _CROWD else _LONGEST_SPAN
        jumps.append(not 0 < abs(span) <= longest)
    crossed = sum(abs(span) for span, jump in zip(spans, jumps, strict=True) if not jump)
    if crossed <= _MOST_ROWS_CROSSED:
        return jumps
    # One line into each card makes a tree, which has nothing to untangle.
    kept = {arrows[index].target: index for index, span in enumerate(spans) if span == 1}
    return [kept.get(arrow.target) != index for index, arrow in enumerate(arrows)]


def _lanes(grid: Grid, heights: list[int]) -> dict[int, Stretch]:
    """Give each row the height of what it holds, and leave more room where lines swing far."""
    xs, rows = grid.xs, grid.rows
    tallest, swing = defaultdict[int, float](float), defaultdict[int, float](float)
    for vertex, height in enumerate(heights):
        tallest[rows[vertex]] = max(tallest[rows[vertex]], height)
    for line in grid.lines:
        for upper, lower in pairwise(line):
            swing[rows[upper]] = max(swing[rows[upper]], abs(xs[upper] - xs[lower]))
    tops = [0.0]
    for row in range(max(rows.values())):
        tops.append(tops[-1] + tallest[row] + round(min(20 + swing[row] / 6, 110)))
    return {
        vertex: Stretch(xs[vertex], tops[row], tops[row] + tallest[row])
        for vertex, row in rows.items()
    }


def _ports(grid: Grid, ends: list[list[int]], reach: float) -> dict[int, float]:
    """Return where the line from each vertex meets its card: head on if it can, and apart."""
    sides = defaultdict(list)
    for card, vertex in sorted(ends, key=lambda end: grid.xs[end[1]]):
        sides[card].append(vertex)
    ports = {}
    for card, vertices in sides.items():
        gap = min(_PORT_GAP, 2 * reach / len(vertices))
        least, most = grid.xs[card] - reach, grid.xs[card] + reach - gap * (len(vertices) - 1)
        for vertex in vertices:
            x = grid.xs[vertex]
            ports[vertex] = x if least - _SLACK < x < most + _SLACK else min(max(x, least), most)
            least, most = ports[vertex] + gap, most + gap
    return ports
