"""A persistent cache of byte strings in one SQLite file."""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from ..errors import LeafbenchError
from .hashing import append_checksum, verify_and_strip_checksum

_LOCK_TIMEOUT_SECONDS = 120


class KeyValueCache:
    """Safe for concurrent threads and processes. A corrupt value reads as missing, and a corrupt file is replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def read(self, key: bytes) -> bytes | None:
        """Return the value of `key`, or None if there is no intact value."""
        row = self._execute("SELECT CAST(value AS BLOB) FROM entries WHERE key = ?", key)
        content = verify_and_strip_checksum(row[0] or b"") if row else b""
        return content[len(key) :] if content.startswith(key) else None

    def write(self, key: bytes, value: bytes) -> None:
        # The checksum covers the key, so that a corrupt index cannot return the value of another key.
        self._execute("REPLACE INTO entries VALUES (?, ?)", key, append_checksum(key + value))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _execute(self, statement: str, *parameters: bytes) -> Any:
        """Return the first result row, or None."""
        with self._lock:
            try:
                return self._connect().execute(statement, parameters).fetchone()
            except sqlite3.DatabaseError as error:
                self.close()
                if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                    self._path.unlink(missing_ok=True)
                    return self._connect().execute(statement, parameters).fetchone()
                raise LeafbenchError(
                    f"The cache {self._path} is unusable: {error}. Delete it, or set LEAFBENCH_CACHE to another "
                    "directory."
                ) from error

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = sqlite3.connect(
                self._path, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True, check_same_thread=False
            )
            # Every value can be recomputed, so writes need no fsync. WAL mode fails on network file systems.
            self._connection.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;"
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)"
            )
        return self._connection
