"""Where a batch's rows go.

Each row is appended to a journal of JSON Lines as it arrives, so a kill loses none. A local
`.jsonl` output is its own journal; any other output is written from the journal at the end.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from eventcut.corpus.inputs import locate, reading
from eventcut.corpus.job import Row
from eventcut.errors import OutputError, needs_extra
from eventcut.model import cache_folder

FORMAT = 1
_ROW_START = b'{"path": '


class Store:
    def __init__(self, journal: BinaryIO, signature: str, rows: Iterable[Row], name: str) -> None:
        self._journal, self._stamp = journal, {"format": FORMAT, "job": signature}
        self._failed: dict[str, bool] = {}
        for row in rows:
            if row.get("job") != signature:
                raise OutputError(
                    f"{name} holds rows from another model or other options ({row.get('job')}). "
                    "Repeat that command to resume it, or choose another output."
                )
            self._failed[row["path"]] = "error" in row

    @property
    def errors(self) -> int:
        return sum(self._failed.values())

    def has(self, video: str) -> bool:
        return _printable(video) in self._failed

    def add(self, row: Row) -> None:
        row = row | {key: _printable(row[key]) for key in ("path", "error") if key in row}
        if row["path"] not in self._failed:
            self._failed[row["path"]] = "error" in row
            self._journal.write(_line(row | self._stamp))
            self._journal.flush()


@contextmanager
def open_store(output: str, signature: str, *, retry_errors: bool = False) -> Iterator[Store]:
    local = "://" not in output
    if local and output.endswith(".jsonl"):
        journal = Path(output)
    elif local:
        journal = Path(f"{output}.journal")
    else:
        journal = cache_folder() / f"{hashlib.sha256(output.encode()).hexdigest()[:16]}.journal"
    if not output.endswith(".jsonl"):
        with needs_extra("parquet"):  # Now, not after hours of work.
            import pyarrow  # noqa: F401
    journal.parent.mkdir(parents=True, exist_ok=True)
    with _alone(journal, output):
        if not journal.exists():
            _rewrite(journal, _published(output))
        _drop_torn_row(journal)
        if retry_errors:
            _rewrite(journal, (row for row in _rows(journal) if "error" not in row))
        with journal.open("ab") as file:
            yield Store(file, signature, _rows(journal), output)
        if journal != Path(output):
            _publish(journal, output)
            journal.unlink()


@contextmanager
def _alone(journal: Path, output: str) -> Iterator[None]:
    lock = journal.with_name(f".{journal.name}.lock")
    try:
        with FileLock(lock, blocking=False):
            yield
    except Timeout:
        raise OutputError(f"Another batch is writing {output}. Wait for it to end.") from None
    lock.unlink(missing_ok=True)


def _printable(text: str) -> str:
    """File names need not be UTF-8, but rows must."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _not_ours(name: object) -> OutputError:
    return OutputError(f"{name} exists and is not the output of a batch. Choose another output.")


def _parse(lines: Iterable[bytes], name: object) -> Iterator[Row]:
    for line in filter(bytes.strip, lines):
        try:
            row = json.loads(line)
        except ValueError:
            raise _not_ours(name) from None
        if not isinstance(row, dict) or row.get("format") != FORMAT or "path" not in row:
            raise _not_ours(name)
        yield row


def _rows(journal: Path) -> Iterator[Row]:
    with journal.open("rb") as file:
        yield from _parse(file, journal)


def _drop_torn_row(journal: Path) -> None:
    """A kill in mid-write leaves the start of a row at the end."""
    with journal.open("r+b") as file:
        last = b""
        for line in file:
            list(_parse([last], journal))  # Touch the file only if it is all ours.
            last = line
        if not last or last.endswith(b"\n"):
            return
        try:
            json.loads(last)
        except ValueError:
            if not _ROW_START.startswith(last[: len(_ROW_START)]):
                raise _not_ours(journal) from None
            file.truncate(file.tell() - len(last))
        else:  # Whole but for its line end.
            list(_parse([last], journal))
            file.write(b"\n")


def _rewrite(journal: Path, rows: Iterable[Row]) -> None:
    with tempfile.TemporaryDirectory(dir=journal.parent, prefix=".partial-") as scratch:
        with (partial := Path(scratch, "rows")).open("wb") as file:
            file.writelines(map(_line, rows))
        partial.replace(journal)


def _published(output: str) -> Iterator[Row]:
    """The rows of an earlier run that finished."""
    system, path = locate(output)
    with reading(output):
        if not system.exists(path):
            return
        with system.open(path) as file:
            if output.endswith(".jsonl"):
                yield from _parse(file, output)
            else:
                from eventcut.corpus import parquet

                yield from parquet.read(file, _not_ours(output))


def _publish(journal: Path, output: str) -> None:
    system, path = locate(output)
    with tempfile.TemporaryDirectory(dir=journal.parent, prefix=".partial-") as scratch:
        finished = journal
        if not output.endswith(".jsonl"):
            from eventcut.corpus import parquet

            parquet.write(_rows(journal), finished := Path(scratch, "rows"))
        if "://" not in output:
            finished.replace(path)
            return
        try:
            system.put_file(str(finished), path)
        except Exception as error:  # Each store has errors of its own.
            raise OutputError(
                f"Cannot write {output}: {error}. The rows are safe in {journal}; "
                "run the same command again to upload them."
            ) from error
