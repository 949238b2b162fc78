"""The wheel, built from the source distribution, holds the whole package and nothing else."""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import jaxest as je

ROOT = Path(__file__).parents[2]


def test_the_wheel_is_whole(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    with ZipFile(tmp_path / f"jaxest-{je.__version__}-py3-none-any.whl") as wheel:
        shipped = set(wheel.namelist())
    metadata = {name for name in shipped if ".dist-info/" in name}
    source = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "jaxest").rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert shipped - metadata == source
    assert {"jaxest/py.typed", "jaxest/reporting/report.html"} <= shipped
    assert any(name.endswith("/LICENSE") for name in metadata)
