"""Keeping a study on disk, so that it can be resumed, extended, and loaded without its code."""

import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

lazy import filelock

from jaxest.errors import DataError, ModelError
from jaxest.studies import manifests
from jaxest.studies.blockfiles import (
    BlockFile,
    block_files,
    read_block,
    write_atomically,
    write_block,
)
from jaxest.studies.cells import Setup
from jaxest.studies.manifests import Manifest, read_manifest
from jaxest.studies.outcomes import CellResult
from jaxest.studies.records import Block, gaps
from jaxest.studies.results import Study

_BLOCKS, _LOCK, _SCRATCH = "blocks", ".lock", ".writing"
# File managers leave these in any folder that they show.
_HARMLESS = {_LOCK, _SCRATCH, ".DS_Store", "Thumbs.db"}


@dataclass(frozen=True)
class Store:
    """A folder that this process alone is writing to."""

    folder: Path
    _writer: ThreadPoolExecutor
    _writing: list[Future[None]] = field(default_factory=list)

    def manifest(self) -> Manifest | None:
        """What is stored, or None if nothing is yet."""
        return read_manifest(self.folder) if (self.folder / manifests.NAME).exists() else None

    def keeping(
        self, blocks: Iterable[tuple[Setup, Block]], manifest: Manifest
    ) -> Iterator[tuple[Setup, Block]]:
        """The blocks, each of which is written while the next is computed."""
        places = self.folder / _BLOCKS, self.folder / _SCRATCH
        for i, (setup, block) in enumerate(blocks):
            # Not sooner, so that code which cannot run leaves no store that refuses its repair.
            if i == 0:
                self._write_manifest(manifest)
            self.flush()
            self._writing.append(self._writer.submit(write_block, *places, setup.cell, block))
            yield setup, block

    def _write_manifest(self, manifest: Manifest) -> None:
        path, content = self.folder / manifests.NAME, manifest.to_json().encode()
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content, self.folder / _SCRATCH, durable=True)
        (self.folder / _BLOCKS).mkdir(exist_ok=True)

    def flush(self) -> None:
        """Wait for the block that is being written."""
        try:
            if self._writing:
                self._writing.pop().result()
        except OSError as error:
            error.add_note(f"The blocks in {str(self.folder)!r} are safe: the same call resumes.")
            raise

    def fill(self, records: dict[str, Block]) -> dict[str, list[tuple[int, int]]]:
        """Copy what is stored into each cell's records, and return the stretches that are not."""
        files, missing = block_files(self.folder / _BLOCKS), {}
        for name, own in records.items():
            done, damaged = _read_into(own, files.get(name, []))
            for path in damaged:
                message = f"block {str(path)!r} is damaged, and will be computed again."
                warnings.warn(message, RuntimeWarning, stacklevel=4)
                path.unlink()
            missing[name] = gaps(done, own.stop)
        return missing


@contextmanager
def opened(path: Any) -> Iterator[Store]:
    """The store in a folder, locked until the end. The system frees the lock of a dead process."""
    folder = _folder(path)
    if folder.exists() and not folder.is_dir():
        raise DataError(f"store={str(folder)!r} is a file, but a store is a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    there = {entry.name for entry in folder.iterdir()} - _HARMLESS
    if there and manifests.NAME not in there:
        raise DataError(
            f"store={str(folder)!r} has files in it but no {manifests.NAME}, so it is not a stored "
            "study. Name a new or empty folder."
        )
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ModelError(
            f"another study is writing to {str(folder)!r}. Wait for it to end, or look at what it "
            "has so far with je.load_study."
        ) from None
    try:
        with ThreadPoolExecutor(1) as writer:
            yield (store := Store(folder, writer))
            store.flush()
    finally:
        lock.release()


def load_study(path: str | os.PathLike[str]) -> Study:
    """Open a stored study, which needs none of the code that made it. Nothing is written.

    Of a study that is running, was interrupted or has damaged blocks, it gives each cell's
    replicates up to the first that is missing, and warns.
    """
    folder = _folder(path)
    manifest, files = read_manifest(folder), block_files(folder / _BLOCKS)
    results, notes, wanted = [], [], 0
    for name, entry in manifest.entries.items():
        own = files.get(name, [])
        records = Block(0, min(entry.replicates, max((file.stop for file in own), default=0)))
        done, damaged = _read_into(records, own)
        notes += [f"Block {str(path)!r} is damaged, and was left out." for path in damaged]
        # Stopping at a gap keeps the numbering, and does not favour blocks that finish early.
        count = min([records.stop, *(start for start, _ in gaps(done, records.stop))])
        columns = {key: column[:count] for key, column in records.columns.items()}
        if count:
            records = replace(records, stop=count, columns=columns)
            results.append(CellResult(manifest.protocol, entry.cell, entry.yardstick, records))
        wanted += entry.replicates
    if (have := sum(result.replicates for result in results)) < wanted:
        notes.append(
            f"The study is unfinished: {have:,} of {wanted:,} replicates were loaded. The call "
            "that made it computes the rest."
        )
    if not results:
        raise DataError(f"{str(folder)!r} has no replicates to load. {' '.join(notes)}")
    if notes:
        warnings.warn(" ".join(notes), RuntimeWarning, stacklevel=2)
    return Study(_in_order(results), None, tuple(notes))


def _in_order(results: list[CellResult]) -> tuple[CellResult, ...]:
    """Cells that were added later go beside those with the same truth and settings."""
    cases = list(dict.fromkeys(result.cell.case for result in results))
    return tuple(sorted(results, key=lambda r: (r.cell.truth, cases.index(r.cell.case), r.cell.n)))


def _folder(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise DataError(f"a store is named by the path of a folder, not {path!r}.")
    return Path(path).expanduser().absolute()


def _read_into(records: Block, files: list[BlockFile]) -> tuple[list[tuple[int, int]], list[Path]]:
    """Copy files into a cell's records. Returns the stretches copied, and the damaged files."""
    done, damaged = [], []
    for file in files:
        if file.start < records.stop:
            if block := read_block(file):
                records.absorb(block)
                done.append((file.start, file.stop))
            else:
                damaged.append(file.path)
    return done, damaged
