"""Opens and migrates the SQLite file, serialises access to it, and detects damage."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamer.errors import TonewatchError
from streamer.protocol.codec import DecodeError
from streamer.protocol.details import DetailedError
from streamer.storage import format1, schema

FILE_NAME = "history.sqlite"
DAMAGED = "damaged"  # A `detail_code`.
STORAGE_ERRORS = (sqlite3.Error, OSError, TonewatchError)

# A corrupt schema causes SQLITE_ERROR.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class DatabaseDamaged(DetailedError):
    def __init__(self, message: str) -> None:
        super().__init__(DAMAGED, message)


class Database:
    """Thread-safe. The file is opened on first use, so that a full disk cannot prevent startup."""

    def __init__(self, path: Path | str, read_only: bool = False) -> None:
        """With `read_only`, a file of an older format is migrated in memory and left unchanged."""
        self.path, self._read_only = path, read_only
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._has_opened = False
        self.damage: str | None = None  # The last error, until the file is replaced.

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def query(self, sql: str, *values: object) -> list[Any]:
        with self.detect_damage():
            return self._get_connection().execute(sql, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.detect_damage(), self._get_connection() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextlib.contextmanager
    def detect_damage(self) -> Iterator[None]:
        """Hold the lock, and convert errors from a corrupt file or row to `DatabaseDamaged`."""
        with self._lock:
            try:
                yield
            except (sqlite3.Error, DecodeError, UnicodeDecodeError) as error:
                if isinstance(self.path, Path):
                    self.close()  # Otherwise a connection that opened read-only would stay so.
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if isinstance(error, sqlite3.Error) and code not in _DAMAGE_CODES:
                    raise
                self.damage = str(error) if code or isinstance(error, DecodeError) else "bad text"
                raise DatabaseDamaged(f"{self.path} is damaged: {self.damage}") from error

    @contextlib.contextmanager
    def lock_for_replacement(self) -> Iterator[None]:
        """Hold the lock, with the connection closed, while the caller replaces the file."""
        with self._lock:
            self.close()
            yield
            self.damage = None

    def _check_exists(self) -> None:
        """Treat a deleted file as damage, like a truncated one."""
        if isinstance(self.path, Path) and not self.path.exists():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.path.touch(0o600)
            raise DecodeError("it was deleted, and an empty file took its place")

    def _get_connection(self) -> sqlite3.Connection:
        if self._has_opened and not self._read_only:
            self._check_exists()
        if self._connection is None:
            if isinstance(self.path, Path) and not self.path.exists():
                _create_file(self.path)
            elif isinstance(self.path, Path):
                _check_header(self.path)
            with contextlib.ExitStack() as cleanup:
                db = cleanup.enter_context(contextlib.closing(open_connection(self.path)))
                if (version := _get_version(db)) > schema.VERSION:
                    raise TonewatchError(
                        f"{self.path} was written by a newer Tonewatch; upgrade this one"
                    )
                if self._read_only and version < schema.VERSION:
                    db.backup(copy := open_connection(":memory:"))
                    db.close()
                    db = cleanup.enter_context(contextlib.closing(copy))
                _initialize_schema(db)
                cleanup.pop_all()
            self._connection, self._has_opened = db, True
        return self._connection


def open_connection(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    return db


def _check_header(path: Path) -> None:
    """Detect damage that SQLite would interpret as a new or a read-only file."""
    with path.open("rb") as file:
        header = file.read(20)
    if not header:
        raise DecodeError("the file is empty")
    if header.startswith(b"SQLite format 3") and header[18:19] > b"\2":
        raise DecodeError("its header forbids writing")


def _create_file(path: Path) -> None:
    """Create the tables under a temporary name, so that an empty `path` always means damage."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    temporary_path = path.with_suffix(".partial")
    try:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o600)
        with contextlib.closing(open_connection(temporary_path)) as db:
            _initialize_schema(db)
        temporary_path.rename(path)
    finally:
        for temporary_file in temporary_path, Path(f"{temporary_path}-journal"):
            with contextlib.suppress(OSError):
                temporary_file.unlink()


def _get_version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _initialize_schema(db: sqlite3.Connection) -> None:
    # Unlike a write-ahead log, a rollback journal can be read on a full disk. It is also empty
    # between writes, so it retains nothing of an erased record.
    for pragma in "journal_mode = TRUNCATE", "secure_delete = ON", "cache_size = -512":
        db.execute(f"PRAGMA {pragma}")
    if _get_version(db) == schema.VERSION:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _get_version(db) == 1:
            format1.migrate_database(db)
        elif _get_version(db) == 0:
            for statement in *schema.FORMAT1_TABLES, *schema.FORMAT2_ADDITIONS:
                db.execute(statement)
