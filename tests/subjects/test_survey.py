import re
import sys
import unittest
from collections import Counter

from support import DISTOP, PYTHON, ROOT, InFolder, call

sys.path.append(str(ROOT / "scripts"))
from survey_cells import Cell, Verdict, cell_of, is_confirmed
from survey_tables import with_sections


class Survey(InFolder):
    def test_a_handful_of_subjects(self):
        names = ["softmax", "assignment", "unfold", "max_pool2d"]
        flags = [word for name in names for word in ("--filter", f"*::{name}")]
        flags += ["--cases", "14", "--distop", DISTOP, "--reports", self.folder]
        done = call(PYTHON, ROOT / "scripts/survey.py", "dtensor", "jax", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = [
            r"| `softmax` | right in N | right in N |",
            r"| `assignment` | [**wrong**](frameworks/dtensor_assignment.py) in N of N |  |",
            r"| `max_pool2d` | right in N | [**wrong**](frameworks/jax_max_pool.py) in N of N |",
            r"| `unfold` | refused |  |",
        ]
        for row in rows:
            self.assertRegex(done.stdout, re.escape(row).replace("N", r"\d+"))


class Cells(unittest.TestCase):
    def verdict(self, status="passed", inconclusive=(), said="", **cuts):
        case = {"name": "test_a.py::f", "status": status, "inconclusive": inconclusive}
        return cell_of(
            {**case, "cuts": cuts, "warnings": [said], "error": {"message": said}}
        ).verdict

    def test_only_a_conclusive_pass_on_cut_tensors_is_right(self):
        self.assertEqual(self.verdict(even={"passed": 1, "refused": 9}), Verdict.RIGHT)
        self.assertEqual(self.verdict(none={"passed": 9}, even={"refused": 1}), Verdict.REFUSED)
        self.assertEqual(self.verdict(none={"passed": 9}), Verdict.UNKNOWN)
        self.assertEqual(self.verdict(inconclusive=["y"], even={"passed": 9}), Verdict.UNKNOWN)
        self.assertEqual(self.verdict("error", even={"passed": 9}), Verdict.UNKNOWN)
        self.assertEqual(self.verdict("failed", empty={"raised": 1}), Verdict.BREAKS)
        refused = {"even": {"refused": 9}}
        self.assertEqual(
            self.verdict("error", said="no case was judged.", **refused), Verdict.REFUSED
        )
        self.assertEqual(
            self.verdict("error", said="the reference hangs", **refused), Verdict.UNKNOWN
        )
        cut_short = {"said": "the cases end early", "even": {"hang": 3}}
        self.assertEqual(self.verdict("failed", **cut_short), Verdict.UNKNOWN)
        both = {"none": {"shape": 1}, "empty": {"raised": 9}}
        self.assertEqual(self.verdict("failed", **both), Verdict.WRONG)

    def test_a_script_must_show_the_failure_beside_a_right_control(self):
        wrong = Cell("", "f", Verdict.WRONG, Counter())
        self.assertTrue(is_confirmed(wrong, "f, control: right (1)f, 2 rows: wrong (2)"))
        for output in [
            "f, cut: wrong",
            "f, control: right\nf, cut: right",
            "f, control: right\nf, control: wrong\nf, cut: wrong",
            "f, control: right\nof, cut: wrong",
        ]:
            self.assertFalse(is_confirmed(wrong, output), output)
        breaks = Cell("", "f", Verdict.BREAKS, Counter())
        self.assertTrue(is_confirmed(breaks, "f, control: right\nf, cut: raises\nf, cut: waits"))
        self.assertFalse(is_confirmed(breaks, "f, control: right\nf, cut: raises\nf, cut: raises"))

    def test_only_the_sections_that_ran_are_rewritten(self):
        page = "a\n<!-- survey: x -->\n1\n<!-- end -->\n<!-- survey: y -->\n2\n<!-- end -->"
        self.assertEqual(with_sections(page, {"x": "3"}), page.replace("1", "3"))
