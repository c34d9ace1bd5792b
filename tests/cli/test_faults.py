"""Planted faults are caught, and the fuzzer shrinks them."""

import json
import math

from support import DistopTest, case, conv, cut, placed, relu

IMAGE = cut([2, 2, 9, 9], [1, 1, 2, 2])
MATRIX = cut([6, 8], [2, 2])
LOCAL = {"local_shape": [6, 4], "partition": [3]}
WINDOW = {"kernel_size": 3, "stride": 1, "padding": 1}
MOVED = {"y": {"partition": [1, 3]}}
TABLE = cut([11, 4], [3, 1])
VECTOR = cut([4], [1])
QUERIES = cut([1, 6, 12, 4], [1, 1, 3, 1])
KEYS = cut([1, 3, 12, 4], [1, 1, 3, 1])
WHOLE = {"y": {"partition": [1]}}


def of(op, params=None, outputs=None, name=None, **inputs):
    stated = {"params": params or {}, "inputs": inputs, "outputs": outputs or {}}
    return {"name": name or op, "op": op, **stated}


FAMILIES = [
    conv(),
    case("repartition", MATRIX, outputs=MOVED),
    case("halo_exchange", IMAGE, WINDOW),
    case("pad", MATRIX, {"padding": [[2, 2]], "padding_mode": "circular"}),
    case("conv_transpose", IMAGE, {"out_channels": 2, **WINDOW}),
    case("max_pool", IMAGE, WINDOW),
    case("avg_pool", IMAGE, WINDOW),
    case("upsample", IMAGE, {"scale_factor": 2, "mode": "linear"}),
    case("linear", MATRIX, {"out_features": 5}, outputs=MOVED),
    {"name": "matmul", "op": "matmul", "inputs": {"a": MATRIX, "b": cut([8, 4], [1, 2])}},
    {"name": "mul", "op": "mul", "inputs": {"a": MATRIX, "b": cut([8], [1])}},
    case("logsumexp", MATRIX, {"axis": 1}, outputs={"y": {"partition": [1]}}),
    case("gelu", placed([6, 8], [2], "P")),
    case("slice", MATRIX, {"axis": 1, "start": 3}),
    case("softmax", MATRIX),
    case("layer_norm", MATRIX),
    case("batch_norm", IMAGE),
    {"name": "loss", "op": "mse_loss", "inputs": {"x": MATRIX, "target": cut([6, 8], [1, 2])}},
    case("rms_norm", MATRIX),
    case("group_norm", cut([2, 6, 5], [1, 3, 1]), {"groups": 2}),
    case("instance_norm", IMAGE),
    case("silu", placed([6, 8], [2], "P")),
    case("reshape", MATRIX, {"shape": [4, 12]}, outputs=MOVED),
    case("roll", MATRIX, {"shift": 2, "axis": 1}),
    case("cumsum", MATRIX),
    case("argmax", MATRIX, {"axis": 1}),
    case("vector_norm", MATRIX, {"axis": 1}),
    of("div", a=MATRIX, b=cut([8], [1])),
    of("where", condition=cut([6, 8], [1, 2]), a=MATRIX, b=cut([8], [1])),
    of("einsum", {"equation": "ij,jk,k->i"}, WHOLE, x0=MATRIX, x1=cut([8, 4], [1, 2]), x2=VECTOR),
    of("embedding", outputs=MOVED, ids={"shape": [9]}, w=TABLE),
    of("embedding", name="spoiled ids", ids=cut([24], [3]), w=TABLE, outputs=MOVED),
    of("cross_entropy", {"label_smoothing": 0.1}, x=MATRIX),
    of("cross_entropy", name="spoiled targets", x=cut([12, 8], [2, 1]), target=cut([12], [3])),
    of("rope", x=cut([1, 2, 8, 4], [1, 1, 1, 2])),
    of("rope", name="positions", x=cut([1, 2, 9, 4], [1, 1, 3, 2]), positions=cut([9], [2])),
    *(
        of("attention", {"causal": True, "algorithm": algorithm}, name=algorithm, q=QUERIES, k=KEYS)
        for algorithm in ("gather", "ring", "ulysses")
    ),
    case("all_gather", LOCAL),
    case("all_reduce", LOCAL),
    case("reduce_scatter", LOCAL),
    case("all_to_all", LOCAL, {"concat_axis": 1}),
]


class Inject(DistopTest):
    def verdicts(self, fault, dtype, **options):
        flags = ["--inject", fault, "--set", f"dtype={dtype}"]
        cases = self.report(FAMILIES, *flags, status=1, **options)["cases"]
        return {c["name"]: c["status"] for c in cases}

    def test_every_family_passes_without_a_fault(self):
        for dtype in ("float32", "bfloat16"):
            self.run_cases(FAMILIES, "--set", f"dtype={dtype}")

    def test_a_spoiled_transfer_fails_in_every_family(self):
        for dtype in ("float32", "bfloat16"):
            for fault in ("drop", "shift", "nan"):
                with self.subTest(dtype=dtype, fault=fault):
                    verdicts = self.verdicts(fault, dtype)
                    self.assertEqual({n: s for n, s in verdicts.items() if s != "failed"}, {})

    def test_overwrite_fails_wherever_the_backward_pass_adds(self):
        for dtype in ("float32", "bfloat16"):
            with self.subTest(dtype):
                verdicts = self.verdicts("overwrite", dtype)
                self.assertEqual([n for n, s in verdicts.items() if s in ("passed", "error")], [])
                for name in ("conv", "halo_exchange", "avg_pool", "all_gather", "gather"):
                    self.assertEqual(verdicts[name], "failed")

    def test_a_fault_is_caught_between_processes_too(self):
        self.assertEqual(set(self.verdicts("drop", "float32", processes=3).values()), {"failed"})

    def test_a_case_that_offers_the_fault_no_place_is_skipped_and_says_so(self):
        only = self.one(relu(), "--inject", "drop", status=2)
        self.assertEqual(only["status"], "skipped")
        self.assertIn("drop", only["reason"])


class Fuzz(DistopTest):
    def drawn(self, *flags):
        return json.loads(self.distop("fuzz", "--list", "--cases", 20, *flags).stdout)

    def test_drawn_cases_pass(self):
        done = self.distop("fuzz", "--cases", 200, "--seed", 3, "--json", "-", processes=2)
        self.assertEqual(json.loads(done.stdout)["summary"]["passed"], 200)

    def test_the_seed_decides_the_cases_and_op_narrows_them(self):
        self.assertEqual(self.drawn("--seed", 1), self.drawn("--seed", 1))
        self.assertNotEqual(self.drawn("--seed", 1), self.drawn("--seed", 2))
        self.assertEqual({c["op"] for c in self.drawn("--op", "conv2d")}, {"conv"})

    def test_a_failure_is_shrunk_to_a_small_file_that_fails_only_with_the_fault(self):
        for op, processes in [("conv", None), ("repartition", 2)]:
            with self.subTest(op):
                flags = ["--op", op, "--cases", 20, "--inject", "drop", "--out", "small.json"]
                self.distop("fuzz", *flags, "--fail-fast", processes=processes, status=1)
                small = self.load("small.json")
                self.run_cases(small, "--inject", "drop", status=1)
                only = self.one(small)
                self.assertLessEqual(only["world_size"], 4)
                self.assertLessEqual(math.prod(only["tensors"]["x"]["shape"]), 16)

    def test_the_command_of_a_fuzzed_failure_reruns_it(self):
        done = self.distop("fuzz", "--cases", 9, "--inject", "nan", "--json", "-", status=1)
        first = next(c for c in json.loads(done.stdout)["cases"] if c["status"] == "failed")
        again = self.execute(first["repro"] + " --json -", shell=True, status=1)
        self.assertEqual(json.loads(again.stdout)["cases"][0]["checks"], first["checks"])

    def test_a_filter_that_selects_no_drawn_case_exits_2(self):
        self.distop("fuzz", "--cases", 3, "--filter", "nothing", status=2)

    def test_an_unwritable_out_is_refused_before_the_run(self):
        self.write("", "file")
        done = self.distop("fuzz", "--cases", 3, "--out", "file/small.json", status=3)
        self.assertIn("file/small.json", done.stderr)
