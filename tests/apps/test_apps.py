"""Each app runs from its manifest, and is checked against a computation that shares no code."""

import gzip
import itertools
import json
import math
import os
import random
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import duckdb
import networkx as nx
import pandas as pd
import pytest
from networkx.algorithms.link_analysis.pagerank_alg import _pagerank_python

from kreduce import testing
from tests.command import kreduce, output_lines
from tests.formats.files import warc_record

MANIFESTS = Path(__file__).parents[2] / "apps"
WORDS = ["Holmes", "the", "The", "naïve", "語", "Ωmega", "it's", "x²y", "a_b", "42", "Ⅷ", "e\u0301"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(app, *more):
    flags = ["--workers", 1, "--reducers", 3, "--split-size", "4Ki", "-o", "out", *more]
    kreduce("run", MANIFESTS / f"{app}.yaml", *flags)
    return output_lines(Path("out")) if app != "join" else None


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    data = "".join(f"{line}\n" for line in lines).encode()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


@pytest.fixture
def books(in_own_folder):
    chance = random.Random(1)
    lines = [" ".join(chance.choices(WORDS, k=chance.randrange(6))) for _ in range(900)]
    write("books/a.txt", lines[:500])
    write("books/b.txt", lines[500:])
    return lines


def count_words(lines):
    kept = (c if c.isalpha() or c == "\u0301" else " " for c in " ".join(lines))
    return Counter("".join(kept).split())


def shell(command):
    env = {**os.environ, "LC_ALL": "C"}
    return subprocess.check_output(command, shell=True, env=env).decode().splitlines()


def test_wordcount_counts_runs_of_letters_in_any_script(books):
    assert sorted(run("wordcount")) == sorted(f"{w}\t{n}" for w, n in count_words(books).items())


def test_a_word_keeps_its_combining_marks_and_a_mark_alone_is_none():
    whole = ["हिन्दी", "cafe\u0301", "كَتَبَ", "می\u200cروم"]
    write("books/a.txt", [" ".join(whole), "\u2764\ufe0f 1\u0301 \u0301x\u200d"])
    assert sorted(run("wordcount")) == sorted(f"{word}\t1" for word in [*whole, "x"])


def test_texts_that_differ_in_their_vowel_signs_alone_are_no_duplicates():
    texts = ["काम दाल मार", "कीम दिल मोर", "काम दाल मार!"]
    write("texts.jsonl", [json.dumps({"text": text}) for text in texts])
    kept = run("dedupe", "--set", "input.paths=[texts.jsonl]")
    assert sorted(json.loads(line)["text"] for line in kept) == sorted(texts[1:])


def test_indexer_lists_the_files_of_each_word():
    write("one", ["a a b b a a b"])
    write("two", ["c a b a a c"])
    lines = run("indexer", "--set", "input.paths=[two, one]")
    assert sorted(lines) == ["a 2 one,two", "b 2 one,two", "c 1 two"]


def test_grep_agrees_with_grep(books):
    assert run("grep", "--separator", ":") == shell("grep Holmes books/*.txt")


def test_sort_agrees_with_sort(books):
    assert run("sort") == shell("sort books/*.txt")
    assert all(part.stat().st_size for part in Path("out").glob("part-*"))


def test_topwords_ranks_by_count_then_word(books):
    ranked = sorted(count_words(books).items(), key=lambda item: (-item[1], item[0]))
    assert run("topwords") == [f"{word}\t{count}" for word, count in ranked[:10]]


def test_pagerank_agrees_with_networkx():
    graph = nx.gnm_random_graph(60, 150, seed=1, directed=True)
    graph.add_edge(0, 0)
    graph.add_node(60)
    assert sum(degree == 0 for _, degree in graph.out_degree) > 3
    write("links/edges", ["# from to", "", "60", *[f"{a}\t{b}" for a, b in graph.edges] * 2])
    write("links/pages", graph.nodes)
    ranks = {int(page): float(rank) for page, rank in map(str.split, run("pagerank"))}
    # The public nx.pagerank needs SciPy.
    assert ranks == pytest.approx(_pagerank_python(graph, tol=1e-12, max_iter=500), abs=1e-6)


def test_join_agrees_with_duckdb():
    chance = random.Random(1)
    write("customers.csv", ["customer_id,name", *(f'{n % 290},"Lee, {n}"' for n in range(300))])
    os.mkdir("orders")
    for part in range(2):
        ids = [chance.choice([*range(100, 350), None]) for _ in range(400)] + [None, 5]
        orders = {"order": range(part * 1000, part * 1000 + 402), "customer_id": ids}
        frame = pd.DataFrame(orders).astype({"customer_id": "Int64"})
        frame["day"] = datetime(2024, 1, 1 + part)
        frame.to_parquet(f"orders/{part}.parquet", row_group_size=100)
    run("join")
    columns = 'select customer_id, name, "order", day from'
    joined = f"{columns} 'customers.csv' join 'orders/*.parquet' using (customer_id) order by all"
    expected = duckdb.sql(joined).fetchall()
    assert len(expected) > 500
    assert duckdb.sql(f"{columns} 'out/*.parquet' order by all").fetchall() == expected
    assert len(pd.read_parquet("out")) == len(expected)


def test_join_knows_orders_by_each_extension_of_parquet():
    orders = [(name, {"customer_id": 1, "file": name}) for name in ("a.pq", "b.PARQUET")]
    joined = testing.run("join", [("c.csv", {"customer_id": "1"}), *orders])
    assert [row["file"] for _, row in joined] == ["a.pq", "b.PARQUET"]


def test_visits_agrees_with_pandas_and_lists_the_corrupt_lines():
    chance = random.Random(1)
    start = datetime(2024, 3, 1, tzinfo=UTC)
    users = ["ann", "bo", "10.0.0.1", "10.0.0.2"]
    hits = [
        (chance.choice(users), start + timedelta(minutes=chance.randrange(3000)))
        for _ in range(400)
    ]

    def line(user, time):
        local = time.astimezone(timezone(timedelta(hours=chance.choice([0, -7]))))
        who = f"{user} - -" if "." in user else f"10.9.9.9 - {user}"
        return f'{who} [{local:%d/%b/%Y:%H:%M:%S %z}] "GET /a HTTP/1.1" 200 12 "-" "curl"'

    lines = [line(*hit) for hit in hits]
    write("logs/a.log.gz", [*lines[:200], lines[0][:30]])
    write("logs/b.log.gz", [lines[0].replace("/2024", "/20x4"), *lines[200:]])
    Path("logs/c.log.gz").write_bytes(gzip.compress(b"\xff\x00garbage\n"))
    visits = [json.loads(line) for line in run("visits")]

    frame = pd.DataFrame(sorted(hits), columns=["user", "time"])
    frame["visit"] = (frame.groupby("user").time.diff() > pd.Timedelta(minutes=30)).cumsum()
    expected = frame.groupby(["user", "visit"]).time.agg(["min", "max", "size"])
    assert sorted(
        (v["user"], pd.Timestamp(v["start"]), pd.Timestamp(v["end"]), v["requests"]) for v in visits
    ) == [(user, *row) for (user, _), *row in expected.itertuples()]
    skipped = map(json.loads, Path("out/_skipped.jsonl").read_text().splitlines())
    assert [note["place"] for note in skipped] == [
        "logs/a.log.gz, line 201",
        "logs/b.log.gz, line 1",
        "logs/c.log.gz, line 1",
    ]


def test_dedupe_agrees_with_comparing_all_pairs():
    chance = random.Random(1)
    texts = []
    for number in range(20):
        words = [f"w{chance.randrange(500)}" for _ in range(150)]
        texts.append(" ".join(words))
        if number % 2:
            texts.append(" ".join([*words[:70], "a small change", *words[71:]]).upper())
        if number % 3 == 0:
            texts += [" ".join(words), " ".join(words[:60])]
    texts += ["", "", "short", "!!", "??"]
    write("documents/a.jsonl", (json.dumps({"id": n, "text": t}) for n, t in enumerate(texts)))

    def runs(text):
        words = text.lower().split()
        return set(zip(words, words[1:], words[2:], strict=False)) or {text}

    alike = nx.empty_graph(len(texts))
    for (a, one), (b, other) in itertools.combinations(enumerate(map(runs, texts)), 2):
        if len(one & other) >= 0.8 * len(one | other):
            alike.add_edge(a, b)
    longest = [min(g, key=lambda n: (-len(texts[n]), n)) for g in nx.connected_components(alike)]
    assert sorted(json.loads(line)["id"] for line in run("dedupe")) == sorted(longest)
    assert len(longest) == 31


def test_tfidf_agrees_with_pandas(books):
    write("books/c.txt", ["only here only", "the"])
    found = pd.DataFrame(map(json.loads, run("tfidf", "--param", "top=1000")))

    rows = [
        (str(path), word)
        for path in Path("books").iterdir()
        for word in count_words([path.read_text().lower()]).elements()
    ]
    counts = pd.DataFrame(rows, columns=["file", "word"]).value_counts()
    share = counts / counts.groupby("file").transform("sum")
    expected = share * (3 / counts.groupby("word").transform("size")).map(math.log)
    assert found.set_index(["file", "word"]).weight.to_dict() == pytest.approx(expected.to_dict())
    assert found[found.file == "books/c.txt"].word.tolist() == ["only", "here", "the"]


def test_clean_keeps_one_of_each_good_text_and_says_why_it_rejects_the_others():
    chance, texts = random.Random(1), []
    for _ in range(20):
        words = [f"word{chance.randrange(500)}" for _ in range(300)]
        texts += [(None, " ".join(words)), ("exact copy", " ".join(words))]
        texts += [("near copy", " ".join(words[2:]).upper()), (None, " ".join(words[:60]))]
    texts += [("short", "too short"), ("no text", None), ("symbols", "1 + 1 " * 99)]
    texts += [("repetitive", "the same line again\n" * 99)]
    documents = [{"id": n, "text": text} for n, (_, text) in enumerate(texts)]
    write("documents/a.jsonl", map(json.dumps, documents))
    run("clean", "--split-size", "40Ki", "--set", "storage={keep: true, scratch: scratch}")

    lines = [*output_lines(Path("out/kept")), *output_lines(Path("out/rejected"))]
    found = sorted(map(json.loads, lines), key=lambda document: document["id"])
    assert [document.pop("reject_reason", None) for document in found] == [why for why, _ in texts]
    assert found == documents
    shuffled = [path.read_bytes() for path in Path().glob("scratch/*/*-copies/*")]
    assert shuffled
    assert not any(b"word" in data for data in shuffled)


def test_crawl_keeps_the_main_text_of_each_page_once():
    chance = random.Random(1)
    one, other, third, unused = (
        " ".join(f"café{chance.randrange(500)}" for _ in range(300)) for _ in range(4)
    )

    def page(url, text, head="200 OK\r\ncontent-type: text/html", meta="", encoding="utf-8"):
        html = f"<html><head>{meta}</head><body><nav>Home</nav><p>{text}</p></body></html>"
        return warc_record(f"HTTP/1.1 {head}\r\n\r\n{html}".encode(encoding), url=url)

    records = [
        page("one", one, "200 OK\r\nContent-Type: text/html; charset=macintosh", "", "mac-roman"),
        page("same", one),
        page("near", one.partition(" ")[2]),
        page("other", other, meta='<meta charset="latin1">', encoding="latin-1"),
        page("short", "A few words."),
        page("gone", unused, "404 Not Found\r\nContent-Type: text/html"),
        page("image", unused, "200 OK\r\nContent-Type: image/png"),
        warc_record(unused.encode(), "metadata"),
        warc_record(third.encode(), "conversion", "third"),
    ]
    os.mkdir("crawl")
    Path("crawl/a.warc.gz").write_bytes(b"".join(map(gzip.compress, records)))
    kreduce("run", MANIFESTS / "crawl.yaml", "--workers", 1)
    kept = duckdb.sql("select url, text from 'pages/*.parquet' order by url").fetchall()
    assert kept == [("one", one), ("other", other), ("third", third)]
