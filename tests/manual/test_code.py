"""Every example runs, and so does each page of the manual, as one script of all its Python blocks.

A block that cannot run here stands under a comment, `<!-- not run: the reason -->`. Only its syntax
is checked.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README, QUICK_START = ROOT / "README.md", ROOT / "examples/quickstart.py"
PYTHON_BLOCK = re.compile(
    r"^(?P<excuse><!-- not run: .+? -->\n+)?```py\w*\n(?P<code>(?s:.*?))^```$", re.MULTILINE
)


PAGES = [
    page for page in [README, *sorted(ROOT.glob("docs/**/*.md"))] if "```py" in page.read_text()
]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def script_of(page):
    """The blocks that run, each on the lines that it has in the page, for the tracebacks' sake."""
    text, script = page.read_text(), ""
    blocks = list(PYTHON_BLOCK.finditer(text))
    assert len(blocks) == text.count("```py"), "a block is indented, has options or is not closed"
    for block in blocks:
        lines_above = text.count("\n", 0, block.start("code"))
        compile("\n" * lines_above + block["code"], page, "exec")
        if not block["excuse"]:
            script += "\n" * (lines_above - script.count("\n")) + block["code"]
    return script


def run(script, folder):
    """What the script prints, in a process and a folder of its own."""
    (folder / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("path", PAGES + EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_it_runs(path, tmp_path):
    printed = run(script_of(path) if path in PAGES else path.read_text(), tmp_path)
    if path in (README, QUICK_START):
        shown = README.read_text().split("```text\n")[1].split("```")[0].splitlines()
        lines = [line.rstrip() for line in printed.splitlines()]
        assert [line for line in shown if line not in ["...", *lines]] == []
