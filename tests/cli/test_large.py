"""Cases that are checked tile by tile."""

import sys

import numpy as np
from support import DistopTest, case, command, conv, cut, placed

# Runs a command, and prints the peak memory of its largest process in KiB.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def findings(report):
    keys = ("tensor", "elements", "mismatches", "region")
    return [[c.get(key) for key in keys] for c in report["checks"] if c["kind"] == "allclose"]


class Tiles(DistopTest):
    def peak_mib(self, content):
        words = command(["--backend", "cpu", "--quiet", "--scenario", self.write(content)], 4)
        return int(self.execute([sys.executable, "-c", PEAK, *words]).stdout.split()[-1]) / 1024

    def test_no_process_holds_a_whole_tensor(self):
        # x, y, dx and dy take 64 MiB on each process, and 512 MiB whole in float64.
        x = cut([1, 1, 4096, 4096], [1, 1, 2, 2])
        idle = self.peak_mib(conv())
        for large in (case("relu", x), case("avg_pool", x, {"kernel_size": 2, "stride": 1})):
            with self.subTest(large["op"]):
                self.assertLess(self.peak_mib(large) - idle, 128)

    def test_a_fault_is_found_in_the_same_elements_on_any_number_of_processes(self):
        whole = self.one(conv(), "--inject", "drop", status=1)
        self.assertNotIn("checked_in_place", whole)
        for processes in (None, 2, 5):
            tiled = self.one(conv(), "--inject", "drop", "--tile", 8, processes=processes, status=1)
            self.assertTrue(tiled["checked_in_place"])
            self.assertEqual(findings(tiled), findings(whole))
            self.assertIn("--tile 8", tiled["repro"])

    def test_file_and_rank_fills_are_read_from_the_blocks(self):
        np.save(self.folder / "x.npy", np.random.default_rng(0).normal(size=(9, 8)))
        linear = case("linear", placed([9, 8], [3], "P", file="x.npy"), {"out_features": 5})
        linear["inputs"]["w"] = cut([5, 8], [2, 1], fill="rank")
        self.assertTrue(self.one(linear, "--tile", 8, processes=2)["checked_in_place"])
        self.one(linear, "--tile", 8, "--inject", "shift", processes=2, status=1)

    def test_a_dump_is_whole_whatever_the_tile(self):
        only = self.one(conv(), "--tile", 8, "--dump", "dumps")
        self.assertEqual(np.load(self.folder / only["dump"] / "y.npy").shape, (1, 2, 8, 8))

    def test_a_case_too_large_to_gather_is_told_about_tiles(self):
        huge = case("relu", cut([1 << 25, 1 << 25], [2, 1]))
        self.assertNotIn("tiles", self.error(huge)["message"])
        self.assertIn("tiles", self.error(huge, "--dump", "dumps")["message"])

    def test_a_tile_of_no_elements_is_bad_usage(self):
        self.assertIn("--tile", self.run_cases(conv(), "--tile", 0, status=2).stderr)
