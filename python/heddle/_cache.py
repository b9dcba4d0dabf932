"""The compiler's answers, kept on disk for later processes.

An entry is one file: the SHA-256 of the rest, a line of JSON, and the code. It is renamed into
place, so writers need no lock, and one whose digest is wrong counts as absent.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from heddle._errors import ArgumentError

Entry = tuple[dict[str, Any], bytes]

_DEFAULT_MIB = 1024
_DIGEST_BYTES = hashlib.sha256().digest_size
# Entries, and what a writer that was killed has left. No other file is ours to remove.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.(entry|\w+\.partial)")


def _find_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    try:
        return Path(os.environ.get("HEDDLE_CACHE_DIR") or caches / "heddle").expanduser()
    except RuntimeError as error:
        raise FileNotFoundError("the user has no home") from error


def _find_limit() -> int:
    text = os.environ.get("HEDDLE_CACHE_MIB") or str(_DEFAULT_MIB)
    if not text.isdecimal():
        raise ArgumentError(f"HEDDLE_CACHE_MIB must be a whole number of MiB, not {text!r}")
    return int(text) << 20


def _read(path: Path) -> Entry | None:
    contents = path.read_bytes()
    digest, rest = contents[:_DIGEST_BYTES], contents[_DIGEST_BYTES:]
    if digest != hashlib.sha256(path.name.encode() + rest).digest():
        return None
    with suppress(OSError):
        os.utime(path)
    line, _, code = rest.partition(b"\n")
    return json.loads(line), code


def _write(path: Path, rest: bytes) -> None:
    # Entries are code that we run, so they are for their owner alone.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(".partial", f"{path.stem}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(hashlib.sha256(path.name.encode() + rest).digest() + rest)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _trim(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago."""
    files = []
    for path in folder.iterdir():
        with suppress(OSError):
            files += [(path.stat(), path)] if _OWN_NAME.fullmatch(path.name) else []
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        limit -= status.st_size
        if limit < 0:
            path.unlink(missing_ok=True)


def _locate(key: Sequence[bytes]) -> Path:
    name = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in key)).hexdigest()
    return _find_folder() / f"{name}.entry"


def find(key: Sequence[bytes]) -> Entry | None:
    with suppress(OSError):
        return _read(_locate(key)) if _find_limit() else None
    return None


def keep(key: Sequence[bytes], entry: Entry) -> None:
    """A folder that cannot be used costs only time."""
    answer, code = entry
    rest, limit = json.dumps(answer).encode() + b"\n" + code, _find_limit()
    if len(rest) < limit:
        with suppress(OSError):
            _write(path := _locate(key), rest)
            _trim(path.parent, limit)


def fetch(key: Sequence[bytes], make: Callable[[], Entry]) -> Entry:
    if (entry := find(key)) is None:
        keep(key, entry := make())
    return entry
