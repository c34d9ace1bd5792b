"""A pass that could not have failed says so."""

import os
from xml.etree import ElementTree

import numpy as np
from checking import ROWS, CheckTest
from support import DistopTest, case, cut, relu

LOOSE = relu(tolerance={"atol": 100})


class Runs(DistopTest):
    def test_a_sound_pass_is_conclusive_and_shows_its_resolution(self):
        done = self.run_cases(ROWS, "--strict")
        self.assertRegex(done.stdout, r"error \d+% of tolerance  resolution \d.\de-0[67]")
        self.assertNotIn("inconclusive", done.stdout)

    def test_a_tolerance_that_zeros_meet(self):
        report = self.report([LOOSE, ROWS])
        self.assertEqual([c["inconclusive"] for c in report["cases"]], [["y", "dx"], []])
        self.assertEqual((report["summary"]["passed"], report["summary"]["inconclusive"]), (2, 1))
        shown = self.run_cases(LOOSE, "--brief").stdout
        self.assertIn("inconclusive for y, dx: zeros would have passed", shown)
        self.assertIn("; 1 inconclusive", shown)

    def test_a_result_that_is_zero_is_no_cause(self):
        constant = case("softmax", cut([3, 7], [1, 2]), outputs={"y": {"fill": 1}})
        self.run_cases([constant, case("relu", cut([6], [2], fill="negative"))], "--strict")

    def test_strict_fails_it_unless_it_is_expected(self):
        only = self.one(LOOSE, "--strict", "--junit", "out.xml", status=1)
        self.assertEqual((only["status"], only["failed"]), ("failed", []))
        self.execute(only["repro"], shell=True, status=1)
        failure = ElementTree.parse(self.folder / "out.xml").find(".//failure")
        self.assertEqual(failure.get("type"), "inconclusive")
        self.run_cases({**LOOSE, "expect": {"inconclusive": ["y", "dx"]}}, "--strict")

    def test_nothing_finite_and_no_adjoint_test(self):
        source = case("tanh", cut([6], [2], fill="nan"))
        self.assertEqual(self.one(source)["inconclusive"], ["y", "dx", "x"])
        shown = self.run_cases(source).stdout
        self.assertIn("nothing compared  adjoint not made", shown)

    def test_an_infinite_padding_leaves_the_adjoint_test_on(self):
        self.run_cases(
            case("pad", cut([6], [2]), {"padding": [[1, 1]], "value": "-inf"}), "--strict"
        )

    def test_a_planted_fault_that_changes_nothing(self):
        source = case("repartition", cut([6], [2], fill=1), outputs={"y": {"partition": [1]}})
        source["backward"] = False
        self.assertEqual(self.one(source, "--inject", "shift")["inconclusive"], ["y"])

    def test_sums_beyond_the_dtype_and_constant_rows_are_no_false_alarm(self):
        huge = {"a": cut([3, 9], [1, 1], fill=2.5e38), "b": {"shape": [9, 4]}}
        cases = [{"op": "matmul", "inputs": huge}]
        for op in ("layer_norm", "batch_norm"):
            for dtype, fill in [("float32", 3.3e12), ("float64", 7.7e9), ("float64", 1.1e29)]:
                cases.append(case(op, cut([7, 11], [2, 3], fill=fill), dtype=dtype))
        self.assertEqual(set(self.statuses(cases)), {"passed"})

    def test_the_distance_between_two_infinities_is_nan(self):
        source = case("l1_loss", cut([6], [2], fill="inf"))
        source["inputs"]["target"] = {"fill": "inf"}
        self.assertEqual(self.one(source)["inconclusive"], ["y", "x"])


class Dumps(CheckTest):
    def test_results_older_than_their_dump(self):
        self.dump(ROWS)
        self.submit_tanh()
        self.check("--strict")
        os.utime(self.case / "results/dx.rank1.npy", (0, 0))
        self.assertEqual(self.check()["inconclusive"], ["dx"])
        self.check("--strict", status=1)

    def test_rows_that_may_be_anything_beside_sound_ones(self):
        x = np.random.default_rng(0).normal(size=(4, 64))
        x[2:] = 5
        np.save(self.folder / "x.npy", x)
        self.dump(
            case("layer_norm", cut([4, 64], [1, 2], file="x.npy"), dtype="bfloat16", backward=False)
        )
        self.submit_own("y")
        self.assertEqual(self.check()["inconclusive"], ["y"])

    def test_half_of_a_gradient_fails_or_is_inconclusive(self):
        verdicts = set()
        for scale in (0.1, 0.5, 1, 1.5, 2, 2.5):
            queries = cut([1, 2, 256, 128], [1, 1, 4, 1])
            source = {"name": "sharp", "op": "attention", "dtype": "bfloat16"}
            self.dump({**source, "params": {"scale": scale}, "inputs": {"q": queries}})
            self.submit_own("y", "dk", "dv")
            self.submit_own("dq", factor=0.5)
            shown = self.distop("check", "--against", "dump", "--strict", status=1).stdout
            verdicts.add("half of the right result would have passed" in shown)
        self.assertEqual(verdicts, {False, True})

    def test_a_nan_that_an_overflow_may_explain(self):
        self.dump(case("sum", cut([4, 200], [1, 2], fill="wide"), {"axis": 1}, dtype="float16"))
        np.save(self.case / "x.rank0.npy", 300 * self.blocks("x")[0])
        self.submit("y", [x.sum(1, dtype="f4") for x in self.blocks("x")])
        self.submit_own("dx")
        self.assertEqual(self.check()["inconclusive"], [])
        self.submit("y", [self.blocks("x")[0].sum(1, dtype="f4") * [1, 1, 1, np.nan]])
        self.assertEqual(self.check()["inconclusive"], ["y"])
