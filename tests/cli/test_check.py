"""`distop check --against` judges results that NumPy wrote."""

import numpy as np
from checking import LINEAR, ROWS, CheckTest
from support import case, cut, placed


class Verdicts(CheckTest):
    def test_right_results_pass_with_and_without_the_scenario(self):
        self.dump(ROWS)
        self.submit_tanh()
        self.check()
        self.check("--scenario", "cases.json")
        self.check("--scenario", "cases.json", "--seed", 5)

    def test_a_partial_gradient_passes_where_it_is_stated(self):
        grad = {"mesh": [2], "placements": ["P"]}
        w = placed([3, 4], [2], "R", grad=grad)
        self.dump({**LINEAR, "inputs": {**LINEAR["inputs"], "w": w}})
        self.submit_linear()
        self.check()

    def test_a_partial_average_passes(self):
        outputs = {"y": placed([], [2], "P(avg)")}
        self.dump(case("mean", placed([8], [2], "S0"), outputs=outputs, backward=False))
        self.submit("y", [x.mean() for x in self.blocks("x")])
        self.check()

    def test_a_fused_program_may_write_a_rounded_value_and_go_on_with_the_unrounded_one(self):
        steps = [
            {"op": "mul", "in": ["a", "b"], "out": ["h"]},
            {"op": "mse_loss", "params": {"reduction": "none"}, "in": ["h", "c"], "out": ["y"]},
        ]
        inputs = {name: cut([4096], [2]) for name in "abc"}
        outputs = {"h": {}, "y": {}}
        self.dump({"steps": steps, "inputs": inputs, "outputs": outputs, "backward": False})
        a, b, c = (np.float64(self.blocks(name)) for name in "abc")
        self.submit("h", np.float32(a * b))
        self.submit("y", np.float32((a * b - c) ** 2))
        self.check()
        self.submit("y", np.float32((a * b - c) ** 2 * 1.001))
        self.failure("y")

    def test_an_empty_block_needs_no_file(self):
        self.dump(case("relu", placed([3], [4], "S0"), backward=False))
        self.submit("y", [np.maximum(x, 0) for x in self.blocks("x")[:3]])
        self.check()

    def test_the_reference_follows_the_dumped_inputs(self):
        self.dump(ROWS)
        np.save(self.case / "x.rank1.npy", np.ones((2, 3), "f4"))
        self.submit_tanh()
        self.check()

    def test_no_results_at_all_fail(self):
        self.dump(ROWS)
        self.assertEqual(self.check(status=1)["failed"], ["allclose"])

    def test_a_missing_file_is_named(self):
        self.dump(ROWS)
        self.submit_tanh()
        (self.case / "results/dx.rank2.npy").unlink()
        self.assertIn("dx.rank2.npy", self.failure("dx")["note"])

    def test_a_wrong_shape_is_named(self):
        self.dump(ROWS)
        self.submit("y", [self.submit_tanh()[0].T])
        self.assertRegex(self.failure("y")["note"], r"y.rank0.npy.*\[3, ?2\].*\[2, ?3\]")

    def test_one_element_off_by_a_thousandth_is_located(self):
        self.dump(ROWS)
        y = self.submit_tanh()
        y[2][1, 2] += 5e-4
        self.submit("y", y)
        check = self.failure("y")
        self.assertEqual((check["worst"]["rank"], check["worst"]["index"]), (2, [5, 2]))
        self.assertFalse(check.get("note"))

    def test_a_folder_that_is_no_dump_is_refused(self):
        self.distop("check", "--against", "gone", status=2)
        self.run_cases(ROWS, "check", "--against", ".", status=2)

    def test_the_command_of_a_failure_reruns_it(self):
        self.dump(ROWS)
        self.execute(self.check(status=1)["repro"], shell=True, status=1)

    def test_a_report_saved_in_the_dump_does_not_disturb_the_next_check(self):
        self.dump(ROWS)
        self.submit_tanh()
        for _ in range(2):
            self.distop("check", "--against", "dump", "--json", "dump/report.json")

    def test_a_case_folder_without_its_case_json_is_an_error(self):
        self.run_cases([ROWS, LINEAR], "--dump", "dump")
        self.case = self.folder / "dump/tanh"
        self.submit_tanh()
        (self.folder / "dump/linear/case.json").unlink()
        done = self.distop("check", "--against", "dump", status=2)
        self.assertRegex(done.stderr, "dump/linear.*no case.json")
        self.assertIn("1 passed", done.stdout)

    def test_missing_results_are_not_the_failure_that_a_case_expects(self):
        self.run_cases({**ROWS, "expect": {"failed": ["allclose"]}}, "--dump", "dump", status=1)
        self.case = self.folder / "dump/tanh"
        self.assertIn("missing", self.check(status=1)["unmet"][0])
        self.submit_own("y", "dx", factor=2)
        self.check()

    def test_the_fuzzer_refuses_a_folder_of_results(self):
        done = self.distop("fuzz", "--cases", 1, "--against", "dump", status=2)
        self.assertIn("distop check --against dump", done.stderr)


class SixteenBits(CheckTest):
    def test_zeros_fail_however_long_the_sums(self):
        for source, names in [
            (case("softmax", cut([2, 40000], [1, 2])), ["y", "dx"]),
            (case("l1_loss", cut([40000], [4])), ["y", "dx"]),
            (case("layer_norm", cut([5000, 6], [2, 1])), ["y", "dx", "dw", "db"]),
        ]:
            self.dump({**source, "dtype": "bfloat16"})
            self.submit_own(*names)
            self.assertEqual(self.check("--case", source["name"])["inconclusive"], [])
            for factor in (0, 1.15):
                self.submit_own(*names, factor=factor)
                checks = self.check("--case", source["name"], status=1)["checks"]
                self.assertEqual([c["tensor"] for c in checks if not c["passed"]], names)

    def test_wide_data_excuses_neither_a_nan_nor_a_large_error(self):
        self.dump(case("bce_with_logits_loss", cut([512], [1], fill="wide"), dtype="float16"))
        self.submit_own("y")
        self.submit("dx", [np.where(self.whole("x") < -20, np.nan, self.whole("dx"))])
        self.failure("dx")
        self.dump(case("softmax", cut([8, 64], [1, 8], fill="wide"), dtype="bfloat16"))
        self.submit_own("y", "dx", factor=1.15)
        self.assertFalse(self.check("--case", "softmax", status=1)["checks"][0]["passed"])

    def test_a_bias_that_no_element_shows_fails_the_whole_tensor(self):
        x = cut([64, 512], [1, 8])
        params = {"out_features": 64, "bias": False}
        self.dump(case("linear", x, params, dtype="bfloat16", backward=False))
        self.submit_own("y", factor=1.015)
        check = self.failure("y")
        self.assertEqual(check["mismatches"], 0)
        self.assertAlmostEqual(check["whole"]["bias"]["value"], 0.015, delta=0.001)

    def test_an_error_of_any_shape_fails_above_the_resolution(self):
        random = np.random.default_rng(0)
        for dtype in ("float32", "float16", "bfloat16"):
            self.dump(case("layer_norm", cut([32, 64], [1, 4]), dtype=dtype, backward=False))
            self.submit_own("y")
            resolution = self.check()["checks"][0]["resolution"]
            y = self.whole("y")
            for error in (y, random.normal(size=y.shape), np.ones_like(y)):
                unit = error * np.linalg.norm(y) / np.linalg.norm(error)
                self.submit("y", np.split(y + 1.2 * resolution * unit, 4, axis=1))
                self.assertNotIn("order", str(self.check(status=1)["diagnosis"]))


class Chains(CheckTest):
    def attention(self, dtype):
        np.save(self.folder / "mask.npy", np.triu(np.full((12, 12), -np.inf, "f4"), 1))
        steps = [
            {"op": "matmul", "params": {"transpose_b": True}, "in": ["q", "k"], "out": ["s"]},
            {"op": "add", "in": ["s", "mask"], "out": ["t"]},
            {"op": "softmax", "in": ["t"], "out": ["p"]},
            {"op": "matmul", "in": ["p", "v"], "out": ["y"]},
        ]
        inputs = {name: cut([12, 4], [2, 1]) for name in "qkv"}
        inputs["mask"] = {"shape": [12, 12], "file": "mask.npy", "requires_grad": False}
        return {"name": "attention", "steps": steps, "inputs": inputs, "dtype": dtype}

    def test_a_causal_mask_raises_no_false_alarm_and_hides_no_fault(self):
        for dtype in ("float32", "bfloat16"):
            self.dump(self.attention(dtype))
            self.submit_own("y", "dq", "dk", "dv")
            self.assertEqual(self.check()["inconclusive"], [])
            self.submit_own("dq", factor=0.5)
            self.failure("dq")

    def test_a_mask_leaves_the_adjoint_test_on(self):
        only = self.one(self.attention("float32"), "--strict")
        tested = {c["tensor"] for c in only["checks"] if "residual" in c and c["elements"] > 0}
        self.assertEqual(tested, set("qkvstp"))

    def test_a_step_that_reads_an_input_is_blamed_in_a_run(self):
        steps = [
            {"op": "relu", "in": ["x"], "out": ["h"]},
            {"op": "matmul", "in": ["h", "w"], "out": ["y"]},
        ]
        inputs = {"x": cut([4, 6], [1, 1]), "w": cut([6, 8], [1, 2])}
        only = self.one({"steps": steps, "inputs": inputs}, "--inject", "overwrite", status=1)
        self.assertEqual(only["first_failed_step"], 1)

    def test_a_step_is_blamed_only_if_its_operands_were_written(self):
        self.dump(self.attention("bfloat16"))
        self.submit_own("dq", "dk", "dv")
        self.submit_own("y", factor=2)
        hidden = self.check(status=1)
        self.assertNotIn("first_failed_step", hidden)
        self.submit_own("s", "t", "p")
        written = self.check(status=1)
        self.assertEqual(written["first_failed_step"], 3)
        coarse, fine = (
            next(c["resolution"] for c in report["checks"] if c["tensor"] == "y")
            for report in (hidden, written)
        )
        self.assertLess(fine, 0.6 * coarse)
        self.submit_own("p", factor=2)
        self.assertEqual(self.check(status=1)["first_failed_step"], 2)
