"""--jobs runs cases side by side, and reports them as if it did not."""

import re
import signal
import subprocess
import time

from checking import CheckTest
from support import ENVIRONMENT, PATIENCE, command, conv, failing, refused, relu

# Threads; teams of one process; and teams of two and of one.
TEAMS = [(None, 3), (2, 2), (3, 2)]
SWEEP = conv("sweep", sweep={"seed": list(range(12))})
MIXED = [SWEEP, failing(), relu(unknown_key=1), refused(), relu("last")]


def untimed(text):
    return re.sub(r'(time="|timestamp="|"date":"|"seconds":|skipped in )[\d.eT:-]+', "", text)


def unlaunched(text):
    """A rerun line has the processes of the team that ran its case."""
    return re.sub(r"mpirun -np \d( --oversubscribe)? ", "", text)


class Jobs(CheckTest):
    def outputs(self, *flags, processes, status):
        reports = {"--json": "r.json", "--junit": "r.xml", "--html": "r.html"}
        flags += (*sum(reports.items(), ()), "--threads", 1)
        done = self.run_cases(MIXED, *flags, processes=processes, status=status)
        errors = [line for line in done.stderr.splitlines() if line.startswith("distop")]
        files = [(self.folder / name).read_text() for name in reports.values()]
        return [errors, *(unlaunched(untimed(text)) for text in (done.stdout, *files))]

    def test_the_terminal_and_all_reports_are_the_same(self):
        for processes, jobs in TEAMS:
            for flags, status in ((["--print"], 2), (["--fail-fast"], 1)):
                with self.subTest(processes=processes, flags=flags):
                    alone = self.outputs(*flags, processes=processes, status=status)
                    together = self.outputs(
                        *flags, "--jobs", jobs, processes=processes, status=status
                    )
                    self.assertEqual(together, alone)

    def test_every_team_runs_some_cases(self):
        done = self.run_cases(SWEEP, "--jobs", 2, "-v", processes=2)
        for process in (0, 1):
            self.assertEqual(done.stderr.count(f"rank {process}] case "), 6)

    def test_plan_and_check_take_it_too(self):
        plans = [self.run_cases(SWEEP, "plan", "--jobs", jobs).stdout for jobs in (1, 4)]
        self.assertEqual(*map(untimed, plans))
        self.run_cases(SWEEP, "--dump", "dump", "--jobs", 4)
        self.assertIn(
            "12 failed", self.distop("check", "--against", "dump", "--jobs", 4, status=1).stdout
        )
        cases = sorted((self.folder / "dump").iterdir())
        for number, case in enumerate(cases):
            self.case = case
            self.submit_own("y", "dx", "dw", "db", factor=1 if number % 3 else 2)
        checks = [
            self.distop("check", "--against", "dump", "--jobs", jobs, "--threads", 1, status=1)
            for jobs in (1, 4)
        ]
        self.assertEqual(*(untimed(done.stdout) for done in checks))
        self.assertIn("8 passed, 4 failed", checks[1].stdout)

    def test_a_timeout_in_any_team_names_its_case_and_keeps_those_that_finished(self):
        for processes, jobs in TEAMS:
            for stuck in (0, 1):
                with self.subTest(processes=processes, stuck=stuck):
                    cases = [relu("quick"), relu("quick too")]
                    cases[stuck] = conv("stuck")
                    flags = ["--inject", "stall", "--timeout", 1, "--jobs", jobs]
                    report = self.report(cases, *flags, processes=processes, status=3)
                    self.assertIs(report["complete"], False)
                    finished, last = report["cases"]
                    self.assertEqual(finished["name"], cases[1 - stuck]["name"])
                    self.assertEqual((last["name"], last["error"]["code"]), ("stuck", "timeout"))
                    if processes and stuck:
                        self.assertIn(f"process {processes - 1} is in", last["error"]["message"])

    def test_fail_fast_does_not_wait_for_a_later_case(self):
        for processes, jobs in TEAMS[:2]:
            for timeout in (0.5, 10 * PATIENCE):
                with self.subTest(processes=processes, timeout=timeout):
                    flags = [
                        "--inject",
                        "stall",
                        "--timeout",
                        timeout,
                        "--fail-fast",
                        "--jobs",
                        jobs,
                    ]
                    report = self.report([refused(), conv()], *flags, processes=processes, status=2)
                    self.assertEqual([c["name"] for c in report["cases"]], ["refused"])
                    self.assertIn("--fail-fast", report["incomplete"])

    def test_a_signal_is_caught_after_the_first_team_has_finished(self):
        for processes in (None, 2, 4):
            with self.subTest(processes=processes):
                report = self.folder / "r.json"
                report.unlink(missing_ok=True)
                flags = ["--scenario", self.write([relu("quick"), conv("stuck")]), "--jobs", 2]
                words = command([*flags, "--inject", "stall", "--json", report], processes)
                quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                with subprocess.Popen(words, cwd=self.folder, env=ENVIRONMENT, **quiet) as job:
                    while job.poll() is None and not (
                        report.exists() and "quick" in report.read_text()
                    ):
                        time.sleep(0.05)
                    job.send_signal(signal.SIGTERM)
                    self.assertNotEqual(job.wait(PATIENCE), 0)
                self.assertIn("signal", self.load("r.json")["incomplete"])
                self.assertEqual(self.load("r.json")["cases"][-1]["name"], "stuck")

    def test_where_it_cannot_hold_it_says_so(self):
        for flags, processes, said in (
            (["--trace", "t.json"], None, "--jobs 3 is taken as 1"),
            ([], 2, "--jobs 3 is taken as 2"),
        ):
            done = self.run_cases(relu(), "--jobs", 3, *flags, processes=processes)
            self.assertEqual(done.stderr.count(said), 1)
        self.assertIn("--jobs", self.distop("fuzz", "--cases", 1, "--jobs", 2).stderr)
