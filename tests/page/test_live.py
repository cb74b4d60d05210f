"""The operator's page, over a real coordinator whose workers the test plays."""

import asyncio
import http.client
import json
import threading
from contextlib import AsyncExitStack

import msgspec
import pytest
from playwright.sync_api import expect

from kreduce.model.settings import JobSettings
from kreduce.model.spec import Spec
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.coordinator import messages
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.timeline import KEPT_ATTEMPTS
from kreduce_operator.page.server import serve_page
from kreduce_operator.page.state import LISTED_JOBS, Job
from kreduce_operator.scheduler import stage
from kreduce_operator.scheduler.attempt import Success
from tests.page.conftest import CLOSING_MARKUP
from tests.scheduler.chains import Step, chain


class Operator:
    """Serves the page from an event loop in another thread."""

    def __init__(self):
        self.jobs = {}
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.address = self.do(self._stack.enter_async_context(serve_page(self._jobs, port=0)))
        self.url = "http://{}:{}/".format(*self.address)

    def _jobs(self):
        return dict(self.jobs)

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def stop_serving(self):
        self.do(self._stack.aclose())

    def close(self):
        self.stop_serving()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def start_job(self, splits, *steps):
        fields = {"app": "wordcount", "input": {"paths": ["in"]}, "output": {"path": "out"}}
        spec = msgspec.convert(fields, Spec)
        self.coordinator = Coordinator(JobSettings(uid="u", spec=spec, root="/", scratch_root="/"))
        self._stack.callback(self.coordinator.close)
        self.save()
        graph = msgspec.json.encode(chain(splits, *steps or [Step(partitions=1)]))
        await self.end("planner", await self.take("planner"), result=pb.Result(graph=graph))

    async def take(self, worker):
        """The scheduler is called directly, because a poll would wait for a next task."""
        scheduler = self.coordinator.scheduler
        scheduler.tick(self.coordinator.now)  # finds stragglers
        attempt = scheduler.assign(worker, self.coordinator.now)
        self.save()
        return attempt.id

    async def end(self, worker, id, result=None, failure=None):
        report = pb.Report(id=messages.write_id(id), result=result, failure=failure)
        outcome = messages.read_outcome(report)
        self.coordinator.scheduler.report(worker, id, outcome, self.coordinator.now)
        self.save()

    def save(self):
        self.coordinator.saved(self.coordinator.progress())
        status = msgspec.to_builtins(self.coordinator.progress().progress)
        self.jobs["team/count"] = Job(status, self.coordinator)

    def get(self, path, host=None, method="GET"):
        connection = http.client.HTTPConnection(*self.address)
        connection.request(method, path, headers={"Host": host} if host else {})
        with connection.getresponse() as reply:
            answer = reply.status, reply.read()
        connection.close()
        return answer


@pytest.fixture
def operator(monkeypatch):
    monkeypatch.setattr(Coordinator, "now", 1.0)  # the clock stands still, so no lease runs out
    operator = Operator()
    yield operator
    operator.close()


def test_the_page_follows_a_job_through_a_failure_and_a_backup(tab, operator, monkeypatch):
    monkeypatch.setattr(stage, "BACKUP_AFTER_SECONDS", 0)
    monkeypatch.setattr(stage, "BACKUP_AFTER_MEDIANS", 0)
    tab.goto(operator.url)
    expect(tab.get_by_text("There are no jobs")).to_be_visible()

    operator.do(operator.start_job(splits=2))
    slow, quick = operator.do(operator.take("a")), operator.do(operator.take("b"))
    expect(tab.locator(".attempt.map.running")).to_have_count(2)
    expect(tab.locator(".stage").first).to_contain_text("2 running · 0/2")

    operator.do(operator.end("b", quick, result=pb.Result(bytes_read=2048)))
    operator.do(operator.take("b"))
    expect(tab.locator(".attempt.running.backup")).to_have_count(1)
    expect(tab.locator("#sizes")).to_contain_text("largest 2 KiB")

    failure = pb.Failure(reason="JobError", message="boom", traceback=CLOSING_MARKUP)
    operator.do(operator.end("a", slow, failure=failure))
    expect(tab.locator(".attempt.failed")).to_have_count(1)
    expect(tab.locator("#errors pre")).to_have_text(CLOSING_MARKUP)
    assert tab.requested.count(operator.url) == 1
    assert all(url.startswith(operator.url) for url in tab.requested)

    operator.stop_serving()
    expect(tab.get_by_role("alert")).to_be_visible()
    expect(tab.locator("h1")).to_have_text("team/count")


def test_jobs_without_a_timeline_can_be_chosen_and_their_markup_stays_text(tab, operator):
    stalled = {"message": CLOSING_MARKUP, "conditions": [{"type": "Stalled", "status": "True"}]}
    operator.jobs["team/waits"] = Job(stalled, None)
    name = "team/<b>old</b>"
    operator.jobs[name] = Job({"phase": "Succeeded", "counters": {CLOSING_MARKUP: 1.5}}, None)
    tab.goto(operator.url)
    expect(tab.locator("nav b")).to_have_text(["team/waits", name])
    expect(tab.locator("header > *")).to_have_text(["team/waits", "Stalled", CLOSING_MARKUP])
    tab.get_by_role("link", name=name).click()
    expect(tab.locator("h1")).to_have_text(name)
    expect(tab.locator("#counters span")).to_have_text([CLOSING_MARKUP, "1.5"])
    expect(tab.locator("#timeline")).to_contain_text("no timeline")
    del operator.jobs[name]
    expect(tab.locator("#nothing")).to_have_text(f"There is no job {name}.")


def test_a_long_timeline_says_what_it_has_dropped(tab, operator):
    async def work():
        await operator.start_job(splits=KEPT_ATTEMPTS + 100)
        scheduler = operator.coordinator.scheduler
        for n in range(KEPT_ATTEMPTS + 9):
            worker, now = f"w{n % 50}", operator.coordinator.now
            scheduler.report(worker, scheduler.assign(worker, now).id, Success(), now)
        operator.save()

    operator.do(work())
    tab.goto(operator.url)
    expect(tab.locator("#timeline .note")).to_contain_text("The 10 oldest are not kept")
    assert tab.evaluate("document.querySelectorAll('.attempt').length") == KEPT_ATTEMPTS
    expect(tab.locator("#sizes rect")).to_have_count(193)  # 26 tasks to a bar, and a gap


def test_the_list_is_bounded_and_keeps_running_and_recent_jobs(operator):
    operator.jobs["running"] = Job({"phase": "Mapping"}, None, "2000-01-01T00:00:00Z")
    for n in range(LISTED_JOBS + 5):
        operator.jobs[f"done-{n}"] = Job(
            {"phase": "Succeeded"}, None, f"{2001 + n}-01-01T00:00:00Z"
        )
    state = json.loads(operator.get("/state?job=done-0")[1])
    names = [job["name"] for job in state["jobs"]]
    assert names[:2] == ["running", f"done-{LISTED_JOBS + 4}"]
    assert (len(names), state["unlisted"], state["job"]["name"]) == (LISTED_JOBS, 6, "done-0")


def test_the_page_is_read_only_and_for_loopback_names_alone(operator):
    assert operator.address[0] == "127.0.0.1"
    assert operator.get("/state", method="POST")[0] == 405
    for path in ("/", "/state"):
        for host in ("localhost", "localhost:1234", "127.0.0.1:8081", "[::1]:80"):
            assert operator.get(path, host)[0] == 200
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:8081"):
            assert operator.get(path, host)[0] == 403
