"""What `import jaxest` costs, and that the changelog, the reference and CI keep in step."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import jaxest as je

ROOT = Path(__file__).parents[1]

IMPORTED_AFTER_JAX = """
import sys
import jax
before = set(sys.modules)
import jaxest
print(*set(sys.modules) - before)
"""


def test_importing_loads_no_library_but_jax_and_numpy():
    """pandas, matplotlib, pyarrow, jinja2, optax, SciPy and the rest wait for their first use."""
    modules = subprocess.check_output([sys.executable, "-c", IMPORTED_AFTER_JAX], text=True).split()
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    assert libraries - {"jax", "jaxlib", "numpy"} == {"jaxest"}


def test_the_changelog_starts_with_this_version():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    assert re.findall(r"^## (\d\S*)", changelog, re.MULTILINE)[0] == je.__version__


def test_ci_runs_the_readmes_test_command():
    readme, script = ((ROOT / name).read_text() for name in ("README.md", ".ci/run"))
    (command,) = re.findall(r"^```sh\n(.*pytest.*)$", readme, re.MULTILINE)
    assert command in [line.strip() for line in script.splitlines()]


def test_the_reference_has_every_public_name():
    pages = "".join(p.read_text() for p in (ROOT / "docs/reference").glob("*.md"))
    assert set(re.findall(r"^::: jaxest\.(\w+)$", pages, re.MULTILINE)) == set(je.__all__)


def test_every_public_name_has_a_docstring():
    """The reference leaves out what has none."""
    public = {name: getattr(je, name) for name in je.__all__}
    for prefix, module in list(public.items()):
        if isinstance(module, ModuleType):
            public |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    assert [name for name, value in public.items() if not value.__doc__] == []
