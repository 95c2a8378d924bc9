"""Rows as Parquet, under one schema whatever the rows happen to hold."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, BinaryIO, get_args, get_origin

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from eventcut.corpus.job import Row
from eventcut.result import Result

_GROUP_ROWS = 2000


def _arrow_type(annotation: Any) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return _arrow_type(next(option for option in arguments if option is not NoneType))
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.struct({key: _arrow_type(arguments[1]) for key in get_args(arguments[0])})
    if origin is None and issubclass(annotation, BaseModel):
        return pa.struct(
            {name: _arrow_type(f.annotation) for name, f in annotation.model_fields.items()}
        )
    return {int: pa.int64(), float: pa.float64()}.get(annotation, pa.string())


SCHEMA = pa.schema(
    [
        ("path", pa.string()),
        ("error", pa.string()),
        *_arrow_type(Result),
        ("format", pa.int64()),
        ("job", pa.string()),
    ]
)


def write(rows: Iterator[Row], path: Path) -> None:
    with pq.ParquetWriter(path, SCHEMA) as writer:
        while group := list(islice(rows, _GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, SCHEMA))


def read(file: BinaryIO, not_ours: Exception) -> Iterator[Row]:
    try:
        table = pq.ParquetFile(file)
    except pa.ArrowInvalid:
        raise not_ours from None
    if table.schema_arrow.names != SCHEMA.names:  # Writing it again would drop added columns.
        raise not_ours
    for group in table.iter_batches(_GROUP_ROWS):
        for row in group.to_pylist():
            yield {key: value for key, value in row.items() if value is not None}
