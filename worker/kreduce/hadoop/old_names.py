"""The names that Hadoop has deprecated, under the names that replace them.

A property that only tunes Hadoop is left out if both its names begin with one of Hadoop's
prefixes, such as `mapred.`: kreduce ignores it under either.
"""

OLD_NAMES = {
    "mapreduce.job.reduces": ["mapred.reduce.tasks"],
    "mapreduce.job.partitioner.class": ["mapred.partitioner.class", "mapreduce.partitioner.class"],
    "mapreduce.job.inputformat.class": ["mapred.input.format.class", "mapreduce.inputformat.class"],
    "mapreduce.job.outputformat.class": [
        "mapred.output.format.class",
        "mapreduce.outputformat.class",
    ],
    "mapreduce.job.output.key.comparator.class": ["mapred.output.key.comparator.class"],
    "mapreduce.partition.keypartitioner.options": ["mapred.text.key.partitioner.options"],
    "mapreduce.partition.keycomparator.options": ["mapred.text.key.comparator.options"],
    "mapreduce.map.output.key.field.separator": ["map.output.key.field.separator"],
    "mapreduce.output.textoutputformat.separator": ["mapred.textoutputformat.separator"],
    "mapreduce.output.fileoutputformat.compress": ["mapred.output.compress"],
    "mapreduce.output.fileoutputformat.compress.codec": ["mapred.output.compression.codec"],
    "mapreduce.input.fileinputformat.split.minsize": ["mapred.min.split.size"],
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": [
        "key.value.separator.in.input.line"
    ],
    # What a task is told about itself.
    "mapreduce.job.id": ["mapred.job.id"],
    "mapreduce.job.name": ["mapred.job.name"],
    "mapreduce.job.local.dir": ["job.local.dir"],
    "mapreduce.map.input.file": ["map.input.file"],
    "mapreduce.map.input.start": ["map.input.start"],
    "mapreduce.map.input.length": ["map.input.length"],
    "mapreduce.output.fileoutputformat.outputdir": ["mapred.output.dir"],
    "mapreduce.task.id": ["mapred.tip.id"],
    "mapreduce.task.attempt.id": ["mapred.task.id"],
    "mapreduce.task.ismap": ["mapred.task.is.map"],
    "mapreduce.task.partition": ["mapred.task.partition"],
    # These would change the result.
    "mapreduce.fieldsel.data.field.separator": ["mapred.data.field.separator"],
    "mapreduce.fieldsel.map.output.key.value.fields.spec": ["map.output.key.value.fields.spec"],
    "mapreduce.fieldsel.reduce.output.key.value.fields.spec": [
        "reduce.output.key.value.fields.spec"
    ],
    "mapreduce.input.sequencefileinputfilter.class": ["sequencefile.filter.class"],
    # These only tune Hadoop.
    "mapreduce.client.completion.pollinterval": ["jobclient.completion.poll.interval"],
    "mapreduce.client.output.filter": ["jobclient.output.filter"],
    "mapreduce.client.progressmonitor.pollinterval": ["jobclient.progress.monitor.poll.interval"],
    "mapreduce.input.sequencefileinputfilter.frequency": ["sequencefile.filter.frequency"],
    "mapreduce.input.sequencefileinputfilter.regex": ["sequencefile.filter.regex"],
    "mapreduce.job.end-notification.url": ["job.end.notification.url"],
    "mapreduce.job.end-notification.retry.attempts": ["job.end.retry.attempts"],
    "mapreduce.job.end-notification.retry.interval": ["job.end.retry.interval"],
    "mapreduce.job.skiprecords": ["mapred.skip.on"],
    "mapreduce.job.user.name": ["user.name"],
    "mapreduce.jobcontrol.createdir.ifnotexist": ["create.empty.dir.if.nonexist"],
    "mapreduce.map.combine.minspills": ["min.num.spills.for.combine"],
    "mapreduce.task.files.preserve.failedtasks": ["keep.failed.task.files"],
    "mapreduce.task.files.preserve.filepattern": ["keep.task.files.pattern"],
}
NEW_NAMES = {old: new for new, names in OLD_NAMES.items() for old in names}
