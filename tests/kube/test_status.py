import json
from datetime import UTC, datetime

import pytest

from kreduce.model.reasons import Reason
from kreduce_operator.controller import status
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.coordinator.progress import Progress
from kreduce_operator.scheduler.checkpoint import FORMAT, Checkpoint, SavedStage, Verdict


def step(old, phase, stall=None, verdict=None, format=FORMAT):
    plan = SavedStage(counters={"whole": 2.0, "huge": 1e20})
    checkpoint = Checkpoint(format=format, epoch=1, stages=[plan], verdict=verdict)
    progress = Progress(phase=phase, checkpoint=checkpoint)
    new = status.compose(
        {"status": old}, progress, stall=stall, workers=1, holds_output=True, kept={}
    )
    return json.loads(json.dumps(new))


def test_each_change_of_reason_gives_one_event_and_the_conditions_follow():
    quota = Cause(Reason.WAITING_FOR_QUOTA, "two\nlines")
    old, seen = {}, []
    for arguments in [
        ("Pending", quota),
        ("Pending", quota._replace(message="other words")),
        ("Suspended", quota),
        ("Mapping",),
        ("Succeeded", None, Verdict(True, "Completed")),
    ]:
        new = step(old, *arguments)
        assert "\n" not in new["message"]
        seen += [event.reason for event in status.events(old, new)]
        old = new
    assert seen == ["Started", "WaitingForQuota", "Suspended", "Resumed", "Completed"]
    held = {each["type"]: each["status"] for each in old["conditions"]}
    assert held == {"Stalled": "False", "Suspended": "False", "Complete": "True"}


def test_each_suspension_keeps_the_time_that_the_job_has_run(monkeypatch):
    old = {}
    phases = {0: "Mapping", 7: "Suspended", 20: "Suspended", 30: "Mapping", 35: "Suspended"}
    for second, phase in phases.items():
        moment = datetime(2026, 1, 1, 0, 0, second, tzinfo=UTC)
        monkeypatch.setattr(status, "now", lambda moment=moment: moment)
        old = step(old, phase)
    assert old["earlierSeconds"] == 12


def test_a_pass_with_no_news_composes_the_same_status():
    first = step({}, "Pending", Cause(Reason.POD_REFUSED, "no"))
    first["startTime"] = first["conditions"][0]["lastTransitionTime"] = "2020-01-01T00:00:00Z"
    assert step(first, "Pending", Cause(Reason.POD_REFUSED, "no")) == first


def test_a_checkpoint_comes_back_exactly_unless_a_later_kreduce_wrote_it():
    counters = status.read_progress({"status": step({}, "Mapping")}).checkpoint.stages[0].counters
    assert repr(counters) == "{'whole': 2.0, 'huge': 1e+20}"
    with pytest.raises(ValueError, match="format"):
        status.read_progress({"status": step({}, "Mapping", format=FORMAT + 1)})


def test_a_job_that_has_moved_to_another_image_drops_the_old_ones_digest():
    assert "imageId" not in step({"imageId": "kreduce@sha256:a"}, "Mapping")
