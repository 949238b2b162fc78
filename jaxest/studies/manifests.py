"""A store's manifest: what the study is, in JSON that needs none of the user's code."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxest.engine.fingerprints import Fingerprint
from jaxest.errors import DataError
from jaxest.studies.cells import Cell
from jaxest.studies.outcomes import Protocol, Yardstick
from jaxest.tables import Matrix

FORMAT = 1
NAME = "manifest.json"


@dataclass(frozen=True)
class Entry:
    """A stored cell, with the number of replicates that was asked for."""

    cell: Cell
    yardstick: Yardstick
    replicates: int


@dataclass(frozen=True)
class Manifest:
    """A study's protocol, the fingerprint of each part of its code, and its cells by id."""

    protocol: Protocol
    fingerprints: dict[str, Fingerprint]
    entries: dict[str, Entry]

    def extended(self, entries: list[Entry]) -> Manifest:
        """The manifest with these cells too. A truth keeps the position that it was stored at."""
        merged = dict(self.entries)
        truths = {entry.cell.values: entry.cell.truth for entry in merged.values()}
        for entry in entries:
            position = truths.setdefault(entry.cell.values, max(truths.values(), default=-1) + 1)
            old = merged.get(
                entry.cell.id, replace(entry, cell=replace(entry.cell, truth=position))
            )
            merged[entry.cell.id] = replace(old, replicates=max(old.replicates, entry.replicates))
        return replace(self, entries=merged)

    def to_json(self) -> str:
        """Standard JSON, with a line for each cell."""
        head = {
            "format": FORMAT,
            "protocol": asdict(self.protocol),
            "fingerprints": {name: one._asdict() for name, one in self.fingerprints.items()},
        }
        cells = ",\n".join(f"  {json.dumps(_encode(_cell(e)))}" for e in self.entries.values())
        return f'{json.dumps(head, indent=1)[:-2]},\n "cells": [\n{cells}\n ]\n}}\n'


def _cell(entry: Entry) -> dict[str, Any]:
    bound = entry.yardstick.bound
    return {
        "id": entry.cell.id,
        **asdict(entry.cell),
        "replicates": entry.replicates,
        "true": entry.yardstick.true,
        "bound": bound.values.tolist() if np.isfinite(bound.values).any() else None,
        "bound_mcse": bound.mcse.tolist() if np.any(bound.mcse > 0) else None,
        "no_bound": entry.yardstick.reason,
    }


def _encode(value: Any) -> Any:
    """Standard JSON has no NaN or infinity, so each is spelled out."""
    if isinstance(value, dict):
        return {name: _encode(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(entry) for entry in value]
    return (
        {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def _decode(value: dict[str, Any]) -> Any:
    return float(value["$float"]) if value.keys() == {"$float"} else value


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the store in a folder."""
    path = folder / NAME
    if not path.is_file():
        raise DataError(f"{str(folder)!r} is not a stored study: it has no {NAME}.")
    try:
        whole = json.loads(path.read_bytes(), object_hook=_decode)
        if whole["format"] != FORMAT:
            raise DataError(
                f"{str(folder)!r} is stored in format {whole['format']}, and this release reads "
                f"format {FORMAT}. Upgrade jaxest."
            )
        protocol = Protocol(**_tuples(whole["protocol"]))
        entries = {cell["id"]: _entry(cell, protocol) for cell in whole["cells"]}
        if not entries or any(name != entry.cell.id for name, entry in entries.items()):
            raise ValueError("its cells do not match their ids")
        prints = {name: Fingerprint(**one) for name, one in whole["fingerprints"].items()}
    except DataError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{str(path)!r} is damaged ({type(error).__name__}: {error}), so nothing tells what "
            "the blocks hold. Restore it, or start again in another folder."
        ) from None
    return Manifest(protocol, prints, entries)


def _tuples(given: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}


def _entry(stored: dict[str, Any], protocol: Protocol) -> Entry:
    cell = Cell(**_tuples({name: stored[name] for name in ("truth", "n", "settings", "values")}))
    square = (len(protocol.targets),) * 2
    values = np.full(square, np.nan) if stored["bound"] is None else np.array(stored["bound"])
    mcse = None if stored["bound_mcse"] is None else np.array(stored["bound_mcse"])
    yardstick = Yardstick(
        stored["true"], Matrix(values, protocol.targets, mcse), stored["no_bound"]
    )
    return Entry(cell, yardstick, stored["replicates"])
