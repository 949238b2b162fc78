"""Blocks as Parquet files, whose names say what they hold and carry a checksum."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from jaxest.estimators.readings import STATUSES
from jaxest.studies.cells import Cell
from jaxest.studies.records import Block, Key

_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)-([0-9a-f]{8})\.parquet")


class BlockFile(NamedTuple):
    """A file that holds the replicates of a cell from `start` up to `stop`."""

    cell: str
    start: int
    stop: int
    checksum: int
    path: Path


def block_files(folder: Path) -> dict[str, list[BlockFile]]:
    """Each cell's files, in the order of their replicates."""
    found: dict[str, list[BlockFile]] = {}
    for path in sorted(folder.glob("*.parquet")):
        if match := _NAME.fullmatch(path.name):
            cell, start, stop, checksum = match.groups()
            file = BlockFile(cell, int(start), int(stop), int(checksum, 16), path)
            found.setdefault(cell, []).append(file)
    return found


def write_atomically(path: Path, content: Any, scratch: Path, *, durable: bool) -> None:
    """Write a file that is never seen half written. A `durable` one survives a power cut too."""
    try:
        with scratch.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_block(folder: Path, scratch: Path, cell: Cell, block: Block) -> None:
    """Store a block, with a row for each replicate and columns such as "mle/shape/estimate"."""
    count = block.stop - block.start

    def text(codes: np.ndarray, options: Any) -> Any:
        return pa.DictionaryArray.from_arrays(codes, list(options))

    columns = {
        "cell": text(np.zeros(count, np.int8), [cell.id]),
        "n": np.full(count, cell.n),
        "replicate": np.arange(block.start, block.stop),
    }
    keys = {}
    for key, column in block.columns.items():
        label = "/".join(filter(None, key[::-1]))
        while label in columns:
            label += "_"
        columns[label], keys[label] = (
            text(column, STATUSES) if key.field == "status" else column,
            key,
        )
    described = json.dumps({"columns": keys, "errors": block.errors})
    buffer = pa.BufferOutputStream()
    # Estimates are random bits, on which compression and dictionaries only spend time.
    pq.write_table(
        pa.table(columns, metadata={"jaxest": described}),
        buffer,
        compression="none",
        use_dictionary=["cell", "n", *(k for k, key in keys.items() if key.field == "status")],
        column_encoding={"replicate": "DELTA_BINARY_PACKED"},
        write_statistics=False,
    )
    content = buffer.getvalue()
    name = f"{cell.id}-{block.start:010}-{block.stop:010}-{zlib.crc32(content):08x}.parquet"
    # A block that a power cut tears fails its checksum, and costs less to redo than to sync.
    write_atomically(folder / name, content, scratch, durable=False)


def read_block(file: BlockFile) -> Block | None:
    """The block in a file, or None if the file is damaged."""
    content = file.path.read_bytes()
    if not content or zlib.crc32(content) != file.checksum:
        return None
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    placed = table["cell"][0].as_py(), table["replicate"][0].as_py(), len(table)
    if placed != (file.cell, file.start, file.stop - file.start):
        return None
    described, columns = json.loads(table.schema.metadata[b"jaxest"]), {}
    for label, parts in described["columns"].items():
        key, column = Key(*parts), table[label].combine_chunks()
        if key.field == "status":
            codes = np.array([STATUSES.index(s) for s in column.dictionary.to_pylist()], np.int8)
            columns[key] = codes[column.indices.to_numpy()]
        else:
            columns[key] = column.to_numpy()
    return Block(file.start, file.stop, columns, described["errors"])
