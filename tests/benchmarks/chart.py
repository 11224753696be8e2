"""The chart of docs/performance.md."""

COLOURS = {"durable": "#2f6fed", "Absurd": "#8b95a5", "DBOS": "#c3c9d4"}
LEFT, WIDEST, BAR = 90, 470, 17


def draw(speeds):
    """Return bars of each side's speed in each workload, as multiples of the best peer's."""
    scale = WIDEST / max(max(sides.values()) for sides in speeds.values())
    parts, y = ['<text x="12" y="24" font-weight="600">Speed, with the best peer as 1</text>'], 42
    for workload, sides in speeds.items():
        parts.append(f'<text x="12" y="{y + 13}" font-weight="600">{workload}</text>')
        for side, speed in sides.items():
            width, colour = speed * scale, COLOURS[side]
            parts += [
                f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="14" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6:.0f}" y="{y + 12}">{side} {speed:.1f}</text>',
            ]
            y += BAR
        y += 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y}" font-size="13" '
        f'font-family="sans-serif" fill="#1c2330">\n<rect width="680" height="{y}" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
