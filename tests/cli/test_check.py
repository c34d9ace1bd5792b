"""`distop check --against` judges results that NumPy wrote, and says what is wrong with them."""

import json

import numpy as np
from support import DistopTest, case, cut, placed

ROWS = case("tanh", cut([8, 3], [4, 1]))
LINEAR = case("linear", placed([6, 4], [2], "S0"), {"out_features": 3, "bias": False})
BLUR = case("avg_pool", cut([1, 1, 12], [1, 1, 2]), {"kernel_size": 3, "stride": 1, "padding": 1})


class CheckTest(DistopTest):
    def dump(self, source):
        self.case = self.folder / self.one(source, "--dump", "dump")["dump"]

    def blocks(self, name):
        return [np.load(path) for path in sorted(self.case.glob(f"{name}.rank*.npy"))]

    def submit(self, name, blocks):
        for rank, block in enumerate(blocks):
            np.save(self.case / "results" / f"{name}.rank{rank}.npy", block)

    def submit_tanh(self):
        y = [np.tanh(x) for x in self.blocks("x")]
        self.submit("y", y)
        self.submit("dx", [dy * (1 - v * v) for dy, v in zip(self.blocks("dy"), y, strict=True)])
        return y

    def submit_linear(self):
        """Leaves the gradient of w as each rank computed it, and returns those summands."""
        ranks = list(zip(self.blocks("x"), self.blocks("w"), self.blocks("dy"), strict=True))
        self.submit("y", [x @ w.T for x, w, _ in ranks])
        self.submit("dx", [dy @ w for _, w, dy in ranks])
        dw = [dy.T @ x for x, _, dy in ranks]
        self.submit("dw", dw)
        return dw

    def check(self, *flags, status=0):
        done = self.distop("check", "--against", "dump", *flags, "--json", "-", status=status)
        return json.loads(done.stdout)["cases"][0]

    def failure(self, tensor):
        (check,) = [c for c in self.check(status=1)["checks"] if not c["passed"]]
        self.assertEqual(check["tensor"], tensor)
        return check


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


class Diagnoses(CheckTest):
    def test_errors_at_block_borders_point_to_the_halo(self):
        self.dump({**BLUR, "backward": False})
        blurred = [np.convolve(x[0, 0], [1 / 3] * 3, "same") for x in self.blocks("x")]
        self.submit("y", [y[None, None] for y in blurred])
        self.assertIn("halo", self.failure("y")["note"])

    def test_a_result_p_times_too_large_or_too_small_is_recognised(self):
        self.dump(ROWS)
        for factor, words in [(4, "4 times"), (1 / 4, "1/4")]:
            self.submit("y", [y * factor for y in self.submit_tanh()])
            self.assertIn(words, self.failure("y")["note"])

    def test_summands_that_were_never_summed_are_recognised(self):
        self.dump(LINEAR)
        self.submit_linear()
        self.assertIn("never summed", self.failure("dw")["note"])

    def test_replicas_that_disagree_are_recognised(self):
        self.dump(LINEAR)
        total = sum(self.submit_linear())
        self.submit("dw", [total, total + 1])
        self.assertRegex(self.failure("dw")["note"], "Replicas disagree.*rank 1")

    def test_the_replica_that_is_blamed_is_the_wrong_one(self):
        self.dump(case("tanh", placed([4], [3], "R")))
        self.submit("y", [self.submit_tanh()[0] + 1])
        self.assertRegex(self.failure("y")["note"], "Replicas disagree.*rank 0")

    def test_blocks_in_the_wrong_rank_order_are_recognised(self):
        for source in (ROWS, case("tanh", cut([10], [4]))):
            self.dump(source)
            self.submit("y", self.submit_tanh()[::-1])
            self.assertIn("wrong rank order", self.failure("y")["note"])

    def test_a_chunk_cut_in_place_of_a_balanced_one_is_recognised(self):
        self.dump(case("tanh", cut([10], [4])))
        self.submit("y", np.split(np.concatenate(self.submit_tanh()), [3, 6, 9]))
        self.assertIn("chunk", self.failure("y")["note"])

    def test_a_result_of_zeros_gets_no_false_diagnosis(self):
        self.dump({**BLUR, "backward": False})
        self.submit("y", [0 * x for x in self.blocks("x")])
        self.assertFalse(self.failure("y").get("note"))

    def test_a_gradient_whose_halo_was_not_sent_back_points_to_the_halo(self):
        self.dump(BLUR)
        self.submit("y", self.blocks("y"))
        blurred = [np.convolve(dy[0, 0], [1 / 3] * 3, "same") for dy in self.blocks("dy")]
        self.submit("dx", [dx[None, None] for dx in blurred])
        self.assertIn("halo", self.failure("dx")["note"])

    def test_a_chunk_cut_that_leaves_the_last_rank_without_a_file_is_recognised(self):
        self.dump(case("tanh", cut([5], [4]), backward=False))
        self.submit("y", np.split(np.tanh(np.concatenate(self.blocks("x"))), [2, 4]))
        self.assertIn("chunk", self.failure("y")["note"])

    def test_a_sum_that_was_stated_as_partial_is_p_times_too_large(self):
        self.dump(case("sum", placed([8], [2], "S0"), backward=False))
        self.submit("y", [np.concatenate(self.blocks("x")).sum()] * 2)
        self.assertIn("2 times", self.failure("y")["note"])
