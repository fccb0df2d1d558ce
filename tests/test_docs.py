import re
import shlex
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from opengait_gouda.cli.commands import app
from tools.benchmarks.__main__ import SUITES
from tools.benchmarks.results import with_tables
from tools.config_reference import PAGE, current

PAGES = [*PAGE.parent.glob("*.md"), *PAGE.parents[1].glob("*.md")]


def test_the_config_reference_is_the_codes():
    assert PAGE.read_text() == current(PAGE.read_text()), "run python -m tools.config_reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
    for tool in re.findall(r"python -m (tools[\w.]+)", text):
        assert find_spec(tool)
    for suites in re.findall(r"python -m tools\.benchmarks((?: [a-z_]+)+)", text):
        assert set(suites.split()) <= set(SUITES)
    assert with_tables(text) == text, "run python -m tools.benchmarks"
    for line in re.findall(r"^gouda (.*)", text.replace("\\\n", ""), re.M):
        command, *words = shlex.split(line, comments=True)
        shown = CliRunner().invoke(app, [command, "--help"])
        assert shown.exit_code == 0 and all(word in shown.output for word in words if word.startswith("--"))
