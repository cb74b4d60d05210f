"""The scheduler: events and the time go in, decisions come out. It has no clock, socket or disk."""
