"""The hard fills, and `--hard`."""

import json

import numpy as np
from checking import CheckTest
from support import DistopTest, case, conv, cut, relu

HARD = ["wide", "offset", "small", "negative", "drift", "masked", "integer"]
SOFTMAX = case("softmax", cut([4, 16], [1, 2]))


class Fills(CheckTest):
    def data(self, fill, shape=(64, 64)):
        self.dump(case("repartition", cut(shape, [1] * len(shape), fill=fill)))
        return self.whole("x")

    def test_each_has_its_range(self):
        wide = self.data("wide")
        self.assertTrue(1e-3 <= abs(wide).min() < 1.1e-3 and 140 < abs(wide).max() <= 150)
        self.assertAlmostEqual(np.mean(wide < 0), 0.5, delta=0.05)
        self.assertAlmostEqual(self.data("offset").mean(), 30, delta=0.1)
        self.assertAlmostEqual(self.data("small").std(), 1e-3, delta=1e-4)
        self.assertLess(self.data("negative").max(), 0)

    def test_drift_rises_along_every_dimension(self):
        x = self.data("drift", (8, 10, 12))
        for axis in range(3):
            first, second = np.split(x, 2, axis)
            self.assertAlmostEqual(second.mean() - first.mean(), 2, delta=0.3)

    def test_a_mask_hides_a_ranks_part_of_a_row_and_never_a_line(self):
        for shape in [(2,), (9,), (2, 2), (3, 7), (4, 64), (5, 2, 33), (2, 3, 4, 6)]:
            kept = np.isfinite(self.data("masked", shape))
            for axis, length in enumerate(shape):
                self.assertTrue(kept.any(axis).all(), shape)
                for parts in range(2, min(length, 4) + 1):
                    blocks = np.array_split(kept, parts, axis)
                    self.assertFalse(all(block.any(axis).all() for block in blocks), shape)

    def test_integers_take_no_mask(self):
        error = self.error(case("sum", cut([4], [1], fill="masked"), dtype="int32"))
        self.assertEqual((error["code"], error["path"]), ("bad_value", "inputs.x.fill"))


class Flag(DistopTest):
    def fills(self, source):
        own, *names = self.names(source, "--hard")
        return [name.removeprefix(f"{own} [hard=").removesuffix("]") for name in names]

    def test_a_case_gets_the_fills_that_its_ops_allow(self):
        self.assertEqual(self.fills(SOFTMAX), HARD)
        self.assertEqual(self.fills(conv()), [fill for fill in HARD if fill != "masked"])
        self.assertEqual(self.fills(case("bce_loss", cut([6], [2]))), [])
        self.assertEqual(self.fills(case("sum", cut([6], [2]), dtype="int64")), ["integer"])
        self.assertEqual(self.fills(relu(expect={"failed": ["adjoint"]})), [])

    def test_they_pass_conclusively_on_several_processes(self):
        statuses = self.statuses([SOFTMAX, conv()], "--hard", "--strict", processes=2)
        self.assertEqual(statuses, ["passed"] * 15)

    def test_an_operand_keeps_to_its_domain(self):
        flags = ["--hard", "--filter", "*negative*", "--dump", "dump"]
        folder = self.folder / self.one(case("kl_div_loss", cut([9], [2])), *flags)["dump"]
        self.assertLess(np.load(folder / "x.npy").max(), 0)
        self.assertGreater(np.load(folder / "target.npy").min(), 0)

    def test_a_filter_takes_a_case_with_its_hard_ones_and_a_failure_reruns_alone(self):
        flags = ["--hard", "--filter", "softmax", "--exclude", "*wide*", "--inject", "nan"]
        cases = self.report([relu(), SOFTMAX], *flags, status=1)["cases"]
        self.assertEqual(len(cases), 7)
        again = self.execute(cases[-1]["repro"] + " --json -", shell=True, status=1)
        self.assertEqual(
            [c["name"] for c in json.loads(again.stdout)["cases"]], [cases[-1]["name"]]
        )

    def test_a_filter_finds_the_hard_cases_of_a_dump(self):
        self.run_cases([relu(), SOFTMAX], "--hard", "--dump", "dump")
        done = self.distop("check", "--against", "dump", "--filter", "softmax", "--list")
        self.assertEqual(len(done.stdout.splitlines()), 8)

    def test_the_fuzzer_draws_them(self):
        def count(*flags):
            cases = json.loads(self.distop("fuzz", "--list", "--cases", 200, *flags).stdout)
            fills = [next(iter(c["inputs"].values())).get("fill") for c in cases]
            self.assertLessEqual(set(HARD), set(fills))
            return sum(fill in HARD for fill in fills)

        self.assertLess(count("--seed", 2), 100)
        self.assertGreater(count("--hard"), 180)
