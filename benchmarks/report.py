"""What a section finds, and printing it as Markdown."""

import os
import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import jax
import numpy as np

_PACKAGES = ("jaxest", "jax", "numpy", "optimistix", "iminuit", "statsmodels")


@dataclass(frozen=True)
class Table:
    """Rows that map the same column names to text or numbers."""

    caption: str
    rows: list[dict]

    def column(self, name):
        return np.array([row[name] for row in self.rows])

    def __str__(self):
        names = list(self.rows[0])
        lines = [names, ["---"] * len(names)]
        lines += [[_cell(row[name]) for name in names] for row in self.rows]
        return "\n".join([self.caption, "", *(f"| {' | '.join(line)} |" for line in lines)])


@dataclass(frozen=True)
class Target:
    """A figure and the bound that it should keep to.

    Attributes:
        required: A miss is a wrong result rather than a slow one, so the command fails.
    """

    what: str
    measured: float
    least: float | None = None
    most: float | None = None
    unit: str = "x"
    required: bool = False

    @property
    def met(self):
        return self.measured <= self.most if self.least is None else self.measured >= self.least

    def row(self):
        bound = f"at most {self.most:g}" if self.least is None else f"at least {self.least:g}"
        return {
            "What": self.what,
            "Target": bound + self.unit,
            "Measured": _cell(self.measured) + self.unit,
            "Result": "met" if self.met else "**missed**",
        }


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def machine():
    """The hardware and the versions, in a line."""
    processor, listing = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if listing.exists():
        names = [line for line in listing.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    versions = [
        f"{name} {found.version}"
        for name in _PACKAGES
        for found in list(metadata.distributions(name=name))[:1]
    ]
    return (
        f"{processor}, {os.process_cpu_count()} cores; JAX on {jax.device_count()} x "
        f"{jax.devices()[0].device_kind}; float64; Python {platform.python_version()}, "
        f"{', '.join(versions)}."
    )


def publish(sections):
    """Print each (title, findings) as it comes, then all the targets. Gives the exit status."""
    print(machine(), flush=True)
    targets = []
    for title, findings in sections:
        print(f"\n## {title}", flush=True)
        for finding in findings:
            if isinstance(finding, Target):
                targets.append(finding)
            else:
                print(f"\n{finding}", flush=True)
    if targets:
        print(f"\n{Table('## Targets', [target.row() for target in targets])}")
    return int(any(target.required and not target.met for target in targets))
