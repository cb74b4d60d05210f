"""`spec.streaming` as a program."""

import os

from kreduce.hadoop import jobconf
from kreduce.hadoop.command import Command, split_command
from kreduce.hadoop.jobconf import JobConf, class_name
from kreduce.hadoop.scripts import scripts_of
from kreduce.hadoop.steps import HadoopJob, HadoopStep, make_executable, program_for
from kreduce.model.settings import JobSettings
from kreduce.program.model import Function, Program


def streaming_program(settings: JobSettings, folder: str | None) -> Program:
    job = settings.spec.streaming
    assert job
    make_executable(folder)
    conf = JobConf(job.jobconf, {jobconf.PARTITIONER: job.partitioner} if job.partitioner else {})
    good = (0,) if conf.flag("stream.non.zero.exit.is.failure", True) else range(-255, 256)

    scripts: list[str] = []

    def command(text: str | None) -> Command | None:
        if text is None or class_name(text) in jobconf.IDENTITIES:
            return None
        jobconf.refuse_java_class(text)
        words = split_command(text, escapes=False)
        scripts.extend(scripts_of(words, folder))
        return Command(words, job.env, good)

    given = {"mapper": job.mapper, "combiner": job.combiner, "reducer": job.reducer}
    user_code: dict[str, list[Function | str]] = {
        role: [text] for role, text in given.items() if text
    }
    reducers = conf.number(jobconf.REDUCES)
    if job.reducer == "NONE" or reducers == 0:
        step = HadoopStep(conf, command(job.mapper), None, None, 0, user_code)
    else:
        commands = command(job.mapper), command(job.combiner), command(job.reducer)
        step = HadoopStep(conf, *commands, settings.spec.reducers or reducers or 1, user_code)

    def file_uri(name: str) -> str:
        return f"file:{os.path.normpath(settings.resolve(name))}"

    return program_for(HadoopJob([step], job.env, file_uri, conf.ignored, scripts), settings)
