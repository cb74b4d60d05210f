"""What all commands share: kubectl's way to choose a cluster, help, completion and start-up."""

import os
import socket
import subprocess
import sys

import pytest

from kreduce_cli.parser import COMMANDS


def test_the_first_kubeconfig_decides_and_flags_overrule_it(call, fake, here, monkeypatch):
    fake.write_kubeconfig(here / "second", "other", **{"as": "ada", "as-groups": ["a", "b"]})
    monkeypatch.setenv("KUBECONFIG", f"{fake.kubeconfig}{os.pathsep}second")

    assert "namespace team" in call("status").err
    assert fake.headers[-1]["Authorization"] == "Bearer token-of-team"
    assert "namespace third" in call("status", "-n", "third").err
    assert "namespace other" in call("status", "--kubeconfig", "second").err
    assert "namespace other" in call("status", "--context", "other").err
    assert fake.headers[-1]["Impersonate-User"] == "ada"
    assert fake.headers[-1].getall("Impersonate-Group") == ["a", "b"]
    assert "one of: team, other" in call("status", "--context", "typo", status=2).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no kubeconfig"),
        ("", "is empty"),
        ("a: [", "cannot use"),
        ("a", "cannot use"),
    ],
)
def test_a_bad_kubeconfig_is_named(call, tmp_path, content, message):
    if content is not None:
        (tmp_path / "kubeconfig").write_text(content)
    said = call("status", status=2).err
    assert message in said
    assert str(tmp_path / "kubeconfig") in said


def test_a_cluster_that_does_not_answer_is_named(call, fake):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fake.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        fake.write_kubeconfig(fake.kubeconfig, "team")
        assert f"cannot reach the cluster at {fake.url}" in call("status", status=1).err


def test_a_missing_right_is_named(call, fake, here):
    fake.forbidden.add(("GET", "pods/exec"))
    said = call("cp", here, "data:", status=1).err
    assert said.endswith("pods/exec in team: docs/command.md has the Role that kreduce needs\n")
    fake.forbidden.add(("POST", "pods"))
    said = call("cp", here, "data:", status=1).err
    assert 'cannot create resource "pods" in the namespace "team": docs/command.md' in said
    fake.forbidden.add(("GET", "pods"))
    assert "pods/portforward, in the namespace ops" in call("ui", status=1).err


def test_a_namespace_that_no_operator_serves_is_named(call, fake, here):
    fake.objects.clear()
    assert "no kreduce serves the namespace team" in call("cp", here, "data:", status=1).err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_help(call, command):
    assert f"\n    {command}" in call("--help").out.decode()
    assert call(command, "--help").out.startswith(f"usage: kreduce {command}".encode())


def test_bash_completes_commands_flags_choices_and_files(call, here):
    (here / "job.py").touch()
    script = call("completion", "bash").out.decode()

    def complete(*words):
        ask = f"COMP_WORDS=(kreduce {' '.join(words)}); COMP_CWORD={len(words)}; _shtab_kreduce"
        command = ["bash", "-c", f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"']
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    assert complete("su") == ["submit"]
    assert complete("submit", "--dry") == ["--dry-run"]
    assert complete("run", "--output-format", "pa") == ["parquet"]
    assert complete("submit", "jo") == ["job.py"]


def test_no_command_loads_the_clusters_libraries_before_it_needs_them():
    script = """
import sys
from kreduce_cli.parser import build_parser
build_parser(lambda command: None)
print(*{"kubernetes", "aiohttp", "kopf", "rich", "yaml", "pyarrow"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
