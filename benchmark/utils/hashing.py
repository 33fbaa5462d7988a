"""Content digests and checksums."""

import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

CHECKSUM_BYTES = 4


def append_checksum(content: bytes) -> bytes:
    """Return `content` followed by its CRC-32, for data that is written too often to fsync."""
    return content + zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")


def verify_and_strip_checksum(stored: bytes) -> bytes:
    """Return the content without its CRC-32, or b"" if it is corrupt or truncated."""
    content = stored[:-CHECKSUM_BYTES]
    return content if zlib.crc32(content) == int.from_bytes(stored[-CHECKSUM_BYTES:], "little") else b""


def hash_bytes(content: bytes | memoryview) -> bytes:
    """Return the first 16 bytes of the SHA-256 digest."""
    return hashlib.sha256(content).digest()[:16]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    """Return a stable 16-digit hexadecimal digest of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
