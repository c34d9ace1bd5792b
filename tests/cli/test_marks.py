"""xfail, skip and timeout on a case, and exclude on a sweep."""

import shutil
import xml.etree.ElementTree as ET

from support import DistopTest, case, conv, cut, failing, refused, relu


class ExpectedFailures(DistopTest):
    def test_one_shows_as_such_in_every_report(self):
        cases = [{**failing("known"), "xfail": "halo <too> short"}]
        done = self.run_cases(cases, "--strict", "--json", "r.json", "--junit", "r.xml")
        self.assertRegex(done.stdout, r"XFAIL known +halo <too> short")
        self.assertIn("; 1 xfailed", done.stdout)
        report = self.load("r.json")
        summary = {"passed": 0, "failed": 0, "errors": 0, "skipped": 0, "xfailed": 1}
        self.assertEqual(report["summary"], summary)
        (only,) = report["cases"]
        self.assertEqual((only["status"], only["xfail"]), ("xfailed", "halo <too> short"))
        suite = ET.parse(self.folder / "r.xml").find("testsuite")
        self.assertEqual((suite.get("failures"), suite.get("skipped")), ("0", "1"))
        self.assertEqual(suite.find("testcase/skipped").get("message"), "xfail: halo <too> short")

    def test_a_pass_is_shown_and_fails_under_strict(self):
        healed = relu(xfail="was wrong")
        self.assertRegex(self.run_cases(healed, "--brief").stdout, r"(?s)XPASS relu.*was wrong")
        self.assertTrue(self.one(healed)["xpassed"])
        self.assertEqual(
            self.one(healed, "--strict", "--junit", "r.xml", status=1)["status"], "failed"
        )
        self.assertEqual(ET.parse(self.folder / "r.xml").find(".//failure").get("type"), "xpass")
        self.assertNotIn("xpassed", self.one(healed, "plan", "--strict"))
        self.assertNotIn("xpassed", self.one(relu(xfail=False), "--strict"))

    def test_it_passes_a_dump_and_is_then_held_against_the_other_program(self):
        self.assertEqual(
            self.one(relu(xfail="ours"), "--strict", "--dump", "d")["status"], "passed"
        )
        self.assertIn("FAIL  relu", self.distop("check", "d", status=1).stdout)  # no results yet
        self.run_cases(conv(xfail="ours"), "--dump", "spoiled", "--inject", "drop", status=1)
        folder = self.folder / "d/relu"
        for block in [*folder.glob("y.rank*"), *folder.glob("dx.rank*")]:
            shutil.copy(block, folder / "results")
        self.assertIn("it passes, but", self.distop("check", "d", "--strict", status=1).stdout)
        shutil.copy(folder / "x.rank0.npy", folder / "results/dx.rank0.npy")
        self.assertIn("XFAIL", self.distop("check", "d", "--strict").stdout)

    def test_it_excuses_a_refused_combination_but_no_slip_and_no_fault(self):
        empty = case("relu", cut([2], [3]), xfail="no empty blocks")
        self.assertEqual(self.one(empty)["status"], "xfailed")
        self.assertEqual(self.error({**refused(), "xfail": "r"})["code"], "unknown_op")
        self.assertEqual(
            self.one(relu(xfail="r", expect={"trafic": {}}), status=1)["status"], "failed"
        )
        self.assertEqual(self.error(relu(xfail=3))["path"], "xfail")
        stalled = self.one(conv(xfail="r", timeout=0.2), "--inject", "stall", status=3)
        self.assertEqual(stalled["status"], "error")

    def test_it_does_not_stop_fail_fast_and_may_vary_in_a_sweep_without_renaming(self):
        marked = relu(sweep={"expect.world_size,xfail": [[9, "not nine"], [2, None]]})
        cases = self.report(marked, "--fail-fast", "--jobs", 2, processes=2)["cases"]
        expected = [("relu [world_size=9]", "xfailed"), ("relu [world_size=2]", "passed")]
        self.assertEqual([(c["name"], c["status"]) for c in cases], expected)


class SkipAndTimeout(DistopTest):
    def test_a_skipped_case_is_not_even_read(self):
        cases = self.report([{**refused(), "skip": "needs a plugin"}, relu()], processes=2)["cases"]
        self.assertEqual([c["status"] for c in cases], ["skipped", "passed"])
        self.assertEqual(cases[0]["reason"], "needs a plugin")
        self.assertIn("nothing was checked", self.run_cases(relu(skip=True), status=2).stderr)

    def test_a_shard_is_not_red_for_having_only_a_skipped_case(self):
        cases = [relu("skipped", skip="r", sweep={"inputs.x.shape.7": [1]}), relu("other")]
        counts = [self.report(cases, "--shard", f"{i}/5")["summary"] for i in range(1, 6)]
        self.assertIn({"passed": 0, "failed": 0, "errors": 0, "skipped": 1}, counts)

    def test_a_timeout_holds_for_its_own_case_alone(self):
        own = self.one(conv(timeout=0.2), "--inject", "stall", processes=2, status=3)["error"]
        self.assertRegex(own["message"], r'after 0\.2 s: .* Raise its "timeout"')
        cases = [case("relu", cut([4], [1]), timeout=500), conv()]
        later = self.report(cases, "--inject", "stall", "--timeout", 0.3, status=3)["cases"][1]
        self.assertRegex(later["error"]["message"], r"after 0\.3 s: .* Raise --timeout")
        for value in (0, "1s"):
            self.assertEqual(self.error(relu(timeout=value))["path"], "timeout")


class Exclude(DistopTest):
    def swept(self, **more):
        sweep = {"params.stride": [1, 2], "dtype,seed": [["float32", 1], ["float64", 2]]}
        return conv(sweep=sweep | more.pop("within", {}), **more)

    def test_a_combination_goes_if_it_has_all_values_of_an_entry(self):
        names = self.names(self.swept())
        for exclude, kept in [
            ([{"params.stride": 2, "dtype": "Float64"}], [0, 1, 2]),
            ([{"stride": 1.0}, {"dtype,seed": ["float32", 1]}], [3]),
            ([{"dtype": "float32", "seed": 2}], [0, 1, 2, 3]),
        ]:
            for scenario in (self.swept(exclude=exclude), self.swept(within={"exclude": exclude})):
                self.assertEqual(self.names(scenario), [names[i] for i in kept])
        (only,) = self.report(self.swept(exclude=[{"stride": 1}, {"seed": 1}]))["cases"]
        self.assertEqual((only["dtype"], only["seed"]), ("float64", 2))
        self.assertEqual(only["tensors"]["y"]["shape"], [1, 2, 4, 4])

    def test_a_slip_is_refused_or_warned_of(self):
        idle = self.swept(exclude=[{"dtype": "fp64"}])
        self.assertIn("exclude[0] drops nothing", self.run_cases(idle, "--list").stderr)
        for exclude, code in [
            ([{"params.strid": 2}], "unknown_key"),
            ([{}], "bad_value"),
            ({"stride": 2}, "bad_value"),
            ([{"stride": 1}, {"stride": 2}], "bad_value"),
        ]:
            self.assertEqual(self.error(self.swept(exclude=exclude))["code"], code)
