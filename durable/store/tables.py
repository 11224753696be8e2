"""Which rows belong to an instance or to an owner. Deleting and exporting both go by these lists.

A new table with such rows needs a line here, and a test that reads the catalog fails without it.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Export:
    """How a table's rows appear in an owner's export. Only the columns named here do.

    `key` is unique, and orders the pages. The `json` columns hold encoded values.
    """

    record: str
    key: tuple[str, ...]
    columns: tuple[str, ...] = ()
    json: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Table:
    """`rows` is a condition on $1. Working state, which other rows determine, has no `export`."""

    name: str
    export: Export | None = None
    rows: str = "instance_id = ANY($1::uuid[])"
    is_lock: bool = False
    """Whether holding one of its rows lets a caller write for an instance, without its lock."""


_SIGNALS = "address = ANY(ARRAY(SELECT 'i:' || unnest($1::uuid[])))"
# A child that ends after its parent was deleted leaves a word that no fan will take.
_DELETED_PARENTS = """ARRAY(
    SELECT parent_id FROM durable.instances i WHERE id = ANY($1::uuid[]) AND fan_id IS NOT NULL
      AND NOT EXISTS (SELECT FROM durable.fans WHERE id = i.fan_id OFFSET 0))"""
_EVENT = ("sent_at", "name", "subject", "idempotency_key", "sent_by")

# Each list has the rows that refer to others first, which is the order to delete them in.

OF_INSTANCES = (
    Table("queue"),
    Table("waits"),
    Table("snapshots"),
    Table("consumptions"),
    Table("admissions", is_lock=True),
    Table("slots"),
    Table("terminations"),
    Table("fan_words", rows=f"instance_id = ANY($1::uuid[] || {_DELETED_PARENTS})"),
    Table("fan_items", Export("item", ("instance_id", "fan_id", "position"), json=("input",))),
    Table("fans", is_lock=True),
    Table(
        "deliveries", rows=f"event_id = ANY(ARRAY(SELECT id FROM durable.events WHERE {_SIGNALS}))"
    ),
    Table("events", Export("signal", ("id",), ("instance_id", *_EVENT), ("payload",)), _SIGNALS),
    Table(
        "approval_trail",
        Export(
            "audit_entry",
            ("instance_id", "request_id", "number"),
            ("at", "stage", "action", "user_id", "approvers"),
            ("comment",),
        ),
    ),
    Table(
        "approvers",
        Export(
            "approver", ("instance_id", "request_id", "stage", "user_id"), ("weight", "approved")
        ),
    ),
    Table(
        "approvals",
        Export(
            "approval",
            ("instance_id", "id"),
            ("node", "status", "stage", "excluded", "created_at", "expires_at", "closed_at"),
            ("title", "data", "stages"),
        ),
        is_lock=True,
    ),
    Table("outbox", Export("message", ("id",), ("instance_id", "topic"), ("payload",))),
    Table("checkpoints", Export("checkpoint", ("instance_id", "phase"), ("scope",), ("value",))),
    Table("markers", Export("once", ("instance_id", "scope", "name"), json=("result",))),
    Table("history", Export("history", ("instance_id", "seq"), json=("events",))),
    Table(
        "instances",
        Export(
            "instance",
            ("id",),
            (
                "definition",
                "(SELECT number FROM durable.versions WHERE id = version_id) AS version",
                "coalesce(status, 'live') AS status",
                *("subject", "started_by", "start_key", "parent_id", "created_at", "ended_at"),
            ),
            ("input", "start_input", "trigger", "ending"),
        ),
        "id = ANY($1::uuid[])",
    ),
)
"""$1 is an array of instance ids."""

_OWNED = "owner = $1 AND owner <> ''"  # The second half lets a generic plan use a partial index.
_EMITTED = f"EXISTS (SELECT FROM durable.events WHERE id = event_id AND {_OWNED})"
_CORRELATION = "substr(address, 3) AS correlation"
_REFUSAL = ("definition", "event", "subject", "correlation", "happened_at", "cause")

OF_OWNER = (
    Table("deliveries", rows=_EMITTED),
    Table("pending_starts", rows=_EMITTED),
    Table("events", Export("event", ("id",), (*_EVENT, _CORRELATION), ("payload",)), _OWNED),
    Table("refusals", Export("refusal", ("id",), _REFUSAL), _OWNED),
)
"""What an owner has besides instances and definitions. $1 is the owner."""

_DEFINED = f"definition_id = ANY(ARRAY(SELECT id FROM durable.definitions WHERE {_OWNED}))"

OF_DEFINITIONS = (
    Table("pending_starts", rows=_DEFINED),
    Table("schedule_lines", rows=_DEFINED),
    Table("schedules", rows=_DEFINED),
    Table("event_triggers", rows=_DEFINED),
    Table("hooks", rows=_DEFINED),
    Table("drafts", Export("draft", ("definition_id",), ("subject_type",), ("graph",)), _DEFINED),
    Table(
        "versions",
        Export("version", ("definition_id", "number"), ("subject_type", "created_at"), ("graph",)),
        _DEFINED,
    ),
    Table(
        "definitions",
        Export("definition", ("id",), ("key", "status", "name", "description", "created_at")),
        _OWNED,
    ),
)
"""An owner's definitions, which must outlast its instances. $1 is the owner."""
