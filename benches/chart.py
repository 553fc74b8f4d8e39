"""Draws the wall times of the race as bars, each group on its own scale."""

from html import escape

from tools import Result

WIDTH, LABELS, LONGEST, ROW = 720, 170, 470, 22


def draw(groups: dict[str, dict[str, Result]]) -> str:
    shapes, y = [], 4
    for title, results in groups.items():
        y += ROW + 6
        shapes.append(f'<text x="12" y="{y - 8}" font-weight="600">{escape(title)}</text>')
        slowest = max(result.seconds for result in results.values())
        for name, result in sorted(results.items(), key=lambda entry: entry[1].seconds):
            length = round(LONGEST * result.seconds / slowest)
            colour = "#0969da" if name.startswith("Concord") else "#afb8c1"
            shapes += [
                f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y}" width="{length}" height="17" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y + 13}">{result.seconds:.2f} s</text>',
            ]
            y += ROW
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 10}"'
            ' font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
