"""What release 1 shipped, wrote and accepted still works.

tests/data/release1 is never edited. It has that release's scenarios, configs and plugin, and what
its program made of `stored.json`: `report*.json` with `--brief` and the flags in REPORTS, and
`dump`. The dump's `results` are copies of its own blocks.
"""

import json
import os
import shutil

from support import DISTOP, ROOT, InFolder

STORED = ROOT / "tests/data/release1"
REPORTS = {
    "report.json": [],
    "report_in_tiles.json": ["--tile", "16"],
    "report_on_backend.json": ["--reference", "backend"],
}
# These depend on the machine, or on the direction that the adjoint test draws.
VARYING = {"seconds", "device", "max_abs_error", "residual", "tolerance"}


def checks_of(case):
    return {(c["kind"], c["tensor"], c.get("subject"), c["passed"]) for c in case["checks"]}


class Release1(InFolder):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder, dirs_exist_ok=True)

    def report(self, *flags, status=0, launcher=()):
        command = [*launcher, DISTOP, "--backend", "cpu", "--brief", "--json", "-", *flags]
        return json.loads(self.call(*command, status=status).stdout)

    def assert_within(self, old, new, path):
        if not isinstance(old, dict):
            self.assertEqual(old, new, path)
            return
        for key, value in old.items():
            self.assertIn(key, new, path)
            if key == "cases":
                for pair in zip(value, new[key], strict=True):
                    self.assert_within(*pair, pair[0]["name"])
            elif key == "checks":
                self.assertLessEqual(checks_of(old), checks_of(new), path)
                fields = [{k for check in case[key] for k in check} for case in (old, new)]
                self.assertLessEqual(*fields, path)
            elif key not in VARYING:
                self.assert_within(value, new[key], f"{path}.{key}")

    def test_its_scenarios_pass(self):
        two = [os.environ["MPIEXEC"], "-np", "2"]
        summary = self.report("--scenario", "scenarios", launcher=two)["summary"]
        self.assertEqual(summary, {"passed": 3127, "failed": 0, "errors": 0, "skipped": 390})

    def test_its_configs_do_what_they_did(self):
        for config, files in [
            ("ci", ["distop.xml", "distop.json"]),
            ("debug", ["distop.html", "dumps"]),
        ]:
            self.call(DISTOP, "--scenario", "stored.json", "--config", f"configs/{config}.json")
            for name in files:
                self.assertTrue((self.folder / name).exists(), name)
        cluster = ["--config", "configs/cluster.json", "--op", "relu", "--shape", "4"]
        self.assertIn("timing", self.report(*cluster)["cases"][0])
        folded = self.report(*cluster, "--partition", "2", status=2)
        self.assertEqual(folded["cases"][0]["error"]["code"], "not_enough_ranks")

    def test_every_field_and_check_of_its_reports_is_still_there(self):
        for name, flags in REPORTS.items():
            with self.subTest(name):
                old = json.loads((STORED / name).read_text())
                self.assert_within(old, self.report("--scenario", "stored.json", *flags), "")

    def test_its_dump_is_judged_and_a_wrong_result_in_it_is_found(self):
        judged = self.report("check", "--against", "dump")["cases"]
        self.assertEqual([(c["name"], len(c["checks"])) for c in judged], [("chain", 3)])
        results = self.folder / "dump/chain/results"
        shutil.copy(results / "dx.rank0.npy", results / "dx.rank1.npy")
        (wrong,) = self.report("check", "--against", "dump", status=1)["cases"]
        self.assertEqual([c["tensor"] for c in wrong["checks"] if not c["passed"]], ["dx"])

    def test_a_seed_gives_the_data_that_it_dumped_in_the_same_files(self):
        self.report("--scenario", "stored.json", "--case", "chain", "--dump", "new")
        old, new = STORED / "dump/chain", self.folder / "new/chain"
        self.assertLessEqual({f.name for f in old.iterdir()}, {f.name for f in new.iterdir()})
        given = [file for name in ("x", "w", "dy") for file in old.glob(f"{name}.*")]
        self.assertEqual(len(given), 9)
        for file in given:
            self.assertEqual(file.read_bytes(), (new / file.name).read_bytes(), file.name)

    def test_its_plugin_built_with_its_header_meets_its_expectations(self):
        flags = ["-Iplugin", "-shared", "-fPIC", "-o", "sample.so"]
        self.call(os.environ["CC"], *flags, "plugin/two_products.c")
        report = self.report("--plugin", "sample.so", "--scenario", "plugin/two_products.json")
        failed = [case["failed"] for case in report["cases"] if case["failed"]]
        self.assertEqual(failed, [["adjoint"], ["allclose"]])

    def test_any_flag_may_stand_before_or_after_any_command(self):
        ignored = ["--cases", "2", "--latency", "1", "--tile", "9", "--bench", "--no-fold"]
        for command in ("plan", "ops", "schema"):
            flags = [*ignored, "--scenario", "stored.json", "-q"]
            self.assertEqual(
                self.call(DISTOP, *flags, command).stdout, self.call(DISTOP, command, *flags).stdout
            )
        self.assertIn("kernel_size", self.call(DISTOP, "ops", "--seed", "1", "conv").stdout)
        self.call(DISTOP, "run", "", "--scenario", "stored.json")
        # A command's name is a value where a flag wants one.
        shutil.copy(STORED / "stored.json", self.folder / "plan")
        self.assertEqual(self.report("--scenario", "plan")["command"], "run")
        self.assertEqual(self.report("--scenario", "plan", "plan")["command"], "plan")
