"""Turns a case's rounds into a row of a Markdown table, and the headline rows into a chart."""

from dataclasses import dataclass
from statistics import median

from cases import Case

HEADER = "| Work | nearcast | Peers | Ratio (range) |\n|---|---|---|---|"


def short(value):
    """Three significant digits."""
    for size, suffix in ((1e6, "M"), (1e3, "k"), (1, "")):
        if value >= size * 0.9995 or size == 1:
            return f"{value / size:.3g}{suffix}"


def figure(value, unit):
    if unit == "µs" and value >= 1e6:
        return f"{value / 1e6:.3g} s"
    if unit == "µs" and value >= 1000:
        return f"{value / 1000:.3g} ms"
    if unit == "B" and value >= 1e6:
        return f"{value / 1e6:.3g} MB"
    return short(value) + (unit if unit.startswith(("/", "%")) else " " + unit)


@dataclass
class Outcome:
    case: Case
    # For each round, the figures of nearcast and then of each peer.
    rounds: list[list[dict]]

    def typical(self, contender, key="value"):
        return median(figures[contender][key] for figures in self.rounds)

    def describe(self, contender):
        extras = [key for key in self.rounds[0][contender] if key != "value"]
        details = ", ".join(f"{key} {short(self.typical(contender, key))}" for key in extras)
        return figure(self.typical(contender), self.case.unit) + (f" ({details})" if details else "")

    def ratios(self):
        """How many times better than the peer, in each round."""
        ratios = []
        for ours, *peers in self.rounds:
            faster = [ours["value"] / peer["value"] for peer in peers]
            better = [1 / ratio for ratio in faster] if self.case.unit in ("µs", "%") else faster
            ratios.append(min(better) if self.case.against_best else better[0])
        return ratios

    def row(self):
        case, ratio = self.case, ""
        peers = ", ".join(f"{peer} {self.describe(index)}" for index, peer in enumerate(case.peers, 1))
        if case.peers:
            ratios = self.ratios()
            ratio = f"**{short(median(ratios))}x** ({short(min(ratios))} to {short(max(ratios))})"
        return f"| {case.name} | {self.describe(0)} | {peers} | {ratio} |"

    def shortfall(self):
        """A line that says so, if the ratio is below the one aimed for."""
        if self.case.target and (ratio := median(self.ratios())) < self.case.target:
            return f"- {self.case.name}: {short(ratio)}x of {self.case.target}x"
        return None


def chart(outcomes):
    """An SVG with a group of bars for each outcome, each group on its own scale."""
    parts, y = [], 8
    for outcome in outcomes:
        contenders = ["nearcast", *map(str, outcome.case.peers)]
        values = [outcome.typical(index) for index in range(len(contenders))]
        y += 24
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{outcome.case.name}: messages a second</text>')
        for name, value in zip(contenders, values, strict=True):
            y += 22
            width = 440 * value / max(values)
            colour = "#1f6feb" if name == "nearcast" else "#8c959f"
            parts.append(f'<text x="150" y="{y}" text-anchor="end">{name}</text>')
            parts.append(f'<rect x="158" y="{y - 13}" width="{width:.0f}" height="16" fill="{colour}"/>')
            parts.append(f'<text x="{164 + width:.0f}" y="{y}">{short(value)}</text>')
        y += 8
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 670 {y + 8}" width="670"'
    style = 'font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join(
        [f"{opening} {style}", '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"]
    )
