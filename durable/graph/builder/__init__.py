"""Graphs written in Python. The classes besides `Graph` are here for annotations."""

from durable.graph.builder.expressions import Condition, Expression, Reference
from durable.graph.builder.graph import Graph
from durable.graph.builder.nodes import Node

__all__ = ["Condition", "Expression", "Graph", "Node", "Reference"]
