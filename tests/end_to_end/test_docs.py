"""The manual's commands run, and print what it shows."""

import doctest
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest
from paths import ROOT

from tracedive.cli.main import COMMANDS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def sessions(page):
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    commands = [
        part for block in blocks for part in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]
    ]
    return [command.partition("\n")[::2] for command in commands]


def shows(shown, printed):
    """Spacing aside. `...` stands for anything left out, and the notices may all be left out."""
    parts = [re.escape(" ".join(part.split())) for part in re.split(r"\.\.\.|…", shown)]
    data = re.sub(r"^tracedive: .*", "", printed, flags=re.MULTILINE)
    return any(re.fullmatch(".*".join(parts), " ".join(text.split())) for text in (printed, data))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "checkout"
    folder.mkdir()
    for name in ("tests", "examples"):
        (folder / name).symlink_to(ROOT / name)
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("page", [page for page in PAGES if sessions(page)], ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, checkout, program):
    env = {**os.environ, "PATH": f"{Path(program).parent}:{os.environ['PATH']}"}
    for command, shown in sessions(page):
        done = subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], env=env, stdout=subprocess.PIPE, text=True)
        assert done.returncode in (0, 1) or shown.startswith("tracedive:"), done.stdout
        assert shows(shown, done.stdout.replace(f"{ROOT}/", "")), f"{command}\n{done.stdout}"


def test_a_page_must_show_all_of_the_output_in_its_order():
    assert shows("a  1\n...\nd 4…", "a 1\nb 2\nd 456\n")
    assert not any(shows(shown, "a 1\nb 2\nc 3") for shown in ("b 2\na 1\n...", "a 1\nc 3", "a 1\nb 2", "b 2\nc 3"))


def test_the_api_page_runs(checkout):
    text = (ROOT / "docs/reference/api.md").read_text().replace("```", "")
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "api.md", None, 0))
    assert (results.failed, results.attempted > 5) == (0, True)


def test_the_key_page_is_made_from_the_key_table():
    assert (ROOT / "docs/reference/keys.md").read_text() == runpy.run_path(ROOT / "scripts/key_page.py")["page"]()


def links(page):
    """Each as a file and an anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_and_page_is_listed():
    assert [name for name in COMMANDS if f"`{name}`" not in (ROOT / "docs/reference/commands.md").read_text()] == []
    contents = ROOT / "docs/README.md"
    assert set(PAGES[1:]) - {path for path, _ in links(contents)} == {contents}


def test_every_link_leads_somewhere_and_every_picture_is_shown():
    found = [link for page in (*PAGES, ROOT / "CHANGELOG.md", ROOT / "ARCHITECTURE.md") for link in links(page)]
    assert [path for path, _ in found if not path.exists()] == []
    assert [(path, anchor) for path, anchor in found if anchor and anchor not in anchors(path)] == []
    assert set(ROOT.glob("screenshots/*.svg")) <= {path for path, _ in found}
