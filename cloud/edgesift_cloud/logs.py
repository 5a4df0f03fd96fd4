"""Structured logs. No field ever holds a sample, a key, a token or the text of an error that might quote one."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("edgesift.server")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, "%s %s", event, fields, extra={"event": event, "fields": fields})


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log(event, logging.ERROR, error=type(error).__name__, frames=frames, **fields)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "process": record.process}
        # Of other libraries' records only the template is kept, because their arguments may quote a request.
        event = getattr(record, "event", f"{record.name}: {record.msg}")
        return json.dumps(head | {"event": event} | getattr(record, "fields", {}), default=str)


def log_json_lines() -> None:
    """Sends the process's logs to standard error, unless the application has set logging up itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    _logger.setLevel(_logger.level or logging.INFO)
