"""Turns Hadoop Streaming and mrjob jobs into ordinary steps. docs/migrating.md has the rules.

Each mapper, combiner and reducer is a filter from blocks of lines to blocks of lines. A block is
bytes: one or more whole lines, each ended by LF, and no CR.
"""
