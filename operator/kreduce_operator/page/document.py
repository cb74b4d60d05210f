"""Puts the page together as one HTML file that loads nothing else."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.page.state import Job, encode_state

SCRIPTS = ("elements", "patch", "tips", "timeline", "graph", "sizes", "panels", "main")


def live_page() -> str:
    return _assemble("null", connect="'self'")


def still_page(name: str, coordinator: Coordinator) -> str:
    """The page of one job that has ended, with its state inside, for `kreduce run --report`."""
    job = Job(msgspec.to_builtins(coordinator.progress().progress), coordinator)
    # Without a "<", no text in the JSON can end its element.
    return _assemble(encode_state({name: job}).replace("<", "\\u003c"), connect="'none'")


def _assemble(state: str, connect: str) -> str:
    style, script = _read("page.css"), "".join(_read(f"{name}.js") for name in SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)};"
        f" connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    )
    return Template(_read("page.html")).substitute(
        policy=policy, style=style, script=script, state=state
    )


def _read(name: str) -> str:
    return files("kreduce_operator.page").joinpath(name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
