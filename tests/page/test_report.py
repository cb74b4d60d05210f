"""`kreduce run --report`, read in Chromium."""

import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.command import kreduce, write_job
from tests.page.conftest import CLOSING_MARKUP, MARKUP

SKEWED = """
    import kreduce

    def mapper(path, line):
        kreduce.count("lines")
        yield int(line), "x" * (9000 if line == "2" else 10)

    def partitioner(key, n):
        return key % n

    def reducer(key, values):
        kreduce.count("huge", 2**62 + 1 if key == 0 else 0)
        yield key, len(list(values))
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_job(folder, SKEWED)
    (folder / "in").write_text("0\n1\n2\n3\n")
    flags = ["--split-size=2", "--reducers=3", "--workers=1", "--report=job.html"]
    done = kreduce("run", "job.py", "in", *flags, cwd=folder)
    assert sorted(done.stdout.splitlines()) == ["0\t1", "1\t1", "2\t1", "3\t1"]
    return (folder / "job.html").as_uri()


def test_a_report_shows_stages_attempts_sizes_and_exact_counters(tab, report):
    tab.goto(report)
    expect(tab.locator("header span")).to_have_text("Succeeded")
    expect(tab.locator(".stage .pair")).to_have_text(["map-14/4", "reduce-13/3"])
    expect(tab.locator(".attempt.map.succeeded")).to_have_count(4)
    expect(tab.locator(".attempt.reduce.succeeded")).to_have_count(3)
    expect(tab.locator("#timeline .worker")).to_have_text(["worker-1"])
    expect(tab.locator("#sizes rect")).to_have_count(3)
    expect(tab.locator("#sizes .note")).to_contain_text("KiB (task 2)")
    expect(tab.locator("#counters")).to_contain_text("huge4,611,686,018,427,387,905")
    assert tab.requested == [report]


def test_a_report_says_what_was_reused_and_why_the_rest_ran(tab, tmp_path):
    write_job(tmp_path, SKEWED)
    (tmp_path / "in").mkdir()
    for name in "01":
        (tmp_path / "in" / name).write_text(f"{name}\n")
        kreduce("run", "job.py", "in", "--cache=cache", "--report=job.html", cwd=tmp_path)
    tab.goto((tmp_path / "job.html").as_uri())
    expect(tab.locator(".stage.map")).to_contain_text(
        "1 reused from the cacheRun again: 1 new file"
    )
    expect(tab.locator(".node.Done")).to_contain_text("% reused")
    kreduce("run", "job.py", "in", "--cache=cache", "--report=job.html", cwd=tmp_path)
    tab.reload()
    expect(tab.get_by_label("1 Reused")).to_have_count(1)


def test_a_report_answers_pointing_choosing_and_zooming(tab, report):
    tab.goto(report)
    tab.get_by_label("Stage").select_option("map-1")
    expect(tab.locator("#sizes rect")).to_have_count(4)
    plan = tab.locator(".attempt.other").first
    plan.hover()
    expect(tab.locator("#tip")).to_contain_text("plan on worker-1")
    box = plan.bounding_box()
    tab.mouse.move(box["x"], box["y"] + 5)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 8, box["y"] + 5)
    tab.mouse.up()
    expect(tab.locator(".attempt.reduce")).to_have_count(0)
    tab.get_by_text("Show all").click()
    expect(tab.locator(".attempt.reduce")).to_have_count(3)


def test_the_page_follows_the_colour_scheme(tab, report):
    tab.goto(report)
    for scheme, ground in {"light": "rgb(244, 245, 247)", "dark": "rgb(14, 17, 22)"}.items():
        tab.emulate_media(color_scheme=scheme)
        expect(tab.locator("body")).to_have_css("background-color", ground)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, report, tmp_path):
    with open(report.removeprefix("file://")) as file:
        changed = file.read().replace("<body>", "<body><script>window.ran = true</script>")
    (tmp_path / "changed.html").write_text(changed)
    with browser.new_page() as tab:
        tab.goto((tmp_path / "changed.html").as_uri())
        expect(tab.locator("h1")).to_have_text("job.py")
        assert tab.evaluate("window.ran") is None


def test_a_failed_job_has_a_report_in_which_markup_stays_text(tab, tmp_path):
    source = f"""
        import kreduce

        def mapper(path, line):
            kreduce.count({CLOSING_MARKUP!r})
            yield line, 1

        def reducer(key, values):
            raise ValueError({CLOSING_MARKUP!r})
    """
    write_job(tmp_path, source, f"{MARKUP}.py")
    (tmp_path / "in").write_text("a\n")
    flags = ["--max-attempts=2", "--report=job.html"]
    kreduce("run", f"{MARKUP}.py", "in", *flags, cwd=tmp_path, status=1)
    tab.goto((tmp_path / "job.html").as_uri())
    expect(tab.locator("h1")).to_have_text(f"{MARKUP}.py")
    expect(tab.locator("header span")).to_have_text("Failed")
    expect(tab.locator("header p")).to_contain_text(CLOSING_MARKUP)
    expect(tab.locator("#counters")).to_contain_text(CLOSING_MARKUP)
    expect(tab.locator("#errors pre")).to_contain_text(f"ValueError: {CLOSING_MARKUP}")
    expect(tab.locator(".attempt.failed")).to_have_count(2)
    expect(tab.locator("img")).to_have_count(0)


@pytest.mark.parametrize("path", ["in", "missing/job.html", "folder.html", ""])
def test_a_bad_report_path_is_refused_before_any_work(tmp_path, path):
    (tmp_path / "in").write_text("a\n")
    (tmp_path / "folder.html").mkdir()
    done = kreduce("run", "wordcount", "in", "-o", "out", "--report", path, cwd=tmp_path, status=2)
    assert f"--report {path}: give a" in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["folder.html", "in"]
    assert (tmp_path / "in").read_text() == "a\n"


def test_a_run_without_a_report_loads_nothing_of_the_page(tmp_path):
    (tmp_path / "in").write_text("a\n")
    command = [sys.executable, "-X", "importtime", "-m", "kreduce_cli", "run", "wordcount", "in"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "kreduce_operator.coordinator.coordinator" in done.stderr
    assert "kreduce_operator.page" not in done.stderr
    assert "aiohttp" not in done.stderr


def test_the_graph_shows_each_step_with_its_state(tab, tmp_path):
    source = f"""
        from kreduce import Input, Output, Step, to

        def sort(path, line):
            yield to({MARKUP!r}, line, 1)

        first = Step(sort, source=Input("a"))
        broken = Step(lambda key, n: [(key, n / 0)], source=first[{MARKUP!r}], side={{"s": first}})
        last = Step(source=[broken, first])
        outputs = [Output(last, "all"), Output(first, "none")]
    """
    write_job(tmp_path, source)
    (tmp_path / "in").write_text("a\n")
    flags = ["--input=a=in", "--max-attempts=1", "--report=job.html"]
    kreduce("run", "job.py", *flags, cwd=tmp_path, status=1)
    tab.goto((tmp_path / "job.html").as_uri())
    nodes = tab.get_by_label("Steps").get_by_role("listitem")
    expect(nodes).to_have_count(6)
    assert [node.get_attribute("aria-label").strip() for node in nodes.all()] == [
        "input a",
        "first Done",
        "output none",
        "broken Failed",
        "last Waiting",
        "output all",
    ]
    expect(tab.locator(".edge")).to_have_count(7)
    expect(tab.locator(".edge.side")).to_have_count(1)


def test_a_loop_that_does_not_end_is_the_step_that_failed(tab, tmp_path):
    write_job(tmp_path, "from kreduce import *\nsteps = [Repeat(Step(), lambda _: False, 2)]")
    kreduce("run", "job.py", "job.py", "--report=job.html", cwd=tmp_path, status=1)
    tab.goto((tmp_path / "job.html").as_uri())
    expect(tab.get_by_label("1 Failed, round 2")).to_have_count(1)
