"""A deprecated property is treated as the one that replaced it."""

import pytest

from kreduce.hadoop import jobconf
from kreduce.hadoop.jobconf import JobConf
from kreduce.hadoop.old_names import NEW_NAMES
from kreduce.model.reasons import Reason, TaskError
from tests.jobs.tasks import fails

KEYED = {"mapreduce.inputformat.class": "org.apache.hadoop.mapred.KeyValueTextInputFormat"}


def treatment(name):
    try:
        conf = JobConf(KEYED, {name: ","})
    except TaskError:
        return "refused"
    return bool(conf.ignored), jobconf.environment(conf.values)


def test_each_old_name_is_treated_as_its_new_one():
    assert [old for old, new in NEW_NAMES.items() if treatment(old) != treatment(new)] == []


@pytest.mark.parametrize(
    "name",
    [
        "key.value.separator.in.input.line",
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
    ],
)
def test_the_separator_of_input_keys_is_refused_where_it_would_change_the_lines(name):
    with fails(Reason.INVALID_JOB, name):
        JobConf(KEYED, {name: ","})
    assert JobConf(KEYED, {name: "\t"}).ignored == JobConf({name: ","}).ignored == []


def test_an_old_name_without_hadoops_prefix_is_not_taken_for_the_users_own():
    assert JobConf({"keep.failed.task.files": "true"}).ignored == ["keep.failed.task.files"]
    with fails(Reason.INVALID_JOB, "map.output.key.value.fields.spec"):
        JobConf({"map.output.key.value.fields.spec": "1:0"})
