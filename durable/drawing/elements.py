"""SVG elements. All text enters an image here, so none of it can become markup."""

import re
from functools import cache
from importlib.resources import files
from xml.etree.ElementTree import Element

from durable.drawing.lettering import pill_width, printable

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def add(
    parent: Element | None, tag: str, classes: str = "", text: str = "", **attributes: str | float
) -> Element:
    """Make an element inside `parent`. An underscore in an attribute's name is a hyphen."""
    element = Element(tag, {"class": classes} if classes else {})
    for name, value in attributes.items():
        written = (
            _NOT_IN_XML.sub(lambda found: printable(found[0]), value)
            if isinstance(value, str)
            else str(round(value, 1)).removesuffix(".0")
        )
        element.set(name.replace("_", "-"), written)
    element.text = printable(text)
    if parent is not None:
        parent.append(element)
    return element


def add_pill(
    parent: Element, classes: str, text: str, x: float, y: float, height: int, *, align: float = 0
) -> float:
    """Draw a word in a rounded box, and return its width. `align` is its share left of `x`."""
    width = pill_width(text, height)
    group, left = add(parent, "g", f"pill {classes}"), x - align * width
    add(group, "rect", x=left, y=y, width=width, height=height, rx=height / 2)
    add(group, "text", text=text, x=left + width / 2, y=y + height / 2 + 3.6)
    return width


@cache
def stylesheet() -> str:
    """Return the rules, which reach nothing outside a drawing on the page around it."""
    css = files(__package__).joinpath("style.css").read_text()
    light = dict(reversed(re.findall(r"(--[\w-]+): var\(--[\w-]+, (#\w+)\)", css)))
    # Image converters know no variables, and keep the plain value that comes first.
    css = re.sub(r"(\w+): var\((--[\w-]+)\);", lambda m: f"{m[1]}: {light[m[2]]}; {m[0]}", css)
    return " ".join(css.split())
