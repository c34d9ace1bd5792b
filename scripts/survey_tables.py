"""The parts of docs/frameworks.md that the survey writes."""

import ast
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from survey_cells import LOUD, REFUSED, SILENT, Cell, Verdict

FAMILIES = [
    *("reductions", "losses", "norms", "views", "indexing", "scans", "products", "windows"),
    "attention",
]
SIDE_BY_SIDE = ("dtensor", "jax")


@dataclass(frozen=True)
class Results:
    title: str
    versions: str
    command: str
    cells: list[Cell]


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |\n" for row in [head, *rows]]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])


def link(text: str, script: Path) -> str:
    return f"[{text}](frameworks/{script.name})"


def text_of(cell: Cell | None) -> str:
    if cell is None:
        return ""
    word = cell.verdict.value
    if cell.has_failed():
        shown = link(f"**{word}**", cell.script) if cell.script else f"{word}, unconfirmed,"
        failed = cell.count(*(SILENT if cell.verdict is Verdict.WRONG else LOUD))
        return f"{shown} in {failed} of {cell.ends.total()}"
    refused = cell.count(*REFUSED)
    if cell.verdict is Verdict.RIGHT:
        return f"right in {cell.count('passed')}" + (f", refused in {refused}" if refused else "")
    return "refused backward" if refused and not cell.count("refused") else word


def summary_of(results: Results) -> str:
    counts = Counter(cell.verdict for cell in results.cells)
    verdicts = ", ".join(f"{each.value} {counts[each]}" for each in Verdict if counts[each])
    return (
        f"**{results.title}** ({results.versions}). Of {len(results.cells)} functions: "
        f"{verdicts}.\n\n```sh\n{results.command}\n```\n"
    )


def findings_of(results: Results) -> str:
    """In the words of the scripts that confirm them."""
    rows = []
    for script in sorted({cell.script for cell in results.cells if cell.script}):
        about = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8"))) or ""
        functions = [f"`{cell.function}`" for cell in results.cells if cell.script == script]
        finding = " ".join(about.split("\n\n")[0].split())
        rows.append([", ".join(functions), finding, link(script.name, script)])
    return table(["Functions", "What goes wrong", "Script"], rows) if rows else ""


def matrix_of(columns: list[Results], family: str | None = None) -> str:
    by_name = [
        {cell.function: cell for cell in column.cells if family in (None, cell.family)}
        for column in columns
    ]
    names = dict.fromkeys(name for cells in by_name for name in cells)
    rows = [[f"`{name}`", *(text_of(cells.get(name)) for cells in by_name)] for name in names]
    return table([(family or "function").capitalize(), *(each.title for each in columns)], rows)


def sections_of(results: dict[str, Results]) -> dict[str, str]:
    """By the name of their place in the page."""
    sections = {}
    for name, each in results.items():
        parts = [summary_of(each), findings_of(each)]
        if name not in SIDE_BY_SIDE:
            parts.append(matrix_of([each]))
        sections[name] = "\n".join(filter(None, parts))
    columns = [results[name] for name in SIDE_BY_SIDE if name in results]
    families = {cell.family for column in columns for cell in column.cells}
    ordered = [family for family in FAMILIES if family in families]
    ordered += sorted(families - set(FAMILIES))
    if columns:
        sections["matrix"] = "\n".join(matrix_of(columns, family) for family in ordered)
    return sections


def with_sections(page: str, sections: dict[str, str]) -> str:
    for name, text in sections.items():
        place = re.search(rf"<!-- survey: {name} -->\n(.*?)<!-- end -->", page, re.S)
        if place is None:
            raise ValueError(f"the page has no place marked <!-- survey: {name} -->")
        page = page[: place.start(1)] + text + "\n" + page[place.end(1) :]
    return page
