"""Pictures of a graph: `svg` for pages and files, and `mermaid` for Markdown."""

from durable.drawing.flowcharts import mermaid
from durable.drawing.images import svg
from durable.drawing.marks import Counter, Marks, NodeMark, NodeState

__all__ = ["Counter", "Marks", "NodeMark", "NodeState", "mermaid", "svg"]
