"""The JSON report's fields, and `expect`, which is judged on them."""

from support import DistopTest, case, conv, cut, placed, refused, relu

POOL = case("avg_pool", cut([1, 1, 10], [1, 1, 3]), {"kernel_size": 2})


class Fields(DistopTest):
    def test_the_head_counts_the_cases(self):
        report = self.report([relu(), refused()], "--backend", "cpu", status=2)
        self.assertEqual((report["version"], report["backend"], report["processes"]), (1, "cpu", 1))
        self.assertEqual(report["summary"], {"passed": 1, "failed": 0, "errors": 1, "skipped": 0})
        self.assertTrue(report["complete"])
        self.assertLessEqual({"code", "path", "message"}, set(report["cases"][1]["error"]))

    def test_a_window_op_reports_what_each_block_needs_and_sends(self):
        only = self.one(POOL)
        x = only["tensors"]["x"]
        self.assertEqual(x["in_op"], {"dims_mapping": [0, 1, 2], "partial": []})
        _, middle, last = x["blocks"]
        self.assertEqual((middle["start"], middle["shape"]), ([0, 0, 4], [1, 1, 3]))
        self.assertEqual(middle["needs"], {"start": [0, 0, 4], "shape": [1, 1, 4]})
        self.assertEqual(middle["halo"], [[0, 0], [0, 0], [0, 1]])
        self.assertEqual(last["sends"], [{"to": 1, "start": [0, 0, 7], "shape": [1, 1, 1]}])
        one = {"messages": 1, "bytes": 4}
        self.assertEqual(only["traffic"], {"forward": one, "backward": one})

    def test_padding_is_the_part_of_the_halo_outside_the_tensor(self):
        corner = self.one(conv())["tensors"]["x"]["blocks"][0]
        self.assertEqual(corner["needs"], {"start": [0, 0, -1, -1], "shape": [1, 2, 6, 6]})
        self.assertEqual(corner["halo"][2:], [[1, 1], [1, 1]])
        self.assertEqual(corner["padding"][2:], [[1, 0], [1, 0]])
        self.assertEqual([send["to"] for send in corner["sends"]], [1, 2, 3])

    def test_blocks_go_by_ascending_rank_and_include_empty_ones(self):
        x = self.one(case("relu", placed([3], [4], "S0", ranks=[5, 2, 1, 0])))["tensors"]["x"]
        found = [(block["rank"], block["shape"]) for block in x["blocks"]]
        self.assertEqual(found, [(0, [0]), (1, [1]), (2, [1]), (5, [1])])

    def test_a_reduced_cut_leaves_summands(self):
        y = self.one(case("max", placed([4], [2], "S0")))["tensors"]["y"]
        self.assertEqual((y["partial"], y["reduce"]), ([0], "max"))
        self.assertEqual([block["part"] for block in y["blocks"]], [0, 1])

    def test_a_halo_exchange_has_a_rankwise_output(self):
        y = self.one(case("halo_exchange", cut([6], [2]), {"halo": [[1, 2]]}))["tensors"]["y"]
        self.assertTrue(y["rankwise"])
        self.assertEqual([(b["start"], b["shape"]) for b in y["blocks"]], [([-1], [6]), ([2], [6])])

    def test_a_plan_is_the_report_of_a_run_without_checks(self):
        plan, run = self.one(conv(), "plan"), self.one(conv())
        self.assertNotIn("checks", plan)
        for key in ("tensors", "traffic", "world_size"):
            self.assertEqual(plan[key], run[key])

    def test_rank_lists_one_block_and_keeps_the_totals(self):
        only = self.one(conv(), "--rank", 2)
        self.assertEqual([block["rank"] for block in only["tensors"]["x"]["blocks"]], [2])
        self.assertEqual(only["traffic"], self.one(conv())["traffic"])

    def test_above_4096_ranks_blocks_need_rank(self):
        wide = case("relu", cut([5000], [4097]))
        self.assertNotIn("blocks", self.one(wide, "plan")["tensors"]["x"])
        self.assertEqual(len(self.one(wide, "plan", "--rank", 4096)["tensors"]["x"]["blocks"]), 1)

    def test_brief_keeps_blocks_only_for_cases_that_did_not_pass(self):
        cases = self.report([relu(), relu(expect={"op": "tanh"})], "--brief", status=1)["cases"]
        self.assertEqual(["blocks" in c["tensors"]["x"] for c in cases], [False, True])

    def test_a_failed_allclose_says_where(self):
        only = self.one(POOL, "--inject", "drop", status=1)
        check = next(c for c in only["checks"] if c["tensor"] == "y" and not c["passed"])
        self.assertEqual(check["mismatches"], 1)
        self.assertEqual(check["region"], {"start": [0, 0, 3], "shape": [1, 1, 1]})
        self.assertEqual((check["worst"]["rank"], check["worst"]["index"]), (1, [0, 0, 3]))

    def test_bench_adds_timing(self):
        timing = self.one(relu(), "--bench")["timing"]
        self.assertLessEqual({"forward_ms", "backward_ms", "step_ms"}, set(timing))

    def test_the_report_names_its_reference(self):
        for kind in ("float64", "backend"):
            self.assertEqual(self.one(conv(), "--reference", kind)["reference"], kind)


class Expect(DistopTest):
    def test_a_fragment_matches_on_the_keys_given(self):
        def blocks(**block):
            return {"tensors": {"x": {"blocks": [block]}}}

        for expect, status in [
            (blocks(rank=2, shape=[1, 1, 3]), 0),
            (blocks(rank=2, shape=[1, 1, 4]), 1),
            (blocks(rank=7), 1),
            ({"tensors": {"y": {"shape": [1, 1]}}}, 1),
            ({"traffic": {"forward": {"bytes": {"at_most": 4}}}}, 0),
            ({"traffic": {"forward": {"bytes": {"at_most": 3}}}}, 1),
            ({"world_size": 3.0}, 0),
            ({"error": {"code": "bad_value"}}, 1),
        ]:
            for flags in (["run"], ["plan"], ["--brief", "--rank", "0"]):
                with self.subTest(expect=expect, flags=flags):
                    self.run_cases({**POOL, "expect": expect}, *flags, status=status)

    def test_a_misspelt_key_never_passes(self):
        self.assertNotEqual(self.one(relu(expect={"trafic": {}}), status=None)["status"], "passed")

    def test_an_expected_error_passes_and_is_kept(self):
        only = self.one({**refused(), "expect": {"error": {"code": "unknown_op"}}})
        self.assertEqual((only["status"], only["error"]["code"]), ("passed", "unknown_op"))

    def test_another_error_than_the_expected_one_does_not_pass(self):
        only = self.one({**refused(), "expect": {"error": {"code": "io"}}}, status=None)
        self.assertIn(only["status"], ("failed", "error"))

    def test_expected_failures_must_be_exactly_those_kinds(self):
        strict = conv(tolerance={"atol": 0, "rtol": 0})
        only = self.one({**strict, "expect": {"failed": ["allclose"]}})
        self.assertEqual((only["status"], only["failed"]), ("passed", ["allclose"]))
        self.run_cases({**strict, "expect": {"failed": ["adjoint", "allclose"]}}, status=1)
        self.run_cases(conv(expect={"failed": ["allclose"]}), status=1)

    def test_an_expect_that_holds_does_not_hide_a_failed_check(self):
        self.run_cases(conv(expect={"world_size": 4}), "--inject", "drop", status=1)
