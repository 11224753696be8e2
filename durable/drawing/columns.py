"""The order of things in each row of a figure, and how far apart they stand."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from durable.errors import ConfigurationError

_GAP = 24
_PASSES = 12
# Swapping neighbours removes a few more crossings, at a cost that large figures cannot bear.
_MOST_LINKS_TO_POLISH = 1_200


@dataclass(frozen=True, slots=True)
class Grid:
    """Each vertex's row and x, and the lines with a vertex added in every row that they cross."""

    rows: dict[int, int]
    xs: dict[int, float]
    lines: list[list[int]]
    width: float


def arrange(lines: list[list[int]], starts: list[int], widths: Mapping[int, float]) -> Grid:
    """Place the vertices, numbered from 0, which `lines` join downwards from `starts`."""
    try:
        from fast_sugiyama import from_edges
    except ImportError:
        raise ConfigurationError(
            'Drawing SVG needs the "web" extra. Install again with [web], or draw Mermaid.'
        ) from None
    links = [link for line in lines for link in pairwise(line)]
    root = len(widths)  # Above the starts, it joins the parts of a broken graph into one layout.
    ((positions, _, _, pieces),) = from_edges(
        [(root, start) for start in starts] + links,
        vertex_spacing=max(widths.values()) + _GAP,
        dummy_vertices=True,
        dummy_size=_GAP,
        ranking_type="up",
        transpose=len(links) <= _MOST_LINKS_TO_POLISH,
        check_layout=False,
    )
    points = sorted((int(vertex), point) for vertex, point in positions if vertex != root)
    levels = sorted({y for _, (_, y) in points}, reverse=True)
    numbers = {y: row for row, y in enumerate(levels)}
    rows = {vertex: numbers[y] for vertex, (_, y) in points}
    below = {int(upper): int(lower) for upper, lower in pieces or ()}
    whole = []
    for first, second, *rest in lines:
        line = [first, second]
        while rest and line[-1] != rest[0]:
            line.append(below[line[-1]])
        whole.append(line)
    halves = {vertex: widths.get(vertex, 0) / 2 for vertex in rows}
    xs = _tightened({vertex: x for vertex, (x, _) in points}, rows, whole, halves)
    left = min(x - halves[vertex] for vertex, x in xs.items())
    right = max(x + halves[vertex] for vertex, x in xs.items())
    return Grid(rows, {vertex: x - left for vertex, x in xs.items()}, whole, right - left)


def _tightened(
    xs: dict[int, float], rows: dict[int, int], lines: list[list[int]], halves: dict[int, float]
) -> dict[int, float]:
    """Close the room that the library leaves, since it takes every label to be as wide as a card.

    What it put on one vertical line moves as a block, towards whatever that is joined to.
    """
    block = {vertex: vertex for vertex in xs}
    links = sorted((link for line in lines for link in pairwise(line)), key=lambda k: rows[k[0]])
    for upper, lower in links:
        if xs[upper] == xs[lower]:
            block[lower] = block[upper]
    joined = defaultdict(list)
    for upper, lower in links:
        if block[upper] != block[lower]:
            joined[block[upper]].append(block[lower])
            joined[block[lower]].append(block[upper])
    lefts, rights = defaultdict(list), defaultdict(list)
    for left, right in pairwise(sorted(xs, key=lambda vertex: (rows[vertex], xs[vertex]))):
        if rows[left] == rows[right]:
            apart = halves[left] + _GAP + halves[right]
            lefts[block[right]].append((block[left], apart))
            rights[block[left]].append((block[right], apart))
    # Halfway between packing all to the left and all to the right is compact, and centred.
    order = sorted(set(block.values()), key=xs.__getitem__)
    west, east = _packed(order, lefts), _packed(order[::-1], rights)
    xs = {each: (west[each] - east[each]) / 2 for each in order}
    for _ in range(_PASSES):
        for moved, others in joined.items():
            least = max((xs[other] + apart for other, apart in lefts[moved]), default=-inf)
            most = min((xs[other] - apart for other, apart in rights[moved]), default=inf)
            xs[moved] = min(max(sum(xs[other] for other in others) / len(others), least), most)
    return {vertex: xs[head] for vertex, head in block.items()}


def _packed(order: list[int], before: Mapping[int, list[tuple[int, float]]]) -> dict[int, float]:
    """Return how far each block stands from one side, if all are pushed towards it."""
    far: dict[int, float] = {}
    for block in order:
        far[block] = max((far[other] + apart for other, apart in before[block]), default=0)
    return far
