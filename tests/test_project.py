"""Files that must stay in step with others."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kreduce.model.reasons import Reason

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_stubs_are_those_of_the_protocol(tmp_path):
    folder = Path("worker/kreduce/protocol")
    (tmp_path / folder).mkdir(parents=True)
    for proto in (ROOT / folder).glob("*.proto"):
        shutil.copy(proto, tmp_path / folder)
    make = ["make", "-f", ROOT / "Makefile", "protocol", f"BIN={Path(sys.executable).parent}"]
    subprocess.run(make, cwd=tmp_path, check=True, capture_output=True)
    made = sorted((tmp_path / folder).glob("*_pb2*"))
    assert len(made) == 4
    for path in made:
        assert path.read_text() == (ROOT / folder / path.name).read_text(), "run `make protocol`"


def test_troubleshooting_covers_every_reason():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
