"""Tells what a job was written as: with kreduce's own API, for Hadoop Streaming, or for mrjob."""

import sys

from kreduce.model.given_tables import given_paths
from kreduce.model.settings import JobSettings
from kreduce.program.from_module import program_of
from kreduce.program.loading import load_module
from kreduce.program.model import Program, invalid_job
from kreduce.worker.given_tables import read_as_tables


def read_program(settings: JobSettings, folder: str | None) -> Program:
    """`folder` holds the files that were shipped with the job."""
    program = _as_written(settings, folder)
    if given_paths(settings.spec):
        read_as_tables(program, settings.spec)
    return program


def _as_written(settings: JobSettings, folder: str | None) -> Program:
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
