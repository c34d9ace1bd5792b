"""Runs what the manual shows: each JSON block as a scenario, and each console block."""

import json
import os
import re
from pathlib import Path

from support import DISTOP, ROOT, InFolder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL):
            yield page.name, text


def comparable(line):
    """Rounding errors, times and the machine's libraries vary."""
    line = re.sub(r"\d(\.\d+)?e[-+]\d+|\d+% of tolerance|in [\d.]+ s|(cpu|cuda) \(.*", "", line)
    return " ".join(line.split())


class Manual(InFolder):
    def test_every_scenario_passes(self):
        for page, text in blocks("json"):
            with self.subTest(page=page):
                self.call(DISTOP, "--scenario", "-", input=text)

    def test_each_column_of_the_table_of_frameworks_is_one_layout(self):
        page = (ROOT / "docs/scenarios.md").read_text()
        table = page[page.index("| In the words of") :].split("\n\n")[0]
        rows = [line.split("|")[2:-1] for line in table.splitlines()[2:]]
        layouts = set()
        for column in zip(*rows, strict=True):
            cells = [json.loads("{" + cell.strip(" `") + "}") for cell in column if cell.strip()]
            cases = [{"inputs": {"x": cell}} for cell in cells]
            defaults = {
                "op": "relu",
                "mesh": {"dp": 2, "tp": 2},
                "inputs": {"x": {"shape": [8, 6]}},
            }
            scenario = json.dumps({"defaults": defaults, "cases": cases})
            plan = self.call(DISTOP, "plan", "--scenario", "-", "--json", "-", input=scenario)
            found = {str(c["tensors"]["x"]["blocks"]) for c in json.loads(plan.stdout)["cases"]}
            self.assertEqual(len(found), 1, column)
            layouts |= found
        self.assertEqual(len(layouts), 3)

    def test_every_command_prints_what_is_shown(self):
        for name in ("scenarios", "docs"):
            (self.folder / name).symlink_to(ROOT / name)
        environment = {**os.environ, "PATH": f"{Path(DISTOP).parent}:{os.environ['PATH']}"}
        ran = 0
        for page, text in blocks("console"):
            for session in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, *shown = session.splitlines()
                command = command.replace("mpirun", os.environ["MPIEXEC"])
                result = self.call("bash", "-c", command, status=None, env=environment)
                printed = [comparable(x) for x in (result.stdout + result.stderr).splitlines()]
                ran += 1
                for line in shown:
                    with self.subTest(page=page, command=command):
                        self.assertIn(comparable(line), [*printed, "..."])
        self.assertGreater(ran, 5)

    def test_all_code_that_is_shown_or_patched_is_in_the_source(self):
        files = [*(ROOT / "lib").rglob("*pp"), *(ROOT / "scripts").glob("*.py")]
        source = "".join("".join(file.read_text().split()) for file in files)
        shown = [text for _, text in blocks("cpp")]
        shown += [re.sub(r"(?m)^\+.*", "", text) for _, text in blocks("diff")]
        self.assertGreater(len(shown), 5)
        for text in shown:
            self.assertTrue("".join(text.split()) in source, text)

    def test_every_link_leads_to_a_file_and_its_heading(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
            for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / name if name else page
                self.assertTrue(target.exists(), f"{page.name}: {name}")
                if anchor:
                    headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                    anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                    self.assertIn(anchor, anchors, page.name)
