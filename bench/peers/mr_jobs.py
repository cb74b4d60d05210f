"""The jobs for mrjob, which starts this file again for each task. BENCH_JOB names the job."""

import os
from functools import reduce
from statistics import median_low

from mrjob.job import MRJob
from mrjob.protocol import BytesProtocol, BytesValueProtocol, TextProtocol

from bench.jobs import clicks, mr_words
from bench.peers import job_module

JOB = os.environ["BENCH_JOB"]


class Words(mr_words.Words):
    mapper = staticmethod(job_module(JOB).mapper)


class Median(MRJob):
    OUTPUT_PROTOCOL = TextProtocol
    mapper = staticmethod(job_module(JOB).mapper)

    def reducer(self, user, numbers):
        yield user, str(median_low(numbers))


class Sort(MRJob):
    """The local runner sorts all map output at once, so its parts are in order."""

    INPUT_PROTOCOL = BytesValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = BytesProtocol
    mapper = staticmethod(job_module(JOB).mapper)

    def reducer(self, key, values):
        for value in values:
            yield key, value


class Clicks(MRJob):
    OUTPUT_PROTOCOL = TextProtocol
    mapper = staticmethod(clicks.mapper)

    def combiner(self, key, parts):
        yield key, reduce(clicks.add, parts)

    def reducer(self, key, parts):
        yield clicks.show(key, reduce(clicks.add, parts))


if __name__ == "__main__":
    job: type[MRJob] = {"median": Median, "sort": Sort, "clicks": Clicks}.get(JOB, Words)
    job.run()
