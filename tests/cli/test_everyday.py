"""One run after another: --last-failed, --baseline, and what a CI log shows."""

import datetime
import json
import subprocess
import xml.etree.ElementTree as ET

from support import PATIENCE, ROOT, DistopTest, command, conv, failing, refused, relu


class LastFailed(DistopTest):
    def rerun(self, *flags, **options):
        done = self.distop("--last-failed", "r.json", "--json", "-", *flags, **options)
        return [case["name"] for case in json.loads(done.stdout)["cases"]], done.stderr

    def test_it_takes_failures_and_errors_from_the_reports_own_files(self):
        cases = [relu(), failing(), refused(), {**failing("known"), "xfail": "r"}]
        self.run_cases(cases, "--json", "r.json", status=2)
        self.assertEqual(self.rerun(status=2, processes=2)[0], ["failing", "refused"])
        self.assertEqual(self.rerun("cases.json", "--exclude", "ref*", status=1)[0], ["failing"])
        self.write([relu(), relu("failing")])
        self.assertIn('such as "refused"', self.rerun()[1])

    def test_it_may_replace_its_report_and_runs_all_once_nothing_fails(self):
        self.run_cases([relu(), failing()], "--json", "r.json", status=1)
        self.run_cases([relu(), relu("failing")], "--last-failed", "r.json", "--json", "r.json")
        self.assertEqual(self.load("r.json")["summary"]["passed"], 1)
        names, said = self.rerun()
        self.assertEqual(names, ["relu", "failing"])
        self.assertIn("nothing failed in r.json", said)

    def test_a_file_or_sweep_that_was_unreadable_stands_for_all_its_cases(self):
        self.write("[{", "all/a.json")
        self.write([relu("good"), relu("swept", sweep={"seed": []})], "all/b.json")
        self.distop("all", "--json", "r.json", status=2)
        self.write([relu("one"), relu("two")], "all/a.json")
        self.write([relu("good"), relu("swept", sweep={"seed": [1]})], "all/b.json")
        self.assertEqual(self.rerun()[0], ["one", "two", "swept [seed=1]"])

    def test_a_repeated_name_means_the_same_case_again(self):
        self.write(relu("n"), "all/a.json")
        self.write([failing("n"), relu("n")], "all/b.json")
        self.distop("all", "--case", "n (2)", "--json", "r.json", status=1)
        self.assertEqual(self.rerun(status=1)[0], ["n (2)"])

    def test_a_check_finds_its_dump_again_and_knows_its_sweeps(self):
        self.run_cases([relu(), relu("many", sweep={"seed": [1, 2]})], "--dump", "d")
        self.distop("check", "d", "--case", "many", "--json", "r.json", status=1)
        self.assertEqual(
            sorted(self.rerun("check", status=1)[0]), ["many [seed=1]", "many [seed=2]"]
        )

    def test_what_is_no_report_is_refused_once(self):
        self.write(relu())
        self.write('{"cases": [', "cut.json")
        for flag in ("--last-failed", "--baseline"):
            for name in ("cases.json", "cut.json", "absent.json"):
                done = self.distop("cases.json", flag, name, "--junit", "r.xml", status=2)
                self.assertEqual((done.stdout, done.stderr.count(name)), ("", 1))
            self.distop("cases.json", flag, "cut.json", processes=2, status=2)


class Baseline(DistopTest):
    def setUp(self):
        super().setUp()
        before = [failing("old"), failing("mended"), relu("broken"), conv()]
        self.run_cases(before, "--json", "base.json", status=1)

    def test_only_a_new_failure_fails_the_run(self):
        now = [failing("old"), relu("mended"), relu("broken"), conv()]
        flags = ["--baseline", "base.json", "--fail-fast", "--jobs", 2]
        text = self.run_cases(now, *flags, processes=2).stdout
        self.assertIn("0 newly failing, 1 failing as before, 1 fixed, 0 sending more", text)
        self.assertRegex(text, r"(?s)fixed +mended.*3 passed, 1 failed")
        for new, status in [(failing("broken"), 1), (failing("added"), 1), (refused("mended"), 2)]:
            report = self.report([failing("old"), new], "--baseline", "base.json", status=status)
            self.assertEqual(report["baseline"]["new_failures"], [new["name"]])

    def test_an_old_failure_hides_no_other_kind_and_excuses_nothing_unjudged(self):
        def status_against_itself(before, after, *flags):
            self.run_cases(before, "--json", "own.json", status=None)
            return self.run_cases(after, "--baseline", "own.json", *flags, status=None).returncode

        unmet = conv(expect={"world_size": 9})
        self.assertEqual(status_against_itself(unmet, unmet, "--inject", "drop"), 1)
        self.assertEqual(status_against_itself(unmet, refused("conv")), 2)
        self.assertEqual(status_against_itself(refused(), refused()), 0)
        self.assertEqual(status_against_itself(refused(), relu("refused", opp=1)), 2)
        self.assertEqual(status_against_itself("[{", "[{"), 2)
        self.run_cases(relu(), "--dump", "d")
        self.distop("check", "d", "--json", "own.json", status=1)
        self.distop("check", "d", "--baseline", "own.json", status=1)

    def test_more_traffic_is_listed_and_less_is_not(self):
        flags = ["--baseline", "base.json", "--set"]
        (grown,) = self.report(conv(), *flags, "dtype=float64")["baseline"]["sends_more"]
        self.assertEqual(grown["after"]["bytes"], 2 * grown["before"]["bytes"])
        self.assertRegex(self.run_cases(conv(), *flags, "dtype=float64").stdout, "sends more +conv")
        self.assertEqual(
            self.report(conv(), *flags, "backward=false")["baseline"]["sends_more"], []
        )

    def test_it_is_read_as_people_save_it_and_never_written_over(self):
        self.write(json.dumps(self.load("base.json"), indent=2).encode("utf-16"), "base.json")
        self.run_cases(failing("old"), "--baseline", "base.json")
        self.distop(".", "--baseline", "base.json")
        self.run_cases(relu(), "--baseline", "base.json", "--json", "base.json", status=2)
        stored = ROOT / "tests/data/release1"
        text = self.distop(stored / "stored.json", "--baseline", stored / "report.json").stdout
        self.assertIn("0 newly failing", text)


class Log(DistopTest):
    def test_case_takes_a_sweep_unless_a_case_has_that_name(self):
        sweep = relu("many", sweep={"seed": [1, 2]})
        self.assertEqual(len(self.names([sweep, relu()], "--case", "many")), 2)
        self.assertEqual(self.names([sweep, relu("many")], "--case", "many"), ["many"])

    def test_failures_with_one_diagnosis_are_shown_as_one(self):
        sweep = conv(sweep={"inputs.x.shape.2": list(range(8, 28))})
        other = relu("other", expect={"op": "gelu"}, outputs={"y": {"partition": [1]}})
        flags = ["--inject", "drop", "--json", "r.json"]
        text = self.run_cases([sweep, other], *flags, status=1).stdout
        self.assertEqual(text.count("(as above)"), 17)
        self.assertRegex(text, r"20 cases alike: .* and 17 more\n.*halo exchange")
        self.assertEqual(text.count("rerun:"), 2)
        self.assertIn("FAIL  other\n", text)
        self.assertTrue(all(case["repro"] for case in self.load("r.json")["cases"]))

    def test_reports_say_what_made_them_and_get_their_folders(self):
        flags = ["--seed", 7, "--json", "a/b/r.json", "--junit", "c/r.xml", "--html", "d/r.html"]
        self.run_cases([relu(), relu("own", seed=3), refused()], *flags, status=2)
        report = self.load("a/b/r.json")
        version = self.distop("--version").stdout.split()[1]
        self.assertEqual((report["distop_version"], report["seed"]), (version, 7))
        date = datetime.datetime.strptime(report["date"], "%Y-%m-%dT%H:%M:%S%z")
        self.assertLess(abs(datetime.datetime.now(date.tzinfo) - date), datetime.timedelta(hours=1))
        self.assertEqual([case.get("seed") for case in report["cases"]], [7, 3, None])
        self.assertTrue(all(case["seconds"] > 0 for case in report["cases"]))
        suite = ET.parse(self.folder / "c/r.xml").find("testsuite")
        self.assertEqual(suite.get("timestamp") + "Z", report["date"])
        properties = {each.get("name"): each.get("value") for each in suite.iter("property")}
        self.assertEqual(properties, {"distop_version": version, "seed": "7"})

    def test_an_errors_cause_is_in_both_streams_but_once_where_they_are_one(self):
        done = self.run_cases(refused(), status=2)
        for stream in (done.stdout, done.stderr):
            self.assertEqual(stream.count('unknown op "no_such_op"'), 1)
        both = self.execute(["sh", "-c", '"$0" cases.json 2>&1', done.args[0]], status=2)
        self.assertEqual(both.stdout.count('unknown op "no_such_op"'), 1)

    def test_a_piped_run_shows_its_progress(self):
        self.write([{**relu("alone"), "inputs": {"x": {"shape": [2]}}}, conv()])
        with subprocess.Popen(
            command(["cases.json", "--inject", "stall", "--timeout", PATIENCE]),
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            line = run.stderr.readline()
            run.kill()
        self.assertRegex(line, r"^distop: 1 of 2 cases in \d+ s, about \d+ s left\n")
