import json
import os
import random
import signal
import socket
import subprocess
import sys

import pytest

from kreduce.transfer.channel import Channel
from kreduce.transfer.messages import Checksum, Done, File, Listing, Source, TransferError
from kreduce.transfer.receiving import receive_tree
from tests.cli.files import files_in, make_files
from tests.command import KREDUCE, wait_for

LARGE = random.Random(1).randbytes(3 << 20)


def helpers_end(fake):
    wait_for(lambda: all(server.returncode is not None for server in fake.servers))


def test_a_folder_comes_back_the_same_whatever_its_names_and_bytes(call, fake, here):
    odd = os.fsdecode(b"not \xff utf-8")
    files = {"a/b/large": LARGE, "empty": b"", odd: b"\r\n\0", "-x *\n": b"1", "n" * 255: b"2"}
    make_files(here / "in", files | {"run": b"#!"})
    (here / "in/run").chmod(0o755)
    (here / "in/bare").mkdir()
    (here / "in/a/loop").symlink_to(here / "in")
    (here / "in/link").symlink_to("run")

    assert "copied 7 files (3MiB) to data:in" in call("cp", "in", "data:in").err
    copied = json.loads(call("cp", "data:/in", "back", "--json").out)

    assert files_in(here / "back") == files | {"run": b"#!", "link": b"#!"}
    assert copied == {"files": 7, "bytes": len(LARGE) + 9, "to": ["back"]}
    assert (here / "back/bare").is_dir()
    assert os.access(here / "back/run", os.X_OK)
    assert not os.access(here / "back/empty", os.X_OK)
    assert not fake.all("pods")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("books data:in", ["in/a", "in/b"]),
        ("books data:in/", ["in/books/a", "in/books/b"]),
        ("books/ data:in/", ["in/a", "in/b"]),
        ("books data:books/", ["books/a", "books/b"]),
        ("books data:", ["books/a", "books/b"]),
        ("books/a data:x/y", ["x/y"]),
        ("books/a data:x/", ["x/a"]),
        ("books/a books/b data:x", ["x/a", "x/b"]),
        ("books/a* data:x", ["x/a"]),
    ],
)
def test_copying_again_puts_files_in_the_same_place(call, fake, here, arguments, expected):
    make_files(here, {"books/a": b"1", "books/b": b"2"})
    for _ in range(2):
        call("cp", *arguments.split())
        assert sorted(files_in(fake.volume)) == expected


def test_a_pattern_on_the_claim_copies_into_a_folder(call, fake, here):
    fake.job()
    make_files(fake.volume, {"out/part-0": b"1", "out/_SUCCESS": b""})
    call("cp", "kreduce-data:out/part-*", "parts")
    assert files_in(here) == {"parts/part-0": b"1"}
    said = call("cp", "kreduce-data:out/prat", ".", status=1).err
    assert "out/prat is not on the claim: out holds _SUCCESS, part-0" in said


def test_a_missing_claim_is_made_with_the_charts_class_but_only_to_copy_to(call, fake, here):
    assert "no claim data in the namespace team" in call("cp", "data:x", ".", status=1).err
    assert not fake.created
    call("cp", make_files(here, {"a": b""}) / "a", "data:", "--size", "2Gi")
    claim, pod = fake.created
    assert claim["spec"]["storageClassName"] == "fast"
    assert claim["spec"]["resources"]["requests"]["storage"] == "2Gi"
    assert pod["spec"]["containers"][0]["image"] == "kreduce:test"
    assert "podAffinity" in pod["spec"]["affinity"]  # to the other users of a ReadWriteOnce claim


def cut(passed, data):
    return None if passed > 1 << 20 else data


def damage(passed, data):
    at = 1_000_000 - passed
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] if 0 <= at < len(data) else data


@pytest.mark.parametrize("direction", ["upward", "downward"])
@pytest.mark.parametrize(("fault", "message"), [(cut, "broke"), (damage, "large was damaged")])
def test_a_broken_copy_leaves_the_old_file_and_no_marker(
    call, fake, here, direction, fault, message
):
    fake.job()
    ends = [(here, "out"), (fake.volume, "kreduce-data:out")]
    (source, source_name), (target, target_name) = ends if direction == "upward" else ends[::-1]
    make_files(source, {"out/_SUCCESS": b"", "out/a": b"small", "out/large": LARGE})
    make_files(target, {"out/large": b"old"})

    def in_the_large_file(passed, data):
        if passed > 1 << 19:  # a helper that is cut off drops what it has not yet written
            wait_for((target / "out/a").exists)
        return fault(passed, data)

    setattr(fake, direction, in_the_large_file)

    assert message in call("cp", source_name, target_name, status=1).err

    helpers_end(fake)
    assert files_in(target) == {"out/a": b"small", "out/large": b"old"}
    assert not fake.all("pods")


def test_a_file_that_grows_during_the_copy_is_not_kept(call, fake, here):
    make_files(here, {"log": b"one\n"})

    def grow(passed, data):
        (here / "log").write_bytes(b"one\ntwo\n")
        return data

    fake.downward = grow
    assert "log changed while it was copied" in call("cp", "log", "data:", status=1).err
    helpers_end(fake)
    assert not files_in(fake.volume)


def test_an_error_in_the_pod_stops_a_long_upload_and_is_told(call, fake, here):
    make_files(fake.volume, {"in": b"a file"})
    make_files(here, {"in/large": LARGE * 10})
    assert "a file and a folder would share a name" in call("cp", "in", "data:in", status=1).err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_copy_removes_its_pod_and_its_draft(fake, here, number):
    with (here / "huge").open("wb") as file:
        file.truncate(20 << 30)
    command = subprocess.Popen([KREDUCE, "cp", "huge", "data:"], stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: os.listdir(fake.volume))
        command.send_signal(number)
        said = command.communicate(timeout=30)[1]
    finally:
        command.kill()
    assert (command.returncode, said.splitlines()[-1]) == (130, "kreduce: interrupted")
    assert "Traceback" not in said
    assert not fake.all("pods")
    helpers_end(fake)
    assert not os.listdir(fake.volume)


def test_the_helpers_main_process_ends_when_the_command_is_gone(tmp_path):
    program, environment = [sys.executable, "-m", "kreduce.transfer"], {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([*program, "wait", "x"], env=environment) as main,
        subprocess.Popen([*program, "serve", "x"], env=environment, **pipes) as server,
    ):
        assert server.stdout.read(4)
        assert main.poll() is None
        server.stdin.close()
        assert (server.wait(20), main.wait(20)) == (0, 0)


def test_helpers_that_have_ended_are_removed_by_the_next_command(call, fake, here):
    fake.put("pods", "ended", spec={}, status={"phase": "Succeeded"})
    fake.put("pods", "never-started", spec={}, status={"phase": "Pending"})
    fake.put("pods", "busy", spec={}, status={"phase": "Running"})
    call("cp", here, "data:")
    assert [pod["metadata"]["name"] for pod in fake.all("pods")] == ["busy"]


@pytest.mark.parametrize(
    ("source", "path"),
    [
        (b"", b"../evil"),
        (b"", b"/evil"),
        (b"", b"a/../../evil"),
        (b"..", b"evil"),
        (b"", b"link/x"),
    ],
)
def test_no_name_from_the_other_end_leads_outside_the_destination(here, source, path):
    (here / "in").mkdir()
    (here / "in/link").symlink_to(here)
    near, far = socket.socketpair()
    with near, far:
        sender, receiver = (Channel(end.recv, end.sendall) for end in (near, far))
        for message in (File(0, path, 0), Checksum(0), Done()):
            sender.send(message)
        with pytest.raises(TransferError, match="leads outside the destination"):
            receive_tree(receiver, Listing([Source(source, True)], 1, 0), "in/")
        near.shutdown(socket.SHUT_RDWR)
    assert os.listdir(here) == ["in"]


def test_a_slow_reader_holds_up_the_sender(fake, here):
    fake.job()
    make_files(fake.volume, {"out/_SUCCESS": b""})
    with (fake.volume / "out/part-00000").open("wb") as file:
        file.truncate(size := 200 << 20)
    sent, read, ahead = [0], 0, 0
    fake.downward = lambda passed, data: sent.append(passed) or data
    with subprocess.Popen([KREDUCE, "output", "job"], stdout=subprocess.PIPE) as command:
        seen = []
        wait_for(lambda: seen.append(sent[-1]) or seen[-2:] == [sent[-1] or None] * 2, every=0.3)
        while data := command.stdout.read(1 << 20):
            ahead, read = max(ahead, sent[-1] - read), read + len(data)
    assert (command.returncode, read) == (0, size)
    assert ahead < 64 << 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a b", "either DST or every SRC must be on one claim"),
        ("x:a y:b", "either DST or every SRC must be on one claim"),
        ("missing data:", "missing: No such file or directory"),
        ("a data:../b", "has no .."),
        ("a s3://bucket/a", "is not on a claim"),
        ("pipe data:", "pipe is a pipe, socket or device"),
        ("a data: --size lots", "'lots' is not a size: write one like"),
    ],
)
def test_a_wrong_call_is_refused_before_the_cluster_is_asked(call, fake, here, arguments, message):
    make_files(here, {"a": b""})
    os.mkfifo(here / "pipe")
    assert message in call("cp", *arguments.split(), status=2).err
    assert not fake.headers


def test_two_files_of_one_name_are_refused(call, fake, here):
    make_files(here, {"a/x": b"1", "b/x": b"2"})
    assert "both be copied to in/x" in call("cp", "a/x", "b/x", "data:in", status=1).err
    assert not files_in(fake.volume)


@pytest.mark.parametrize("inside", ["", "day=1/"])
def test_an_output_is_not_copied_among_the_parts_of_an_earlier_one(call, fake, here, inside):
    fake.job()
    new = {"_SUCCESS": b"", f"{inside}part-00000": b"new"}
    old = {"_SUCCESS": b"", f"{inside}part-00000": b"old", f"{inside}part-00001": b"old"}
    make_files(fake.volume / "out", new)
    make_files(here / "out", old)
    said = call("cp", "kreduce-data:out", "out", status=1).err
    assert f"out/{inside}part-00001 is of an earlier output" in said
    assert files_in(here / "out") == old

    others = {"notes": b"mine", "day=2/part-00001": b"another day"}
    (here / "out" / inside / "part-00001").unlink()
    make_files(here / "out", others)
    call("cp", "kreduce-data:out", "out")
    assert files_in(here / "out") == new | others


def test_a_broken_copy_over_an_earlier_output_leaves_no_marker(call, fake, here):
    make_files(here / "out", {"_SUCCESS": b"", "part-00000": b"new", "part-00001": LARGE})
    make_files(fake.volume / "out", dict.fromkeys(["_SUCCESS", "part-00000", "part-00001"], b""))

    def cut_after_the_first_part(passed, data):
        if passed < 1 << 20:
            return data
        wait_for((fake.volume / "out/part-00000").read_bytes)
        return None

    fake.upward = cut_after_the_first_part
    call("cp", "out", "data:out", status=1)
    helpers_end(fake)
    assert files_in(fake.volume / "out") == {"part-00000": b"new", "part-00001": b""}
