"""Turns results into the Markdown tables of docs/performance.md."""

import re
import statistics
from collections.abc import Iterable, Sequence

from bench.chart import draw
from bench.launch import ROOT
from bench.measures import RACES, TABLE_RACES
from bench.results import EARLIER, Results
from bench.targets import targets


def sections(results: Results) -> dict[str, str]:
    """Markdown, by the name of its markers in the page."""
    verdicts = {True: "yes", False: "**no**", None: ""}
    rows = [(*target[:3], verdicts[target.holds]) for target in targets(results)]
    versions = ", ".join(map(" ".join, results.versions.items()))
    machines = f"Measured on {results.machine}"
    for other in sorted(set(results.elsewhere.values())):
        names = (f"`{name}`" for name, machine in results.elsewhere.items() if machine == other)
        machines += f"; {', '.join(names)} on {other}"
    return {
        "machine": f"{machines}." + f" Peers: {versions}." * bool(versions),
        "targets": _table(["measure", "target", "measured", "holds"], rows),
        "tables": _by_job(results, TABLE_RACES),
        "pairs": _by_job(results, RACES),
        "calls": _by_job(results, ["ask"]),
        "earlier": _earlier(results),
    }


def _earlier(results: Results) -> str:
    if not (table := _by_job(results, [job + EARLIER for job in (*TABLE_RACES, *RACES)])):
        return ""
    commits = sorted({run.commit for run in results.runs if run.measure.endswith(EARLIER)})
    return (
        "**Earlier races,** with the peers that the latest left out. Compare only within a column:"
        f" kreduce is that of {', '.join(commits)}.\n\n{table}"
    )


def publish(results: Results) -> None:
    page = ROOT / "docs" / "performance.md"
    text = page.read_text()
    chart = "![Seconds for each job and peer](performance.svg)"
    for name, content in {**sections(results), "chart": chart}.items():
        start, end = f"<!-- bench: {name} -->\n", "<!-- bench: end -->"
        before, _, after = re.split(f"(?s){start}(.*?){end}", text)
        text = f"{before}{start}{content}\n{end}{after}"
    page.write_text(text)
    page.with_suffix(".svg").write_text(draw(results))
    results.save(ROOT / "bench" / "results.json")


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]]
    return "\n".join(lines) if lines[2:] else ""


def _by_job(results: Results, races: list[str]) -> str:
    jobs = [job for job in races if results.of(job, "kreduce")]
    entrants = dict.fromkeys(run.entrant for run in results.runs if run.measure in jobs)
    rows = [[f"`{name}`", *(_cell(results, job, name) for job in jobs)] for name in entrants]
    return _table(["", *(f"`{job}`" for job in jobs)], rows)


def _cell(results: Results, job: str, entrant: str) -> str:
    runs, seconds = results.of(job, entrant), results.median(job, entrant)
    if not runs:
        return ""
    startup = statistics.median(run.reading.startup for run in runs)
    if not seconds:
        starting = f", and {startup:.0f} s to start" if startup else ""
        return results.why_unfinished(job, entrant) + starting
    whole = f" ({results.median(job, entrant, 'seconds'):.1f} s with start-up)" * bool(startup)
    peak = results.median(job, entrant, "peak") or 0
    return f"{seconds:.1f} s{whole}, {peak / 2**20:,.0f} MiB"
