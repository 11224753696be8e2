"""The documented limits, in one place."""

from datetime import timedelta

PAYLOAD_BYTES = 4 * 2**20
PAYLOAD_DEPTH = 64
BULK_BYTES = 256 * 2**20
# Escapes and indentation make a request larger than the value in it.
REQUEST_BYTES = 4 * PAYLOAD_BYTES
GRAPH_BYTES = 4 * 2**20
GRAPH_NODES = 5_000
DEFAULT_STEPS = 10_000
MOST_STEPS = 1_000_000
PURE_BYTES = 128 * 2**20
# Names, keys and correlations are indexed. Four of them must fit a B-tree entry of 2,704 bytes.
NAME_BYTES = 512
COMMENT_CHARACTERS = 10_000
NESTED_INSTANCES = 16
MAP_ITEMS = 100_000
MAP_RESULT_BYTES = 64 * 2**20
EVENT_RETENTION = timedelta(days=7)
