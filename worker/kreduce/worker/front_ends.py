"""Tells what a job was written as: with kreduce's own API, for Hadoop Streaming, or for mrjob."""

import sys

from kreduce.model.settings import JobSettings
from kreduce.program.from_module import program_of
from kreduce.program.loading import load_module
from kreduce.program.model import Program, invalid_job


def read_program(settings: JobSettings, folder: str | None) -> Program:
    """`folder` holds the files that were shipped with the job."""
    spec = settings.spec
    if spec.streaming is not None:
        from kreduce.hadoop.hadoop import streaming_program

        return streaming_program(settings, folder)
    module = load_module(spec.app, spec.code, settings.script)
    if "mrjob.job" in sys.modules:
        from kreduce.hadoop.mrjob_job import find_job_class, mrjob_program

        if job_class := find_job_class(module):
            return mrjob_program(job_class, settings, folder)
    if spec.args:
        raise invalid_job("only an MRJob takes options after -- (args): use --param, or params")
    return program_of(module)
