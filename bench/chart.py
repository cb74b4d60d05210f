"""Draws the race as SVG: a panel of bars for each job."""

from bench.measures import RACES, TABLE_RACES
from bench.results import Results

PANEL, LABELS, BARS, ROW = 420, 100, 240, 20
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2933 }
.title { font-weight: 600; font-size: 14px } .name { text-anchor: end }
.ground { fill: #fff } .peer { fill: #9aa5b1 } .kreduce { fill: #2563eb }
.stopped { fill: #9aa5b1; opacity: .35 } .floor { fill: none; stroke: #9aa5b1 }
@media (prefers-color-scheme: dark) { text { fill: #e4e7eb } .ground { fill: #0d1117 } }
"""


def draw(results: Results) -> str:
    jobs = [job for job in (*TABLE_RACES, *RACES) if results.median(job, "kreduce")]
    panels = [_panel(results, job) for job in jobs]
    pitch = ROW * (max(map(len, panels), default=0) + 1)
    width, height = 2 * PANEL, pitch * ((len(jobs) + 1) // 2)
    groups = [
        f'<g transform="translate({n % 2 * PANEL} {n // 2 * pitch})">\n' + "\n".join(rows) + "</g>"
        for n, rows in enumerate(panels)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">',
            f'<style>{STYLE}</style><rect class="ground" width="100%" height="100%"/>',
            *groups,
            "</svg>\n",
        ]
    )


def _panel(results: Results, job: str) -> list[str]:
    cutoff = results.cutoff * (results.median(job, "kreduce") or 0)
    bars = []
    for name in dict.fromkeys(run.entrant for run in results.runs if run.measure == job):
        if seconds := results.median(job, name):
            look = family if (family := name.partition("_")[0]) in ("kreduce", "floor") else "peer"
            bars.append((seconds, name, look, f"{seconds:.1f} s"))
        else:
            bars.append((cutoff, name, "stopped", results.why_unfinished(job, name)))
    rows = [f'<text class="title" x="{LABELS}" y="{ROW}">{job}</text>']
    for n, (seconds, name, look, label) in enumerate(sorted(bars), 2):
        y, length = n * ROW, BARS * seconds / max(bars)[0]
        rows.append(
            f'<text class="name" x="{LABELS - 8}" y="{y}">{name}</text>'
            f'<rect class="{look}" x="{LABELS}" y="{y - 11}" width="{length:.1f}" height="14"/>'
            f'<text x="{LABELS + length + 6:.1f}" y="{y}">{label}</text>'
        )
    return rows
