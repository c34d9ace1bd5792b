"""Whole networks: short chains, their plan as a table, and the search for a partition."""

import json
import math
import re

from support import ROOT, DistopTest, conv, cut

UNET = ROOT / "docs/examples/unet.json"


def net(*steps, **more):
    inputs = {"x": cut([2, 3, 9, 8], [1, 1, 2, 2]), **more.pop("inputs", {})}
    return {"name": "net", "inputs": inputs, "steps": list(steps), **more}


def convolve(channels=4, **more):
    params = {"out_channels": channels, "kernel_size": 3, "padding": 1}
    return {"op": "conv", "params": params, **more}


RELU = {"op": "relu"}
POOL = {"op": "max_pool", "params": {"kernel_size": 2}}


class ShortChains(DistopTest):
    def operands(self, chain):
        return [(step["in"], step["out"]) for step in self.one(chain, "plan")["steps"]]

    def test_a_step_reads_the_one_before_and_gets_weights_of_its_own(self):
        chain = net(convolve(), {"op": "batch_norm", "name": "stem.bn"}, RELU)
        expected = [
            (["x", "conv_0_w", "conv_0_b"], ["conv_0"]),
            (["conv_0", "stem_bn_w", "stem_bn_b"], ["stem_bn"]),
            (["stem_bn"], ["y"]),
        ]
        self.assertEqual(self.operands(chain), expected)
        checked = {check["tensor"] for check in self.one(chain)["checks"]}
        self.assertLessEqual({"dconv_0_w", "dstem_bn_b", "y", "dx"}, checked)

    def test_a_listed_input_is_taken_by_the_steps_name_or_else_the_operands(self):
        inputs = {"w": {"shape": [5, 3, 1, 1]}, "last_w": {"shape": [2, 5, 1, 1]}}
        chain = net({"op": "conv"}, {"op": "conv", "name": "last"}, inputs=inputs)
        self.assertEqual([step[0][1] for step in self.operands(chain)], ["w", "last_w"])
        product = {"inputs": {"b": {"shape": [3, 2]}, "a": {"shape": [4, 3]}}}
        self.assertEqual(self.operands({**product, "steps": [{"op": "matmul"}]})[0][0], ["a", "b"])

    def test_a_name_stands_for_a_steps_result_and_for_its_place_in_a_path(self):
        chain = net(
            convolve(name="first conv", out="h"),
            RELU,
            {"op": "add", "in": ["first conv", "relu_1"]},
        )
        self.assertEqual(self.operands(chain)[2][0], ["h", "relu_1"])
        wider = self.one(chain, "plan", "--set", "steps.first conv.params.out_channels=7")
        self.assertEqual(wider["tensors"]["y"]["shape"], [2, 7, 9, 8])

    def test_a_weight_that_only_in_names_is_made_unless_it_may_be_a_slip(self):
        step = convolve(**{"in": ["x", "filters", "offsets"]})
        self.assertEqual(self.one(net(step))["tensors"]["filters"]["shape"], [4, 3, 3, 3])
        error = self.error(net(step, inputs={"filter": {}}))
        self.assertEqual((error["code"], error["path"]), ("missing_key", "steps[0].in[1]"))
        self.assertIn('Did you mean "filter"?', error["message"])

    def test_a_slip_does_not_become_a_target_or_untie_a_weight(self):
        loss = {"op": "mse_loss", "in": ["x", "teachr"]}
        tied = convolve(3, **{"in": ["first", "first_W"]})
        for steps in ([{**RELU, "name": "teacher"}, loss], [convolve(3, name="first"), tied]):
            self.assertEqual(self.error(net(*steps))["path"], "steps[1].in[1]")

    def test_names_that_look_alike_share_no_weights(self):
        steps = [convolve(3, name=name) for name in ("a.b", "a-b")]
        self.assertEqual([step[0][1] for step in self.operands(net(*steps))], ["a_b_w", "a_b_1_w"])

    def test_the_first_step_reads_no_weight(self):
        inputs = {"fc_w": {"shape": [2, 3]}, "image": {"shape": [4, 3]}}
        chain = {"inputs": inputs, "steps": [RELU, {"op": "linear", "name": "fc"}]}
        self.assertEqual(self.operands(chain)[0][0], ["image"])
        changed = self.one(chain, "plan", "--set", "steps.relu_0.op=tanh")
        self.assertEqual(changed["steps"][0]["op"], "tanh")

    def test_what_cannot_be_guessed_is_refused_or_warned_of(self):
        for steps, path in [
            ([RELU, {"op": "add"}], "steps[1].in"),
            ([{**RELU, "name": "a"}, {**RELU, "name": "a"}], "steps[1].name"),
            ([{"op": "concat"}], "steps[0].in"),
            ([{**RELU, "name": "x", "out": "h"}], "steps[0].name"),
            ([{**RELU, "in": []}], "steps[0].in"),
        ]:
            self.assertEqual(self.error(net(*steps))["path"], path)
        idle = net(convolve(name="c"), inputs={"c_weight": {"shape": [4, 3, 3, 3]}})
        self.assertIn("inputs.c_weight: no step reads it", self.run_cases(idle).stderr)

    def test_shared_params_give_way_to_a_steps_own_in_any_spelling(self):
        shared = {"Sum": {"axis": 0, "keepdim": True}}
        chain = net({"op": "sum"}, {"op": "sum", "params": {"dim": 2}}, shared_params=shared)
        self.assertEqual(self.one(chain)["tensors"]["y"]["shape"], [1, 3, 1, 8])
        error = self.error(net(RELU, shared_params={"conv": {"stride": 0}}))
        self.assertEqual(error["path"], "shared_params.conv.stride")

    def test_a_dump_spells_the_chain_out_and_that_gives_the_same_data(self):
        shared = {"conv": {"kernel_size": 3, "out_channels": 9}}
        chain = net({"op": "conv", "params": {"out_channels": 2}}, RELU, shared_params=shared)
        self.run_cases(chain, "--dump", "short")
        spelled = self.load("short/net/case.json")["scenario"]
        first = {"op": "conv", "params": {"out_channels": 2, "kernel_size": 3}}
        first |= {"in": ["x", "conv_0_w", "conv_0_b"], "out": ["conv_0"]}
        self.assertEqual(spelled["steps"][0], first)
        self.assertEqual(list(spelled["inputs"]), first["in"])
        self.run_cases(spelled, "--dump", "long")
        short, long = (self.folder / name / "net/y.npy" for name in ("short", "long"))
        self.assertEqual(short.read_bytes(), long.read_bytes())

    def test_made_weights_take_hard_fills_too(self):
        report = self.report(net(convolve(), RELU), "--hard")
        self.assertEqual(report["summary"]["passed"], 7)

    def test_the_unet_passes_at_a_small_size(self):
        small = ["--set", 'inputs.x={"shape": [1, 2, 9, 12], "partition": [1, 1, 2, 2]}']
        self.distop(UNET, *small, "--set", "steps.up_fine.params.size=[9, 12]")


class Table(DistopTest):
    def rows(self, text):
        rows = [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]
        return [row for row in rows if row[0].isdigit()]

    def test_the_unet_fits_a_screen(self):
        text = self.distop("plan", UNET).stdout
        self.assertLess(len(text.splitlines()), 40)
        self.assertIn("not cut, 1.8 MiB", text)
        rows = self.rows(text)
        self.assertEqual(len(rows), 26)
        # 16 channels of float32 pass 7 borders of 1440 + 32 corners and 16 of 721, both ways.
        sent = 16 * 4 * 2 * (7 * (1440 + 32) + 16 * 721) / 2**20
        first = ["0", "conv_0", "conv", "[1, 32, 721/8, 1440/16]", "d2:1 d3:1", f"{sent:.1f} MiB"]
        self.assertEqual(rows[0][:6], first)

    def test_the_steps_add_up_to_the_whole(self):
        whole = self.one(UNET.read_text(), "plan", "--brief")
        for name in ("forward", "backward"):
            sent = sum(step["traffic"][name]["bytes"] for step in whole["steps"])
            self.assertEqual(sent, whole["traffic"][name]["bytes"])
        time = sum(step["estimate"]["step_ms"] for step in whole["steps"])
        self.assertAlmostEqual(time, whole["estimate"]["step_ms"])

    def test_a_step_is_shown_with_its_own_halos(self):
        wide = {"op": "avg_pool", "name": "wide", "in": "x"}
        wide["params"] = {"kernel_size": 5, "stride": 1, "padding": 2}
        chain = net(convolve(), wide)
        for word, halo in [("0", "1+1"), ("1", "2+2"), ("wide", "2+2"), ("conv_0", "1+1")]:
            text = self.run_cases(chain, "plan", "--step", word).stdout
            self.assertEqual(set(re.findall(r"halo \(dim 2: (\S+),", text)), {halo})
        everything = self.run_cases(chain, "plan", "--step", "all").stdout
        self.assertRegex(everything, r"(?s)step 0: convolve.*step 1: ")
        self.assertIn("0 to 1", self.run_cases(chain, "plan", "--step", 2, status=2).stderr)

    def test_a_shape_error_follows_the_rows_so_far(self):
        join = {"op": "concat", "name": "join", "in": ["skip", "up"], "params": {"axis": 1}}
        up = {"op": "upsample", "name": "up", "params": {"scale_factor": 2}}
        chain = net(convolve(name="skip"), POOL, up, join, RELU)
        text = self.run_cases(chain, "plan", status=2).stdout
        self.assertEqual([row[1] for row in self.rows(text)], ["skip", "max_pool_1", "up"])
        cause = "step 3, join = concat(skip [2, 4, 9, 8], up [2, 4, 8, 8]): "
        self.assertGreater(text.index(cause), text.index("upsample"))
        self.assertIn(cause, self.error(chain)["message"])

    def test_a_sweep_ends_in_a_comparison_on_any_number_of_jobs(self):
        sweep = {"inputs.x.partition": [[1, 1, 1, 1], [2, 1, 1, 1], [3, 1, 1, 1]]}
        cases = [net(convolve(), sweep=sweep, skip_invalid=True), conv()]
        text = self.run_cases(cases, "plan", "--brief").stdout
        self.assertIn("net: 3 cases", text)
        self.assertRegex(text, r"partition=\[1,1,1,1\] +1 .* 0 B +0 ")
        self.assertRegex(text, r"partition=\[2,1,1,1\] +2 .* 896 B ")
        self.assertRegex(text, r"partition=\[3,1,1,1\] +skipped")
        jobs = self.run_cases(cases, "plan", "--brief", "--jobs", 2).stdout
        self.assertEqual(jobs.splitlines()[:-1], text.splitlines()[:-1])
        many = conv(sweep={"inputs.x.shape.2": list(range(200, 8, -1))})
        lines = self.run_cases(many, "plan", "--brief").stdout.splitlines()
        self.assertEqual(lines[1], "conv: the fastest 40 of 192 cases")
        self.assertRegex(lines[3], r"inputs.x.shape.2=(9|10) ")


class Search(DistopTest):
    def found(self, scenario, *flags, **options):
        return self.report(scenario, "plan", "--brief", "--search", *flags, **options)["cases"]

    def test_it_gives_the_ten_best_of_a_sweep_over_all_partitions(self):
        chain = net(convolve(), RELU, POOL)
        sizes = [range(1, n + 1) for n in chain["inputs"]["x"]["shape"]]
        each = [
            [a, b, c, d] for a in sizes[0] for b in sizes[1] for c in sizes[2] for d in sizes[3]
        ]
        partitions = [parts for parts in each if math.prod(parts) == 12]
        swept = self.report({**chain, "sweep": {"inputs.x.partition": partitions}}, "plan")["cases"]
        found = self.found(chain, 12)
        self.assertEqual(found[0]["search"]["tried"], len(partitions))
        self.assertEqual([case["search"]["place"] for case in found], list(range(1, 11)))
        times = sorted(case["estimate"]["step_ms"] for case in swept)
        by_name = {case["name"]: case for case in swept}
        for case, time in zip(found, times, strict=False):
            self.assertAlmostEqual(case["estimate"]["step_ms"], time)
            for key in ("traffic", "load"):
                self.assertEqual(case[key], by_name[case["name"]][key])

    def test_the_globe_is_cut_into_squares_and_memory_caps_it(self):
        found = self.found(UNET.read_text(), 128, "--memory", "0.065GiB")
        self.assertEqual(found[0]["name"], "globe [partition=[1,1,8,16]]")
        self.assertLess(len(found), 10)
        self.assertEqual(len(found) + found[0]["search"]["beyond_memory"], 30)
        for case in found:
            self.assertLessEqual(case["load"]["peak_bytes"]["max"], 0.065 * 2**30)
        (none,) = self.found(UNET.read_text(), 128, "--memory", "1MB", status=2)
        self.assertRegex(none["error"]["message"], r"the smallest needs 61\.0 MiB")
        self.assertTrue(none["repro"].endswith("--search 128 --memory 1000000"), none["repro"])

    def test_other_layouts_are_inferred_and_an_unpaid_sum_is_marked(self):
        inputs = {"x": {"shape": [4, 6], "spec": ["dp"]}, "w": {"shape": [8, 6], "spec": []}}
        layer = {"op": "linear", "mesh": {"dp": 4}, "inputs": inputs, "expect": {"world_size": 4}}
        text = self.run_cases(layer, "plan", "--search", 2).stdout
        self.assertIn("in place of what the case states: inputs.w", text)
        self.assertRegex(text, r"partition=\[1,2\] .* y is left partial")
        self.assertEqual(text.count("PASS"), 1)

    def test_what_it_finds_runs_and_reruns(self):
        best = self.report(conv(), "--search", 2, processes=2)["cases"]
        self.assertEqual([(c["status"], c["world_size"]) for c in best], [("passed", 2)] * 3)
        stored = self.one(best[0]["search"]["scenario"])
        self.assertEqual((stored["name"], stored["checks"]), (best[0]["name"], best[0]["checks"]))
        broken = self.report(conv(), "--search", 2, "--inject", "drop", status=1)["cases"][-1]
        again = self.execute(["sh", "-c", broken["repro"] + " --json -"], status=1)
        self.assertEqual(json.loads(again.stdout)["cases"][0]["name"], broken["name"])

    def test_what_it_finds_can_be_chosen_by_name(self):
        names = self.names(conv(), "--search", 2)
        self.assertEqual(self.names(conv(), "--search", 2, "--case", names[1]), [names[1]])
        self.run_cases(conv(), "--search", 2, "--inject", "drop", "--json", "r.json", status=1)
        failed = [c["name"] for c in self.load("r.json")["cases"] if c["status"] == "failed"]
        self.assertEqual(self.names(conv(), "--search", 2, "--last-failed", "r.json"), failed)

    def test_it_says_why_it_has_found_nothing(self):
        collective = {"op": "all_reduce", "inputs": {"x": {"local_shape": [4]}}}
        misfit = net(POOL, {"op": "add", "in": ["x", "max_pool_0"]})
        for scenario, ranks, code in [
            (conv(), 11, "empty_block"),
            (collective, 2, "unsupported"),
            (misfit, 2, "shape_mismatch"),
            ({"op": "relu", "inputs": {"x": {}}}, 2, "missing_key"),
        ]:
            self.assertEqual(self.error(scenario, "plan", "--search", ranks)["code"], code)
        self.assertEqual(self.found({**misfit, "xfail": "r"}, 2)[0]["status"], "xfailed")
        (late,) = self.found({**json.loads(UNET.read_text()), "timeout": 1e-3}, 128, status=3)
        self.assertEqual(late["error"]["code"], "timeout")
        for flags in (["--memory", "1G"], ["--search", 2, "--memory", "much"], ["--search", 0]):
            self.assertEqual(self.run_cases(conv(), "plan", *flags, status=2).stdout, "")
