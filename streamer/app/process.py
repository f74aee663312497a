"""The process-wide setup of a server: a pending restore, the log file and resource limits."""

import logging
import logging.handlers
import resource
from pathlib import Path

from streamer.app import restore
from streamer.system.data_directory import RestartRequired
from streamer.system.memory import lock_memory
from streamer.text import escape_line

log = logging.getLogger("streamer")


def finish_pending_restore(directory: Path) -> bool:
    """Restart after applying a pending restore. Return False if one is pending but fails."""
    if not restore.is_ready(directory):
        return True
    try:
        restore.apply_pending(directory)
    except OSError as error:
        log.error("The backup cannot be restored: %s", escape_line(str(error)))
        return False
    raise RestartRequired  # The settings that were loaded may have been replaced.


def configure_process(log_path: Path) -> None:
    handler = logging.handlers.RotatingFileHandler(
        log_path, maxBytes=1 << 20, backupCount=2, encoding="utf-8", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.raiseExceptions = False  # A full disk is reported once, not for every line.
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, 8192)), hard_limit))
    lock_memory()
