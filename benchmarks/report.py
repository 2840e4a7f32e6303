"""The table and the chart of docs/performance.md."""

import math
from dataclasses import dataclass

# TensorFlow's three modes.
TENSORFLOW = ["TensorFlow", "oneDNN", "XLA"]


@dataclass
class Row:
    workload: str
    seconds: float
    peers: dict[str, float]
    flops: float
    megabytes: float
    tensorflow_megabytes: float

    def fastest(self, is_tensorflow: bool) -> tuple[float, str]:
        return min((seconds, who) for who, seconds in self.peers.items() if (who in TENSORFLOW) == is_tensorflow)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{max(0, 2 - math.floor(math.log10(seconds * 1e3)))}f}"


def table(rows: list[Row], peak: float) -> str:
    lines = [
        "| Workload | Ferroflow, ms | TensorFlow's best mode | Fastest other peer | Share of peak | Memory, MB |",
        "|---|--:|---|---|--:|---|",
    ]
    for row in rows:
        peers = (row.fastest(True), row.fastest(False))
        against = [f"{milliseconds(seconds)} {who} ({seconds / row.seconds:.2f}×)" for seconds, who in peers]
        share, memory = row.flops / row.seconds / peak, f"{row.megabytes:.0f} against {row.tensorflow_megabytes:.0f}"
        lines.append(
            f"| {row.workload} | {milliseconds(row.seconds)} | {' | '.join(against)} | {share:.0%} | {memory} |"
        )
    return "\n".join(lines) + "\n"


def chart(rows: list[Row]) -> str:
    """Bars from 1 on a logarithmic scale, so that a loss points left."""
    one, doubling, top, pitch = 220, 90, 52, 36
    bottom = top + pitch * len(rows)
    series = [(True, "#d9622b", "against TensorFlow's best mode"), (False, "#3b6ea5", "against the fastest other peer")]
    parts = [f'<rect width="720" height="{bottom + 30}" fill="white"/>']
    for power in range(-1, 6):
        x, ink = one + doubling * power, "#ddd" if power else "#333"
        parts.append(f'<path d="M{x} {top - 6}V{bottom}" stroke="{ink}"/>')
        parts.append(f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{2**power:g}×</text>')
    for place, (is_tensorflow, ink, legend) in enumerate(series):
        parts.append(f'<text x="{one}" y="{18 + 18 * place}" fill="{ink}">Ferroflow\'s speed {legend}</text>')
        for index, row in enumerate(rows):
            ratio, y = row.fastest(is_tensorflow)[0] / row.seconds, top + pitch * index + 14 * place
            end = one + doubling * math.log2(ratio)
            parts.append(f'<path d="M{one} {y + 6}H{end:.1f}" stroke="{ink}" stroke-width="12"/>')
            parts.append(f'<text x="{max(end, one) + 5:.1f}" y="{y + 11}" font-size="11">{ratio:.2f}</text>')
    parts += [f'<text x="4" y="{top + pitch * index + 18}">{row.workload}</text>' for index, row in enumerate(rows)]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 30}" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])
