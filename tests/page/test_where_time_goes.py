"""The cases in which a page could mislead: each as a user would meet it, in Chromium."""

import re
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from playwright.sync_api import expect

from kreduce.model.reasons import Reason
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.coordinator import messages
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.page.state import Job
from tests.command import kreduce, write_job
from tests.page.test_live import operator  # noqa: F401
from tests.scheduler.chains import Step

KIB = 1 << 10


@pytest.fixture
def live(operator, monkeypatch):  # noqa: F811
    """Its clock moves when the test sets it, and no lease runs out."""
    monkeypatch.setattr("kreduce_operator.scheduler.roster.LEASE_SECONDS", 1e9)
    monkeypatch.setattr("kreduce_operator.scheduler.scheduler.LEASE_SECONDS", 1e9)

    def finish(count=1, seconds=0, **result):
        for _ in range(count):
            id = operator.do(operator.take("a"))
            Coordinator.now += seconds
            operator.do(operator.end("a", id, result=pb.Result(**result)))

    async def beat(worker, *running):
        operator.coordinator.heartbeat(pb.HeartbeatRequest(worker=worker, running=running))

    operator.finish = finish
    operator.beat = lambda *arguments: operator.do(beat(*arguments))
    return operator


def figure(tab, name):
    return tab.locator("#figures div", has=tab.get_by_text(name)).locator("dd")


def report(tab, folder, code, lines, *flags, status=0):
    write_job(folder, code)
    (folder / "in").write_text("".join(f"{line}\n" for line in lines))
    kreduce("run", "job.py", "in", "-oout", "--report=job.html", *flags, cwd=folder, status=status)
    tab.goto((folder / "job.html").as_uri())


def test_a_hot_partition_stands_out_while_it_runs_and_if_it_fails(tab, live):
    live.do(live.start_job(1, Step(partitions=7)))
    live.finish(5, bytes_read=300 * KIB)
    hot = live.do(live.take("b"))
    live.finish(bytes_read=314 * KIB)
    live.beat("b", pb.Running(id=messages.write_id(hot), account=pb.Account(size=9728 * KIB)))
    tab.goto(live.url)
    expect(tab.locator("#sizes .note")).to_contain_text("9.5 MiB (task 4, running), of the 6 of 7")
    expect(tab.locator("#sizes rect.running")).to_have_attribute("x", "4.08")
    expect(tab.locator("#sizes rect.running")).to_have_attribute("y", "0")
    live.do(live.end("b", hot, failure=pb.Failure(reason="OutOfMemory")))
    expect(tab.locator("#sizes .note")).to_contain_text("largest 9.5 MiB (task 4, failed)")


HOT = """
    def mapper(path, line):
        yield line, "x" * 100

    def reducer(key, values):
        print("working on", key)
        yield key, RESULT
"""


def test_a_skewed_stage_names_its_keys_and_a_map_its_input(tab, tmp_path):
    lines = ["hot"] * 900 + [*range(100)]
    report(tab, tmp_path, HOT.replace("RESULT", "1"), lines, "--reducers=4", "--profile")
    expect(tab.locator("#sizes .keys .pair")).to_have_text([re.compile(r"'hot'\d+.\d KiB, task")])
    expect(tab.locator(".attempt.map")).to_have_attribute("data-tip", re.compile(r"\nin\nread "))
    expect(tab.locator("#profile")).to_contain_text("reduce-1")


def test_a_reducers_last_lines_stand_beside_one_traceback(tab, tmp_path):
    report(tab, tmp_path, HOT.replace("RESULT", "1 / 0"), ["a"], status=1)
    expect(tab.locator("#errors article")).to_contain_text("4 attempts")
    expect(tab.get_by_label("Traceback")).to_contain_text('job.py", line 7, in reducer')
    expect(tab.get_by_label("Last lines printed")).to_contain_text("working on a")
    expect(tab.locator("#sizes .note")).to_contain_text("(task 0, failed)")


def test_a_traceback_from_a_pod_has_the_name_of_the_users_file(tab, live):
    live.do(live.start_job(1))
    live.coordinator.settings.code_name = "jobs/clean.py"
    failure = pb.Failure(reason="JobError", traceback='File "<spec.code>", line 3')
    live.do(live.end("a", live.do(live.take("a")), failure=failure))
    tab.goto(live.url)
    expect(tab.get_by_label("Traceback")).to_have_text('File "jobs/clean.py", line 3')


def test_focus_clicks_and_menus_survive_and_the_keyboard_reaches_attempts(tab, live):
    def advance():
        before = tab.locator(".attempt").count()
        live.finish(seconds=1)
        expect(tab.locator(".attempt")).to_have_count(before + 1)

    live.do(live.start_job(2, Step(partitions=9)))
    live.jobs["team/other"] = Job({"phase": "Succeeded"}, None)
    live.finish(3, seconds=1)
    tab.goto(live.url)
    expect(tab.locator(".attempt")).to_have_count(4)
    while not tab.locator(".attempt:focus").count():
        tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowUp")
    tab.keyboard.press("ArrowRight")
    expect(tab.locator("#tip")).to_contain_text("map-1/1 on a")
    advance()
    expect(tab.locator(".attempt:focus")).to_have_attribute("aria-label", re.compile("map-1/1"))

    tab.get_by_label("Stage").click()
    advance()
    expect(tab.locator("select:open:focus")).to_have_count(1)
    tab.keyboard.press("Escape")

    tab.get_by_role("link", name="team/other").hover()
    tab.mouse.down()
    live.jobs["team/new"] = Job({"phase": "Succeeded"}, None)
    advance()
    tab.mouse.up()
    expect(tab.locator("h1")).to_have_text("team/other")
    live.jobs["team/other"] = Job({"phase": "Mapping"}, None, "2020-01-01T00:00:00Z")
    expect(tab.locator("nav a").first).to_contain_text("team/other")
    expect(tab.locator("nav a").first).to_be_focused()


def test_a_tooltip_follows_its_attempt_under_a_pointer_that_rests(tab, live):
    live.do(live.start_job(1))
    id = live.do(live.take("a"))
    Coordinator.now += 5
    tab.goto(live.url)
    tab.locator(".attempt.running").hover()
    expect(tab.locator("#tip")).to_contain_text("running for 5 s")
    live.do(live.end("a", id, result=pb.Result()))
    expect(tab.locator("#tip")).to_contain_text("succeeded in 5 s")


def test_a_long_job_says_about_how_long_is_left(tab, live):
    live.do(live.start_job(20))
    live.finish(5, seconds=60)
    tab.goto(live.url)
    expect(figure(tab, "Left of map-1, before 1 more stage")).to_have_text("about 15 min")
    expect(tab.locator("#graph .time")).to_have_text("5 min")


def test_a_loop_shows_its_round_and_the_time_of_each(tab, live):
    live.do(live.start_job(1, Step(), Step(partitions=1, rounds=100)))
    live.finish(1 + 2 * 92, seconds=2)
    live.finish(seconds=1)
    tab.goto(live.url)
    expect(figure(tab, "Round")).to_have_text("93 of at most 100")
    expect(figure(tab, "Left")).to_have_text("about 31 s")
    expect(tab.locator(".stage .pair").nth(1)).to_have_text("rounds 1 to 91 of step 2done")
    expect(tab.locator("#rounds dl")).to_contain_text("Round 924 sRound 931 s")


def test_tasks_that_are_handed_out_in_batches_keep_their_own_time_and_lane(tab, tmp_path):
    code = """
        import time, kreduce

        def map_task(records):
            start = time.perf_counter()
            time.sleep(0.01)
            kreduce.count("seconds", time.perf_counter() - start)
            return ()
    """
    report(tab, tmp_path, code, "a" * 2000, "--split-size=2", "--workers=2", "--reducers=1")
    expect(tab.locator(".attempt.map.succeeded")).to_have_count(2000)
    assert (
        len(set(tab.eval_on_selector_all(".attempt", "all => all.map(a => a.y.baseVal.value)")))
        == 2
    )


def test_a_batched_task_is_timed_by_its_workers_account(tab, live):
    async def one_batch():
        coordinator = live.coordinator
        first = (await coordinator.poll(pb.PollRequest(worker="a"))).task.id
        done = [pb.Report(id=first, result=pb.Result(), account=pb.Account(seconds=0.01))]
        Coordinator.now += 0.01
        reply = await coordinator.poll(pb.PollRequest(worker="a", reports=done, room=5))
        Coordinator.now += 0.051
        accounts = (pb.Account(waited=n * 0.0101, seconds=0.01) for n in range(5))
        ids = zip([reply.task.id, *reply.more], accounts, strict=True)
        done = [pb.Report(id=id, result=pb.Result(), account=account) for id, account in ids]
        await coordinator.poll(pb.PollRequest(worker="a", reports=done, room=5))
        live.save()

    live.do(live.start_job(2000))
    live.do(one_batch())
    tab.goto(live.url)
    expect(tab.locator(".stage .note").first).to_contain_text("median 10 ms, slowest 10 ms")
    expect(tab.locator(".attempt.running")).to_have_count(1)


def test_among_500_jobs_the_stalled_one_is_first_and_can_be_found(tab, live):
    def ago(**time):
        return (datetime.now(UTC) - timedelta(**time)).isoformat()

    for n in range(498):
        live.jobs[f"team/done-{n}"] = Job({"phase": "Succeeded"}, None, ago(minutes=n))
    live.jobs["team/busy"] = Job({"phase": "Mapping", "maps": "3/8"}, None, ago(hours=20))
    stalled = {"type": "Stalled", "status": "True", "reason": "WaitingForQuota"}
    live.jobs["team/stuck"] = Job({"conditions": [stalled]}, None, ago(days=3))
    tab.goto(live.url)
    expect(tab.locator("nav a").nth(0)).to_have_text("team/stuckStalled: WaitingForQuota3 days old")
    expect(tab.locator("nav a").nth(1)).to_have_text("team/busyMapping3/8 maps20 h old")
    for typed, found in {"quota": "team/stuck", "DONE 497": "team/done-497"}.items():
        tab.get_by_label("Filter").fill(typed)
        expect(tab.locator("nav b")).to_have_text([found])


@pytest.mark.parametrize("restarted", [False, True])
def test_a_job_with_no_timeline_shows_what_its_status_holds(tab, live, restarted):
    live.do(live.start_job(1, Step(partitions=2)))
    live.finish(2, seconds=10, bytes_read=KIB, counters=pb.Counters(floats={"sum": 0.1}))
    live.finish(seconds=30, bytes_read=9 * KIB, counters=pb.Counters(floats={"sum": 0.1}))

    async def restart():
        old = live.coordinator
        (new := Coordinator(old.settings, old.progress().progress)).close()
        return msgspec.to_builtins(new.progress().progress), new

    status, coordinator = live.do(restart())
    times = {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:00:52Z"}
    live.jobs["team/count"] = Job(status | times, coordinator if restarted else None)
    tab.goto(live.url)
    expect(figure(tab, "Time")).to_have_text("52 s")
    expect(tab.locator("#sizes .note")).to_have_text("median 5 KiB, largest 9 KiB (task 1)")
    expect(tab.locator(".stage.reduce .note")).to_have_text("median 20 s, slowest 30 s (task 1)")
    expect(tab.locator("#graph .time")).to_have_text("50 s")
    expect(tab.locator("#counters .pair")).to_have_text("sum0.3")


def test_a_deleted_pod_and_its_replacement_are_one_worker(tab, live):
    async def delete(pod):
        live.coordinator.worker_ended(pod, Reason.WORKER_LOST, "deleted")

    live.do(live.start_job(3))
    for pod in "abc":
        live.beat(pod)
        live.do(live.take(pod))
        if pod == "b":
            live.do(delete(pod))
    tab.goto(live.url)
    expect(tab.locator(".attempt.failed")).to_have_count(1)
    expect(figure(tab, "Workers")).to_have_text("2")


def test_on_a_phone_the_timeline_has_most_of_the_width(tab, live):
    live.do(live.start_job(1))
    live.do(live.take("a-pod-with-a-long-name-0123abcd"))
    Coordinator.now += 5
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.goto(live.url)
    assert tab.locator(".attempt.running").bounding_box()["width"] > 280
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
