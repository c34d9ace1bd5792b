"""A wrong result is told its cause, and no other."""

import numpy as np
from checking import BLUR, LINEAR, ROWS, CheckTest, softmax
from support import case, cut, placed

REPLICATED = {"y": {"mesh": [3], "placements": ["R"]}}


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


class Causes(CheckTest):
    def dump_forward(self, source):
        self.dump({**source, "backward": False})

    def assert_cause(self, blocks, words, tensor="y"):
        self.submit(tensor, blocks)
        (sentence,) = self.check(status=1)["diagnosis"]
        self.assertRegex(sentence, f"^{tensor}: .*{words}")

    def test_a_mean_of_the_ranks_means(self):
        self.dump_forward(case("mean", placed([7], [3], "S0"), outputs=REPLICATED))
        self.assert_cause([np.mean([x.mean() for x in self.blocks("x")])] * 3, "ranks' own means")

    def test_statistics_of_the_local_block(self):
        self.dump_forward(case("softmax", cut([4, 12], [1, 2])))
        self.assert_cause([softmax(x) for x in self.blocks("x")], "local block")

    def test_a_local_maximum(self):
        self.dump_forward(case("softmax", cut([4, 12], [1, 2])))
        weights = [np.exp(x - x.max(1, keepdims=True)) for x in self.blocks("x")]
        total = sum(w.sum(1, keepdims=True) for w in weights)
        self.assert_cause([w / total for w in weights], "its maximum")

    def test_a_bias_that_each_rank_added_or_none_did(self):
        self.dump_forward(
            case("linear", placed([4, 6], [3], "S1"), {"out_features": 5}, outputs=REPLICATED)
        )
        product = self.whole("x") @ self.whole("w").T
        self.assert_cause([product + 3 * self.whole("b")] * 3, "b counts 3 times")
        self.assert_cause([product] * 3, "leaving out b")

    def test_another_variance_or_eps(self):
        self.dump_forward(case("layer_norm", cut([4, 8], [1, 1]), {"affine": False, "eps": 0.1}))
        x = self.whole("x") - self.whole("x").mean(1, keepdims=True)
        self.assert_cause([x / np.sqrt(x.var(1, ddof=1, keepdims=True) + 0.1)], "unbiased")
        self.assert_cause([x / (x.std(1, keepdims=True) + 0.1)], "under the root")
        self.assert_cause([x / x.std(1, keepdims=True)], "leaving out eps")

    def test_right_values_in_another_layout_or_order(self):
        self.dump_forward(case("tanh", cut([12, 12], [2, 1])))
        y = self.whole("y")
        self.assert_cause(np.split(y, 2, axis=1), r'"dims_mapping": \[-1, 0\]')
        self.assert_cause([np.vstack([y[:3], y[9:]]), y[3:9]], "zigzag cut of dimension 0")
        self.assert_cause([y[0::2], y[1::2]], "cyclic cut of dimension 0")
        self.assert_cause(np.split(y.T, 2), "dimensions 0 and 1 are swapped")
        self.assert_cause(np.split(np.roll(y, 1), 2), r"another order\.")

    def test_a_block_that_is_short_by_its_halo(self):
        self.dump_forward(BLUR)
        blurred = [np.convolve(x[0, 0], [1 / 3] * 3, "valid") for x in self.blocks("x")]
        self.assert_cause([y[None, None] for y in blurred], "short by")

    def test_no_halo_is_blamed_where_everything_is_wrong(self):
        self.dump_forward({**BLUR, "inputs": {"x": cut([1, 1, 4], [1, 1, 4])}})
        self.submit("y", [y + 1 for y in self.blocks("y")])
        self.assertEqual(self.check(status=1)["diagnosis"], [])

    def test_nan_from_an_empty_block(self):
        self.dump_forward(case("mean", placed([4], [3], "S0"), outputs=REPLICATED))
        self.assert_cause([np.nan] * 3, "rank 2 .* empty block")

    def test_nan_from_a_masked_block_and_from_elsewhere(self):
        self.dump_forward(case("softmax", cut([4, 16], [1, 2], fill="masked")))
        self.assert_cause([np.full_like(y, np.nan) for y in self.blocks("y")], "only -inf")
        self.dump_forward(case("softmax", cut([4, 16], [1, 2])))
        self.assertEqual(self.check(status=1)["diagnosis"], [])

    def test_ties(self):
        self.dump(case("max", cut([40, 9], [1, 1], fill="integer"), {"axis": 1}))
        self.submit_own("y")
        first = np.eye(9)[self.whole("x").argmax(1)]
        self.assert_cause([first * self.whole("dy")[:, None]], "tie", tensor="dx")

    def test_tf32_and_no_other_error_of_its_size(self):
        self.dump_forward(case("linear", cut([8, 64], [1, 1]), {"out_features": 8, "bias": False}))
        x, w = ((self.blocks(n)[0].view("u4") & 0xFFFFE000).view("f4") for n in "xw")
        self.assert_cause([x @ w.T], "TF32")
        self.check("--tf32")
        self.assert_cause([self.whole("y") * 1.0005], "too large by 5.0e-04")

    def test_the_tanh_form_of_gelu(self):
        self.dump_forward(case("gelu", cut([64], [1])))
        x = self.whole("x")
        self.assert_cause(
            [x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))], "tanh"
        )

    def test_a_long_sum_that_was_added_in_16_bits(self):
        self.dump(case("layer_norm", cut([3000, 32], [1, 1]), dtype="float16"))
        self.submit_own("y", "dx", "dw")
        total = np.cumsum(self.blocks("dy")[0], 0, dtype="f2")[-1]
        self.assert_cause([total], "one by one", tensor="db")

    def test_rows_that_were_never_normalised_blame_no_rank(self):
        self.dump_forward(case("softmax", cut([4, 12], [1, 2])))
        self.assert_cause([np.exp(x) for x in self.blocks("x")], "Each row along")
