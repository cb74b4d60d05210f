"""Talks to a cluster, for the operator and for the client."""
