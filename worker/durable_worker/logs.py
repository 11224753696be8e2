"""A worker's log lines: for people, or as JSON for machines."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from typing import Literal

from durable.runtime.telemetry.logs import add_log_fields

LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def configure_logging(format: LogFormat, level: LogLevel) -> None:
    """Send every logger's records to stderr."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter())
    handler.addFilter(add_log_fields)
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)


def fields_of(record: logging.LogRecord) -> dict[str, object]:
    """Return what has been added to a record, as by `extra`."""
    return {k: v for k, v in vars(record).items() if k not in _STANDARD_FIELDS and v is not None}


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f"  {name}={value}" for name, value in fields_of(record).items())
        fields = fields.replace("\n", "\\n")
        first, *rest = super().format(record).split("\n")
        head = f"{self.formatTime(record)} {record.levelname:<7} [{record.process}] {first}{fields}"
        # A message may quote a payload, which must neither pass for a line nor drive the terminal.
        return _CONTROL.sub(lambda found: repr(found[0])[1:-1], "\n    ".join([head, *rest]))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = fields_of(record) | {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)
