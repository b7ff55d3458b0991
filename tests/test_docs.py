"""The examples in the docs run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_console(page, folder):
    script = re.sub(r"(?m)^\$ ", "", "".join(blocks(page, "console")))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_tutorial_runs(tmp_path):
    (tmp_path / "replay_data").symlink_to(ROOT / "replay_data")
    printed = run_console("docs/tutorial.md", tmp_path)
    assert "(-18%)" in printed
    assert "fault stuck" in printed


def test_the_bag_example_runs(tmp_path, real_data):
    (tmp_path / "test1.bag").symlink_to(real_data / "logs/husky/test1.bag")
    run_console("docs/bags.md", tmp_path)
    assert len((tmp_path / "estimates.csv").read_text().splitlines()) > 1000


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page):
    assert subprocess.check_output([sys.executable, "-c", "".join(blocks(page, "python"))], cwd=ROOT)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
