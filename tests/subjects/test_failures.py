import tempfile
import unittest
import xml.etree.ElementTree as ET
from pathlib import Path

from support import Run, failed_check


class Failures(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with tempfile.TemporaryDirectory() as folder:
            junit, html = Path(folder, "r.xml"), Path(folder, "r.html")
            reports = ["--junit", junit, "--html", html]
            cls.result = Run("failures.py", "--timeout", "5", "--cases", "30", *reports)
            cls.junit, cls.html = ET.parse(junit), html.read_text()

    def assert_fails(self, name, kind, sizes, *words):
        case = self.result[name]
        self.assertEqual(case["failed"], [kind])
        self.assertEqual(case["smallest"]["sizes"], sizes)
        for word in words:
            self.assertIn(word, failed_check(case)["note"])

    def test_an_exception_names_its_rank_and_line(self):
        line = 'raise KeyError("the third rank")'
        self.assert_fails("raises", "raised", {"n": 3, "tp": 3}, "rank 2 raised", line)

    def test_no_way_to_end_a_process_is_a_pass(self):
        self.assert_fails("crashes", "raised", {"n": 2, "tp": 2}, "rank 1", "signal 11")
        self.assert_fails("exits", "raised", {"n": 2, "tp": 2}, "rank 1", "status 0")
        self.assert_fails("calls_exit", "raised", {"n": 1, "tp": 1}, "SystemExit")
        self.assertIn("in crashes", self.result["crashes"]["output"][-1])

    def test_a_hang_is_shrunk_and_says_where_each_rank_is(self):
        words = ["rank 0 still waiting", "dist.barrier(", "rank 1 returned"]
        self.assert_fails("hangs", "hang", {"n": 1, "tp": 2}, *words)

    def test_the_run_goes_on_with_fresh_workers(self):
        case = self.result["is_right_after_all_that"]
        self.assertEqual((case["status"], case["tried"], case["judged"]), ("passed", 30, 30))

    def test_blocks_of_the_wrong_form(self):
        one = {"n": 1, "tp": 1}
        self.assert_fails("wrong_shape", "shape", {"n": 2, "tp": 1}, "[1], not [2]")
        self.assert_fails("wrong_dtype", "shape", one, "float64, not float32")
        self.assert_fails("no_gradient", "shape", one, "None on rank 0")
        self.assert_fails("no_result", "shape", one, "None, not a tensor")
        self.assert_fails("two_results", "shape", one, "2 results, not 1")
        self.assert_fails("wrong_empty_block", "shape", {"n": 1, "tp": 2}, "[0, 1], not [0, 2]")

    def test_only_a_refusal_of_all_ranks_skips_a_case(self):
        case = self.result["refuses_uneven"]
        self.assertEqual(case["status"], "passed")
        self.assertEqual(case["unjudged"], {"the function refused": 30 - case["judged"]})
        self.assert_fails("refuses_on_some_ranks", "raised", {"n": 1, "tp": 2}, "rank 1")

    def test_a_refusal_of_the_backward_pass_excuses_no_wrong_result(self):
        self.assertEqual(self.result["refuses_in_backward"]["failed"], ["allclose"])

    def test_a_pass_on_few_cases_is_inconclusive(self):
        self.assertCountEqual(self.result["is_seldom_judged"]["inconclusive"], ["y", "dx"])

    def test_a_backward_pass_that_the_reference_shares_is_blamed(self):
        self.assertEqual(self.result["straight_through"]["failed"], ["adjoint"])
        self.assertIn("written by hand", self.result["straight_through"]["diagnosis"][0])

    def test_a_subject_without_a_judged_case_is_an_error(self):
        causes = {
            "refuses_all": "not yet",
            "reference_raises": "IndexError",
            "reference_is_not_finite": "not finite",
        }
        for name, cause in causes.items():
            self.assertEqual(self.result[name]["status"], "error")
            self.assertIn(cause, self.result[name]["error"]["message"])
        self.assertEqual(self.result.status, 2)

    def test_prints_are_shown_with_a_failure_alone_and_stay_text(self):
        self.assertNotIn("noise", self.result.text)
        for text in ["<b>rank 0</b> & its text", "no UTF-8", "a warning of (1,)"]:
            self.assertIn(text, self.result.text)
        (case,) = (c for c in self.junit.iter("testcase") if c.get("name").endswith("::prints"))
        self.assertIn("<b>rank 0</b> & its text", "".join(case.itertext()))
        self.assertIn("its text", self.html)
        self.assertNotIn("<b>rank", self.html)
