"""The shared study's plan, and ways to read back what a plot drew."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np

from jaxest.studies.records import Block, Key

SIZES, VARIANCES, REPLICATES = [5, 20], [1.0, 4.0], 400
ODD = "_a $x^$ <script>b</script>"


def line(ax, label):
    """The x and y of the line with this label."""
    (found,) = [one for one in ax.lines if one.get_label().startswith(label)]
    return found.get_xydata().T


def band(ax, x):
    """The ends of the first band at x."""
    corners = next(c for c in ax.collections if c.get_paths()).get_paths()[0].vertices
    heights = corners[np.isclose(corners[:, 0], x), 1]
    return heights.min(), heights.max()


def words(svg):
    """The lines of text in an image, joined by spaces."""
    return " ".join(
        "".join(e.itertext()) for e in ElementTree.fromstring(svg).findall(".//{*}text")
    )


def shown(ax):
    """The text that a reader sees."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    return words(file.getvalue())


def estimates(study, estimator, target, **which):
    return study.estimates(estimator=estimator, target=target, **which).estimate.to_numpy()


def with_estimates(study, half_width=1.0, **values):
    """The cell at n = 5 and var = 1, in which each estimator gave these values."""
    cell, count, columns = study.cell(n=5, var=1.0), len(values["mu"]), {}
    for name in study.protocol.estimators:
        columns[Key("status", "", name)] = np.zeros(count, np.int8)
        for target, own in values.items():
            fields = {"estimate": own, "low": own - half_width, "high": own + half_width}
            columns |= {Key(field, target, name): column for field, column in fields.items()}
    return replace(study, cells=(replace(cell, records=Block(0, count, columns)),))
