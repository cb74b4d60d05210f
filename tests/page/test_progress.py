"""What the page, the bars and `kreduce status` say of a job whose tasks are still running."""

import re

import msgspec
from playwright.sync_api import expect

from kreduce.model.spec import StepSpec
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_cli.job_status import describe
from kreduce_client.bars import notebook_bars
from kreduce_operator.coordinator import messages
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.page.state import Job
from tests.page.test_live import operator  # noqa: F401
from tests.page.test_where_time_goes import figure, live, report  # noqa: F401
from tests.scheduler.chains import Step

# ruff: noqa: F811


def advance(live, id, seconds, **account):
    Coordinator.now += seconds
    live.beat("b", pb.Running(id=messages.write_id(id), account=pb.Account(**account)))
    live.do(saved(live))


async def saved(live, **changes):
    coordinator = live.coordinator
    coordinator.configure(msgspec.structs.replace(coordinator.settings.spec, **changes))
    live.save()


def status_text(live):
    meta = {"namespace": "team", "name": "count", "creationTimestamp": "2026-01-01T00:00:00Z"}
    job = {"metadata": meta, "spec": {"output": {"path": "out"}}}
    return " ".join(describe(job | {"status": live.jobs["team/count"].status}).split())


def test_a_slow_job_shows_its_share_and_time_left_before_any_task_ends(tab, live):
    live.do(live.start_job(1, Step()))
    id = live.do(live.take("b"))
    advance(live, id, 20)  # the job's code loads a model
    advance(live, id, 1, records=10, share=0.025)
    advance(live, id, 9, records=100, share=0.25)
    tab.goto(live.url)
    expect(figure(tab, "Done of map-1")).to_have_text("25%")
    expect(figure(tab, "Records done")).to_have_text("100")
    expect(figure(tab, "Left")).to_have_text("about 30 s")
    expect(tab.locator("#graph .time")).to_have_text("30 s")
    expect(tab.locator("nav a")).to_contain_text("25% of map-1")
    assert "Progress: map-1: 25%, 100 records, about 30 s left" in status_text(live)
    shown = []
    watch = notebook_bars(lambda data, **_: shown.append(data["text/plain"]))
    watch(live.coordinator.progress().progress)
    assert f"{'█' * 7:░<30}  0/1  1 running, 25%, 100 records, about 30 s left" in shown[0]


def test_a_step_shows_its_workers_and_its_calls_beside_its_rate(tab, live):
    live.do(live.start_job(1, Step()))
    id = live.do(live.take("b"))
    live.do(saved(live, steps={"1": StepSpec(rate="50/s")}))
    advance(live, id, 1, calls=10)
    advance(live, id, 2, calls=106)
    tab.goto(live.url)
    expect(figure(tab, "Calls a second")).to_have_text("48 of 50/s")
    expect(tab.locator("#graph .workers")).to_have_text("1 worker")
    assert "48 calls/s of 50/s" in status_text(live)


def test_tasks_that_wait_count_by_the_pace_of_those_that_run(tab, live):
    live.do(live.start_job(3, Step()))
    advance(live, live.do(live.take("b")), 3, share=0.1)
    tab.goto(live.url)
    expect(figure(tab, "Left")).to_have_text("about 87 s")


def test_a_straggler_is_the_slowest_task_and_its_own_pace_gives_the_time_left(tab, live):
    live.do(live.start_job(1, *[Step(partitions=4)] * 6))
    while live.coordinator.scheduler.stage.name != "reduce-6":
        live.finish(bytes_read=1)
    tab.goto(live.url)
    expect(tab.get_by_label("Stage")).to_have_value(re.compile("map-6|reduce-5"))
    live.finish(3, seconds=1, bytes_read=1)
    hot = live.do(live.take("b"))
    for seconds in (90, 80):
        advance(live, hot, 10, share=1 - seconds / 100, size=1 << 20)
        expect(figure(tab, "Left")).to_have_text(f"about {seconds} s")
    expect(tab.locator(".stage").last).to_contain_text("slowest 20 s so far (task 3, running)")
    assert "reduce-6 3: 20.0 s so far" in status_text(live)
    expect(tab.get_by_label("Stage")).to_have_value("reduce-6")
    expect(tab.locator("#sizes .note")).to_contain_text("largest 1 MiB (task 3, running)")
    advance(live, hot, 60, share=1 - 80 / 100)
    expect(figure(tab, "Left")).to_have_count(0)  # it stands still, so nothing tells


def test_a_suspension_is_left_out_of_the_time_the_time_left_and_the_timeline(tab, live):
    live.do(live.start_job(20, Step()))
    live.finish(2, seconds=5)
    advance(live, live.do(live.take("b")), 4)
    live.do(saved(live, suspend=True))
    Coordinator.now += 1000
    live.do(saved(live, suspend=False))
    live.finish(2, seconds=5)
    times = {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:00:10Z"}
    status = live.jobs["team/count"].status | times | {"earlierSeconds": 14}
    live.jobs["team/count"] = Job(status, live.coordinator)
    tab.goto(live.url)
    expect(figure(tab, "Time")).to_have_text("24 s")
    assert "Time: 24s" in status_text(live)
    expect(figure(tab, "Left")).to_have_text("about 80 s")
    expect(tab.locator("#timeline > svg text").last).to_have_text("25 s")  # it began at 1
    expect(tab.locator(".suspension")).to_have_count(1)
    expect(tab.locator(".attempt.suspended")).to_have_attribute("data-tip", re.compile("after 4 s"))


def test_attempts_with_one_traceback_each_show_their_key(tab, live):
    live.do(live.start_job(2))
    for key, id in [(key, live.do(live.take("a"))) for key in "xy"]:
        failure = pb.Failure(reason="JobError", traceback="same", place=f"key {key}", printed=key)
        live.do(live.end("a", id, failure=failure))
    tab.goto(live.url)
    expect(tab.locator("#errors .quiet")).to_have_text(["on a, at key y", "on a, at key x"])
    expect(tab.get_by_label("Last lines printed")).to_have_count(2)
    expect(tab.get_by_label("Traceback")).to_have_count(1)


def test_a_task_that_timed_out_shows_its_last_lines(tab, tmp_path):
    code = """
        import threading

        def mapper(path, line):
            print("calling the service for", line)
            threading.Event().wait()
    """
    report(tab, tmp_path, code, ["a"], "--set=taskTimeoutSeconds=1", "--max-attempts=1", status=1)
    expect(tab.get_by_label("Last lines printed")).to_contain_text("calling the service for a")


def test_all_of_a_long_graph_and_of_its_stages_is_in_view(tab, live):
    live.do(live.start_job(1, *[Step(partitions=1)] * 14))
    tab.goto(live.url)
    expect(tab.locator(".node.Waiting")).to_have_count(13)
    assert tab.locator(".node rect").first.bounding_box()["width"] >= 180
    is_cut = "box => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight"
    assert not any(tab.locator(part).evaluate(is_cut) for part in ("#graph", "#stages"))
    assert tab.evaluate("document.documentElement.scrollWidth") == 1280


def test_a_loop_counts_the_tasks_of_its_round_and_an_empty_list_says_why(tab, live):
    live.do(live.start_job(1, Step(), Step(partitions=1, rounds=100)))
    live.finish(1 + 2 * 10)
    live.do(live.take("a"))
    tab.goto(live.url)
    expect(tab.locator("nav a")).to_contain_text("0/1 maps in round 11")
    colour = "element => getComputedStyle(element).getPropertyValue('--tone')"
    live.jobs["team/count"].status["phase"] = "Reducing"
    tone = tab.locator(".legend .reduce").first.evaluate(colour)
    assert tab.locator("header .Reducing").evaluate(colour) == tone
    tab.get_by_label("Filter").fill("typo")
    expect(tab.locator("#jobs")).to_have_text("No job matches “typo”.")
