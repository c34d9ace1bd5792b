import json
import os

from support import DISTOP, ROOT, InFolder

SAMPLE = ["--plugin", os.environ["SAMPLE_PLUGIN"]]
SCENARIO = ["--scenario", ROOT / "docs/examples/plugin/two_products.json"]
REFUSING = """
#include <distop/plugin.h>
typedef const struct distop_block* blocks;
static const char* forward(blocks x, blocks y) { return x->origin[0] > 0 ? "no thanks" : 0; }
static const char* backward(blocks x, blocks dy, blocks dx) { return 0; }
static const struct distop_op op = {"refuse", 0, "x", "y", LOOPS, 0, 0, forward, backward};
static const struct distop_plugin plugin = {VERSION, 1, &op};
const struct distop_plugin* distop_plugin_entry(void) { return &plugin; }
"""
NOT_A_NUMBER = """
#include <distop/plugin.h>
#include <math.h>
typedef const struct distop_block* blocks;
static const char* scale(double factor, blocks from, blocks to) {
  for (int64_t i = 0; i < to->shape[0]; ++i) to->data[i] = from->data[i] * factor;
  return 0;
}
static const char* keep(blocks x, blocks y) { return scale(1, x, y); }
static const char* spoil(blocks x, blocks y) { return scale(x->shape[0] > 3 ? NAN : 1, x, y); }
static const char* keep_back(blocks x, blocks dy, blocks dx) { return keep(dy, dx); }
static const char* spoil_back(blocks x, blocks dy, blocks dx) { return spoil(dy, dx); }
static const struct distop_op ops[] = {{"y", 0, "x", "y", LOOPS, 0, 0, spoil, keep_back},
                                       {"dx", 0, "x", "y", LOOPS, 0, 0, keep, spoil_back}};
static const struct distop_plugin plugin = {VERSION, 2, ops};
const struct distop_plugin* distop_plugin_entry(void) { return &plugin; }
"""
BY_INDEX = """
#include <distop/plugin.h>
typedef const struct distop_block* blocks;
static const char* forward(blocks x, blocks y) {
  for (int64_t i = 0; i < y->shape[0]; ++i) y->data[i] = x->data[i] * (double)(x->origin[0] + i);
  return 0;
}
static const char* backward(blocks x, blocks dy, blocks dx) { return forward(dy, dx); }
static const struct distop_op op = {"cast", 0, "x", "y", LOOPS, 0, 0, forward, backward};
static const struct distop_plugin plugin = {VERSION, 1, &op};
const struct distop_plugin* distop_plugin_entry(void) { return &plugin; }
"""


class Plugins(InFolder):
    def build(self, version=1, loops="i->i", source=REFUSING):
        flags = [
            f"-I{ROOT}/lib/ops/include",
            f"-DVERSION={version}",
            f'-DLOOPS="{loops}"',
            "-shared",
        ]
        self.call(os.environ["CC"], *flags, "-fPIC", "-xc", "-", "-o", "p.so", input=source)
        return ["--plugin", "p.so"]

    def test_the_samples_scenarios_meet_their_expectations(self):
        for dtype in ("float32", "float64", "bfloat16"):
            mpirun = [os.environ["MPIEXEC"], "-np", "2"]
            self.call(*mpirun, DISTOP, *SAMPLE, *SCENARIO, "--set", f"dtype={dtype}")

    def test_parts_of_a_float16_sum_may_overflow(self):
        steps = [
            {"op": "two_products", "in": ["x0", "x1", "x1"], "out": ["t", "u"]},
            {"op": "two_products", "in": ["u", "x0", "u"], "out": ["y", "z"]},
        ]
        inputs = {
            "x0": {"shape": [8, 8], "placements": ["S0", "R"]},
            "x1": {"shape": [8, 8], "placements": ["S1", "S1"], "fill": "index"},
        }
        case = {"mesh": [2, 2], "dtype": "float16", "inputs": inputs, "steps": steps}
        case["outputs"] = {"t": {}, "y": {}, "z": {}}
        self.call(DISTOP, *SAMPLE, "--scenario", "-", input=json.dumps(case))

    def test_an_op_works_in_plan_ops_and_fuzz(self):
        plan = self.call(DISTOP, "plan", *SAMPLE, *SCENARIO, "--filter", "cut*", "--json", "-")
        tensors = json.loads(plan.stdout)["cases"][-1]["tensors"]
        self.assertEqual((tensors["y1"]["partial"], tensors["y2"]["partial"]), ([0], []))
        self.assertIn("mk,kn,np->mn,kp", self.call(DISTOP, "ops", "two_products", *SAMPLE).stdout)
        self.call(DISTOP, "fuzz", *SAMPLE, "--op", "two_products", "--cases", "100")

    def test_the_fuzzer_draws_an_op_whose_shapes_never_fit_by_chance(self):
        flags = [*self.build(loops="abcdefg->a"), "--op", "refuse", "--cases", "5", "--list"]
        cases = json.loads(self.call(DISTOP, "fuzz", *flags).stdout)
        self.assertEqual([len(case["inputs"]["x"]["shape"]) for case in cases], [7] * 5)

    def test_nan_for_finite_input_fails(self):
        flags = [*self.build(source=NOT_A_NUMBER), "--partition", "2", "--json", "-"]
        # Blocks of 3 give numbers, and only the whole tensor does not.
        for tensor, length in [("y", "6"), ("y", "8"), ("dx", "6"), ("dx", "8")]:
            done = self.call(DISTOP, *flags, "--op", tensor, "--shape", length, status=1)
            (sentence,) = json.loads(done.stdout)["cases"][0]["diagnosis"]
            self.assertRegex(sentence, f"^{tensor}: The plugin gives NaN")

    def test_a_plugin_gets_boxes_and_keeps_a_name_that_distop_took_later(self):
        case = [*self.build(source=BY_INDEX), "--op", "cast", "--shape", "13", "--partition", "3"]
        for split in ("zigzag", "cyclic", "strided(2)"):
            done = self.call(DISTOP, *case, "--set", f"inputs.x.split={split}", "--json", "-")
            tensors = json.loads(done.stdout)["cases"][0]["tensors"]
            self.assertEqual(tensors["y"]["blocks"], tensors["x"]["blocks"])
            self.assertIn("cast takes the place of distop's", done.stderr)

    def test_a_plugin_keeps_any_name_or_alias_that_release_1_lacked(self):
        names = {"silu": "silu", "view": "View", "RMSNorm": "rms_norm", "Embedding": "embedding"}
        for name, asked in names.items():
            plugin = self.build(source=BY_INDEX.replace('"cast"', f'"{name}"'))
            done = self.call(DISTOP, *plugin, "--op", asked, "--shape", "13", "--json", "-")
            self.assertEqual(json.loads(done.stdout)["cases"][0]["op"], name)
            self.assertIn(f"{name} takes the place of distop's", done.stderr)

    def test_a_scenario_alone_loads_nothing(self):
        self.assertIn("unknown op", self.call(DISTOP, *SCENARIO, status=2).stderr)

    def test_what_cannot_be_loaded_is_named(self):
        def error(*flags):
            return self.call(DISTOP, "ops", *flags, status=2).stderr

        self.assertIn("absent.so", error("--plugin", "absent.so"))
        self.assertIn("interface version 2", error(*self.build(version=2)))
        self.assertIn('the loops "i->j"', error(*self.build(loops="i->j")))

    def test_a_call_that_fails_on_one_rank_ends_the_case_on_all(self):
        case = ["--op", "refuse", "--shape", "4", "--partition", "2", "--to", "1"]
        mpirun = [os.environ["MPIEXEC"], "-np", "2"]
        result = self.call(*mpirun, DISTOP, *self.build(), *case, status=3)
        self.assertEqual(result.stderr.count("no thanks"), 1)
