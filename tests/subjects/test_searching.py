import os
import unittest
from unittest import mock

from support import InFolder, Run, failed_check


class GoingOn(unittest.TestCase):
    def test_the_silent_fault_behind_an_exception_is_shown(self):
        subject = "searching.py::loud_before_silent"
        first = Run(subject, "--cases", "25")["loud_before_silent"]
        self.assertEqual(failed_check(first)["kind"], "raised")

        result = Run(subject, "--cases", "25", "--keep-going")
        case = result["loud_before_silent"]
        self.assertEqual(failed_check(case)["kind"], "allclose", result.text)
        self.assertEqual((case["tried"], case["smallest"]["sizes"]), (25, {"n": 5, "tp": 2}))
        ends = {cut: set(counts) for cut, counts in case["cuts"].items()}
        want = {"even": {"passed"}, "uneven": {"passed", "allclose"}, "empty": {"raised"}}
        self.assertEqual(ends, want)
        self.assertEqual(sum(sum(counts.values()) for counts in case["cuts"].values()), 25)
        self.assertIn("with an empty block: raised", result.text)

    def test_refusals_side_by_side(self):
        names = [
            "one_refuses_late",
            "refuses_empty_blocks",
            "one_refuses_while_one_waits",
            "refuses_backward",
            "any_shape",
            "any_shape_wrong",
            "wrong_before_raising",
        ]
        subjects = [f"searching.py::{name}" for name in names]
        # No timeout could strike before the run itself is given up.
        flags = ["--cases", "8", "--jobs", "2", "--shrink", "0", "--timeout", "9000"]
        result = Run(*subjects, *flags, "--preload", "torch")
        statuses = ["passed", "passed", "failed", "error", "passed", "failed", "failed"]
        self.assertEqual(list(result.statuses().items()), list(zip(names, statuses, strict=True)))
        self.assertIn("refused", result["one_refuses_late"]["cuts"]["empty"])
        self.assertIn("none judged with an empty block", result.text)
        self.assertIn("ValueError: an empty block", result["refuses_empty_blocks"]["refusal"])
        self.assertIn(
            "Only some ranks refuse", result["one_refuses_while_one_waits"]["diagnosis"][0]
        )
        self.assertEqual(set(result["refuses_backward"]["cuts"]["even"]), {"refused_backward"})
        self.assertEqual(failed_check(result["any_shape_wrong"])["kind"], "shape")
        self.assertEqual(failed_check(result["wrong_before_raising"])["kind"], "allclose")

    def test_a_slow_case_after_a_hang_is_judged(self):
        flags = ["--cases", "2", "--keep-going", "--shrink", "0", "--timeout", "3"]
        case = Run("searching.py::hangs_alone_and_is_slow", *flags)["hangs_alone_and_is_slow"]
        self.assertEqual(case["cuts"], {"none": {"hang": 1}, "even": {"allclose": 1}})

    def test_fail_fast_does_not_wait_for_other_jobs(self):
        subjects = ["searching.py::wrong_before_raising", "searching.py::both_receive_first"]
        result = Run(*subjects, "--jobs", "2", "--fail-fast", "--cases", "3", "--timeout", "9000")
        self.assertEqual(result.statuses(), {"wrong_before_raising": "failed"}, result.text)

    def test_ranks_that_compute_are_told_from_ranks_that_wait(self):
        subjects = ["searching.py::computes_for_ever", "searching.py::both_receive_first"]
        result = Run(*subjects, "--timeout", "1", "--cases", "3", "--shrink", "2", "--jobs", "2")
        self.assertIn("still computing", result["computes_for_ever"]["diagnosis"][0])
        self.assertEqual(failed_check(result["both_receive_first"])["kind"], "hang")
        self.assertEqual(result.text.count("still computing"), 1, result.text)


class Preloading(InFolder):
    def test_a_module_is_imported_once_and_a_missing_one_is_named(self):
        self.write("slow.py", "open('imports', 'a').write('x')")
        self.write(
            "test_it.py",
            """
            import distop, slow
            it = distop.sharded("x[n/tp] -> y[n/tp]", reference="relu")(lambda x: x.relu())
            """,
        )
        with mock.patch.dict(os.environ, PYTHONPATH=str(self.folder)):
            result = Run(".", "--cases", "4", "--preload", "slow", cwd=self.folder)
        self.assertEqual(result.statuses(), {"it": "passed"}, result.text)
        self.assertEqual((self.folder / "imports").read_text(), "x")

        result = Run(".", "--preload", "no_such_module", cwd=self.folder)
        self.assertEqual(result.status, 2)
        self.assertIn("No module named 'no_such_module'", result.text)
