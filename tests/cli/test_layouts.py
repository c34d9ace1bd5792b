"""Named axes, pieces and a dtype per tensor, in reports, pictures and dumps."""

import numpy as np
from checking import CheckTest
from support import case

ZIGZAG = {"shape": [8, 2], "mesh": {"cp": 2}, "spec": ["cp"], "split": ["zigzag", None]}


def bfloat16(values):
    bits = np.float32(values).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


class Reports(CheckTest):
    def test_a_block_has_pieces_or_a_start(self):
        x = self.one(case("relu", ZIGZAG), "plan")["tensors"]["x"]
        self.assertEqual((x["mesh"], x["mesh_names"], x["dims_mapping"]), ([2], ["cp"], [0, -1]))
        self.assertEqual(
            x["blocks"],
            [
                {"rank": 0, "pieces": [[[0, 2], [6, 8]], [[0, 2]]], "shape": [4, 2], "part": 0},
                {"rank": 1, "start": [2, 0], "shape": [4, 2], "part": 0},
            ],
        )

    def test_an_idle_rank_of_a_halo_exchange_gets_no_halo(self):
        # One row of outputs, so ranks 2 and 3 have none. Ranks 0 and 1 each get 2 elements
        # from the other, and 4 of row 2.
        params = {"kernel_size": [3, 3], "stride": [2, 1], "padding": [0, 1]}
        x = {"shape": [4, 6], "partition": [2, 2]}
        only = self.one(case("halo_exchange", x, params))
        receivers = {send["to"] for b in only["tensors"]["x"]["blocks"] for send in b["sends"]}
        self.assertEqual(receivers, {0, 1})
        self.assertEqual(only["traffic"]["forward"], {"messages": 6, "bytes": 4 * (4 + 8)})
        self.assertEqual(only["tensors"]["y"]["blocks"][3]["shape"], [2, 3])
        for last in ("R", "P"):
            x = {"shape": [4, 6], "mesh": [2, 2, 2], "placements": ["S0", "S1", last]}
            self.one(case("halo_exchange", x, params), processes=2)

    def test_needs_follows_the_rank_where_an_op_runs_on_another_mesh(self):
        source = case("conv", {"shape": [1, 1, 8], "partition": [1, 1, 1], "ranks": [1]})
        source["inputs"]["w"] = {"shape": [4, 1, 3], "partition": [2, 1, 1]}
        x = self.one(source)["tensors"]["x"]
        whole = {"start": [0, 0, 0], "shape": [1, 1, 8]}
        self.assertEqual(x["blocks"][0]["needs"], whole)
        self.assertEqual(x["blocks"][0]["sends"], [{"to": 0, **whole}])
        source["inputs"]["x"]["ranks"] = [5]
        self.assertEqual(self.one(source)["tensors"]["x"]["blocks"][0]["needs"]["shape"], [0, 0, 0])

    def test_too_many_pieces_are_listed_as_patterns(self):
        x = {"shape": [2**40], "partition": [2], "split": "cyclic(4)"}
        block = self.one(case("relu", x), "plan")["tensors"]["x"]["blocks"][1]
        pattern = {"start": 4, "length": 4, "repeats": 2**37, "period": 8}
        self.assertEqual(block["patterns"], [[pattern]])

    def test_the_plan_draws_pieces_and_names_the_axis(self):
        text = self.run_cases(case("relu", ZIGZAG), "plan").stdout
        for words in ("{cp: 2}: dim 0 by axis cp (zigzag)", "[0:2+6:8, 0:2]", "##....##"):
            self.assertIn(words, text)

    def test_halos_are_reported_beside_a_dimension_in_pieces(self):
        x = {"shape": [4, 1, 6], "partition": [2, 1, 2], "split": ["zigzag", None, None]}
        pool = case("max_pool", x, {"kernel_size": 3, "stride": 1, "padding": 1})
        block = self.one(pool)["tensors"]["x"]["blocks"][0]
        batch = [[0, 1], [3, 4]]
        self.assertEqual(block["needs"]["pieces"], [batch, [[0, 1]], [[-1, 4]]])
        self.assertEqual(block["halo"], [[0, 0], [0, 0], [1, 1]])
        self.assertEqual([send["pieces"] for send in block["sends"]], [[batch, [[0, 1]], [[2, 3]]]])

    def test_a_dump_holds_the_local_array_in_the_tensors_dtype(self):
        self.dump(case("repartition", {**ZIGZAG, "fill": "index", "dtype": "int32"}))
        self.assertEqual(self.blocks("y")[0].tolist(), [[0, 1], [2, 3], [12, 13], [14, 15]])
        self.assertEqual(self.blocks("y")[0].dtype, np.int32)
        self.dump(case("permute", {"values": [[True, False]], "dtype": "bool"}, {"perm": [1, 0]}))
        self.assertEqual(self.blocks("y")[0].dtype, np.bool_)
        self.assertEqual(self.blocks("y")[0].tolist(), [[True], [False]])

    def test_a_failure_has_a_global_index(self):
        self.dump(case("tanh", ZIGZAG))
        y = self.submit_tanh()
        self.check()
        y[0][2, 1] += 1
        self.submit("y", y)
        worst = self.failure("y")["worst"]
        self.assertEqual((worst["rank"], worst["index"]), (0, [6, 1]))

    def test_a_bare_p_warns_once_that_it_is_not_jaxs(self):
        x = {"shape": [2], "mesh": [2], "placements": ["P()"]}
        source = case("relu", x, sweep={"seed": [1, 2]})
        self.assertEqual(self.run_cases(source, processes=2).stderr.count('goes in "spec"'), 1)
        first = self.report(source)["cases"][0]
        self.assertEqual(first["tensors"]["x"]["partial"], [0])
        self.assertIn("partial sum", first["warnings"][0])

    def test_a_split_with_no_layout_warns(self):
        first = self.one(case("relu", {"shape": [4], "split": "zigzag"}), "plan")
        self.assertIn("inputs.x.split has no effect", first["warnings"][0])

    def test_a_case_that_names_every_axis_keeps_its_own_order(self):
        defaults = case("relu", {"shape": [6], "spec": ["tp"]}, mesh={"dp": 2, "tp": 2})
        cases = [{"mesh": {"tp": 3, "dp": 2}}, {"mesh": {"tp": 3}}]
        report = self.report({"defaults": defaults, "cases": cases}, "plan")
        self.assertEqual([c["tensors"]["x"]["mesh"] for c in report["cases"]], [[3, 2], [2, 3]])


class Diagnoses(CheckTest):
    def note_for(self, split, rows_by_rank):
        x = {"shape": [12, 2], "mesh": {"cp": 2}, "spec": ["cp"], "split": split}
        self.dump(case("tanh", x, backward=False))
        y = np.tanh(self.whole("x"))
        self.submit("y", [y[rows] for rows in rows_by_rank])
        return self.failure("y")["note"]

    def test_the_blocks_of_another_split_are_named(self):
        for split, first in [
            ("zigzag", [0, 1, 2, 9, 10, 11]),
            ("cyclic", [0, 2, 4, 6, 8, 10]),
            ("strided(3)", [0, 1, 4, 5, 8, 9]),
            ("cyclic(5)", [0, 1, 2, 3, 4, 10, 11]),
        ]:
            note = self.note_for("chunk", [first, sorted(set(range(12)) - set(first))])
            self.assertIn(f"these are the blocks of a {split} cut", note)
            self.assertIn(f'["cp", -1], "split": ["{split}", "chunk"]', note)

    def test_plain_blocks_in_place_of_zigzag_ones_are_named(self):
        self.assertIn('"split": "chunk"', self.note_for("zigzag", [range(6), range(6, 12)]))

    def test_a_window_that_slides_from_one_piece_into_the_next_points_to_the_halo(self):
        x = {"shape": [1, 1, 32], "partition": [1, 1, 2], "split": "zigzag"}
        window = {"kernel_size": 3, "stride": 1, "padding": 1}
        self.dump(case("avg_pool", x, window, backward=False))
        blurred = [np.convolve(x[0, 0], [1 / 3] * 3, "same") for x in self.blocks("x")]
        self.submit("y", [y[None, None] for y in blurred])
        self.assertIn("halo", self.failure("y")["note"])


class GradientDtype(CheckTest):
    """A data-parallel linear layer in bfloat16, whose weight's gradient is to be float32."""

    def parts_on(self, ranks, features=16, dtype="float32", of="bfloat16", x_fill="normal", **y):
        w = {"shape": [features, features], "spec": [], "grad": {"dtype": dtype}}
        x = {"shape": [8 * ranks, features], "spec": ["dp"], "requires_grad": False, "fill": x_fill}
        source = {"name": "dp", "op": "linear", "params": {"bias": False}, "dtype": of}
        self.dump(
            {**source, "mesh": {"dp": ranks}, "inputs": {"x": x, "w": w}, "outputs": {"y": y}}
        )
        self.submit_own("y")
        pairs = zip(self.blocks("x"), self.blocks("dy"), strict=True)
        return [np.float32(dy).T @ np.float32(x) for x, dy in pairs]

    def submit_sum(self, parts, store=np.float32, name="dw"):
        total = parts[0]
        for part in parts[1:]:
            total = store(total + part)
        self.submit(name, [total] * len(parts))

    def test_a_sum_in_float32_passes_whether_or_not_its_parts_were_rounded(self):
        for ranks in (2, 3, 8, 32):
            parts = self.parts_on(ranks)
            for summed in (parts, [bfloat16(part) for part in parts]):
                self.submit_sum(summed)
                self.assertEqual(self.check("--strict")["inconclusive"], [])

    def test_a_sum_in_bfloat16_fails_even_on_two_ranks_and_is_named(self):
        for ranks in (2, 3, 8, 32):
            self.submit_sum([bfloat16(part) for part in self.parts_on(ranks)], bfloat16)
            self.assertRegex(self.check(status=1)["diagnosis"][0], "^dw: .*summed in bfloat16")

    def test_the_same_sum_passes_where_the_gradient_is_bfloat16(self):
        self.submit_sum([bfloat16(p) for p in self.parts_on(8, dtype="bfloat16")], bfloat16)
        self.check()

    def test_a_whole_sum_that_was_rounded_once_is_inconclusive(self):
        self.submit("dw", [bfloat16(sum(self.parts_on(4)))] * 4)
        self.assertEqual(self.check()["inconclusive"], ["dw"])

    def test_the_sum_is_followed_through_copies_of_the_weight(self):
        w = {"shape": [16, 16], "spec": [], "grad": {"dtype": "float32"}}
        x = {"shape": [32, 16], "spec": ["dp"], "requires_grad": False}
        product = {"op": "matmul", "in": ["x", "v"], "out": ["y"]}
        for copy, dtype in [
            ({"op": "cast", "params": {"dtype": "bfloat16"}}, "float32"),
            ({"op": "permute", "params": {"perm": [0, 1]}}, "bfloat16"),
        ]:
            steps = [{**copy, "in": ["w"], "out": ["v"]}, product]
            source = {"name": "dp", "dtype": "bfloat16", "mesh": {"dp": 4}, "steps": steps}
            self.dump({**source, "inputs": {"x": x, "w": {**w, "dtype": dtype}}})
            self.submit_own("y")
            pairs = zip(self.blocks("x"), self.blocks("dy"), strict=True)
            parts = [bfloat16(x.T @ dy) for x, dy in pairs]
            self.submit_sum(parts)
            self.check("--strict")
            self.submit_sum(parts, bfloat16)
            self.assertRegex(self.check(status=1)["diagnosis"][0], "^dw: .*summed in bfloat16")

    def test_a_collectives_sum_is_told_too(self):
        x = {"local_shape": [256], "partition": [4], "grad": {"dtype": "float32"}}
        self.dump(case("all_reduce", x, dtype="bfloat16"))
        self.submit_own("y")
        self.submit_sum(self.blocks("dy"), name="dx")
        self.check("--strict")
        self.submit_sum(self.blocks("dy"), bfloat16, name="dx")
        self.assertRegex(self.check(status=1)["diagnosis"][0], "^dx: .*summed in bfloat16")

    def test_two_parts_may_be_rounded_to_a_narrower_gradient_before_they_are_added(self):
        x = {"local_shape": [256], "partition": [2], "grad": {"dtype": "bfloat16"}}
        self.dump(case("all_reduce", x))
        self.submit_own("y")
        parts = [bfloat16(dy) for dy in self.blocks("dy")]
        self.submit_sum(parts, bfloat16, name="dx")
        self.check()
        self.submit_sum([part * np.float32(1.05) for part in parts], bfloat16, name="dx")
        self.check(status=1)

    def test_subnormal_parts_add_up_exactly_and_raise_no_alarm(self):
        dy = np.random.default_rng(0).normal(size=(16, 16)) * 2e-6
        parts = self.parts_on(2, of="float16", values=dy.tolist())
        self.submit_sum([np.float32(np.float16(part)) for part in parts])
        self.assertEqual(self.check()["inconclusive"], ["dw"])

    def test_ranks_with_equal_parts_raise_no_alarm(self):
        parts = self.parts_on(
            2,
            x_fill=0.3,
            values=np.tile(np.sin(np.arange(512.0)).reshape(8, 64), (2, 1)).tolist(),
            features=64,
        )
        self.submit_sum([bfloat16(part) for part in parts])
        self.assertNotIn("summed in float32", [c.get("subject") for c in self.check()["checks"]])

    def test_a_rank_that_adds_only_zeros_raises_no_alarm(self):
        dy = np.random.default_rng(0).normal(size=(16, 16)) * (np.arange(16) < 8)[:, None]
        self.submit_sum([bfloat16(part) for part in self.parts_on(2, values=dy.tolist())])
        self.assertNotIn("summed in float32", [c.get("subject") for c in self.check()["checks"]])

    def test_too_few_elements_to_tell_are_inconclusive(self):
        self.submit_sum([bfloat16(part) for part in self.parts_on(2, features=4)], bfloat16)
        self.assertEqual(self.check()["inconclusive"], ["dw"])
