"""The coordinator's clock, which lets leases and timeouts run out."""

import asyncio

import msgspec

from kreduce.model.reasons import Reason
from kreduce.model.settings import JobSettings
from kreduce.model.spec import Spec
from kreduce_operator.coordinator.coordinator import Coordinator

SPEC = msgspec.convert({"app": "x", "input": {"paths": ["i"]}, "output": {"path": "o"}}, Spec)


def coordinator_of(spec):
    return Coordinator(JobSettings(uid="u", spec=spec, root="/", scratch_root="/"))


def count_ticks(coordinator):
    ticks, tick = [], coordinator.scheduler.tick
    coordinator.scheduler.tick = lambda now: ticks.append(now) or tick(now)
    return ticks


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_an_error_in_the_clock_is_told_and_does_not_stop_it(monkeypatch, caplog):
    async def scenario():
        coordinator = coordinator_of(SPEC)
        with monkeypatch.context() as broken:
            broken.setattr(coordinator.scheduler, "tick", lambda now: 1 / 0)
            await until(lambda: coordinator.stall)
        assert coordinator.stall[0] == Reason.OPERATOR_ERROR
        assert "ZeroDivisionError" in coordinator.progress().progress.message
        await until(lambda: not coordinator.stall)
        coordinator.close()

    asyncio.run(scenario())
    assert "Traceback" in caplog.text


def test_it_stands_still_while_the_job_is_suspended():
    async def scenario():
        asleep, witness = map(coordinator_of, (msgspec.structs.replace(SPEC, suspend=True), SPEC))
        ticks, witnessed = count_ticks(asleep), count_ticks(witness)
        await until(lambda: len(witnessed) > 5)
        assert len(ticks) == 1
        asleep.configure(SPEC)
        await until(lambda: len(ticks) > 2)
        asleep.close()
        witness.close()

    asyncio.run(scenario())
