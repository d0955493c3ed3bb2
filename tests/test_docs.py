"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from monitord.cli import parser_for
from monitord.daemon.config import load_for_scan
from tests.support import free_port, monitord
from tests.watches import record, sea

ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for folder in (".", "docs", "models", "deploy", "systemd")
    for path in sorted((ROOT / folder).glob("*.md"))
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.match(r"\s*(?:\S+/)?monitord (.*?)(?: [|>&].*)?$", line):
                yield shlex.split(found[1], comments=True)


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_examples_are_valid(page, tmp_path):
    for words in commands(page):
        if "--help" not in words:
            parser_for(words).parse_args(words)
    for block in blocks(page, "python"):
        compile(block, page.name, "exec")
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
        if not block.startswith(("# profile", "# recipe")):
            source = '[[source]]\nname = "a"\nkind = "soundcard"\ndetectors = ["whistle"]\n'
            (tmp_path / "example.toml").write_text(source * block.startswith("[source.") + block)
            load_for_scan(tmp_path / "example.toml")


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_first_watch_goes_as_its_page_says_and_an_outsider_can_check_its_chain(tmp_path, monkeypatch):
    page = ROOT / "docs/first-watch.md"
    monkeypatch.chdir(tmp_path)
    record(tmp_path, sea(70, [30])).rename("recording.wav")
    ports = f'[zmq]\nbind = "tcp://127.0.0.1:{free_port()}"\n[http]\nport = 0\n'
    Path("monitord.toml").write_text(blocks(page, "toml")[0] + ports)
    # These two need the reader's own gear.
    outcomes = {
        words[0]: monitord(*words) for words in commands(page) if not {"devices", "--live"} & set(words)
    }
    assert {name: outcome.code for name, outcome in outcomes.items() if outcome.code} == {}
    assert "fin whale" in outcomes["scan"].out
    assert "Did it miss one? No." in outcomes["verify"].out
    assert "fin whale" in outcomes["export"].out

    [check] = blocks(ROOT / "docs/auditing.md", "python")
    assert subprocess.run([sys.executable, "-c", check], cwd="watch").returncode == 0
    ledger = Path("watch/ledger.sqlite")
    ledger.write_bytes(ledger.read_bytes().replace(b"fin whale", b"sei whale"))
    assert subprocess.run([sys.executable, "-c", check], cwd="watch").returncode == 1
