"""A run that is stopped, or cannot write, loses nothing and is never green."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from support import ENVIRONMENT, PATIENCE, DistopTest, command, conv, failing, relu

REPORTS = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--trace", "t.json"]
# Only the convolution moves data, so it is the case that stalls.
CASES = [relu("first"), relu("second"), conv("stuck"), relu("never")]


class Stopping(DistopTest):
    def start_stalled(self, processes):
        """Starts a run, and returns once the cases before the stalled one are on disk."""
        arguments = ["--scenario", self.write(CASES), "--inject", "stall", *REPORTS]
        job = subprocess.Popen(
            command([*arguments, "--timeout", PATIENCE], processes),
            cwd=self.folder,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(job.wait, PATIENCE)
        self.addCleanup(job.terminate)
        while job.poll() is None:
            page = self.folder / "r.html"
            if page.exists() and '"name":"second"' in page.read_text():
                return job
            time.sleep(0.05)
        self.fail("the run ended by itself")

    def process_of(self, job, rank):
        for children in Path(f"/proc/{job.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                if f"OMPI_COMM_WORLD_RANK={rank}".encode() in variables:
                    return int(pid)
        self.skipTest("this system does not list the children of mpirun")

    def assert_incomplete(self):
        report = self.load("r.json")
        self.assertIs(report["complete"], False)
        self.assertEqual([c["name"] for c in report["cases"]][:2], ["first", "second"])
        self.assertNotEqual(ElementTree.parse(self.folder / "r.xml").getroot().get("errors"), "0")
        self.assertIn('"complete":false', (self.folder / "r.html").read_text())
        self.assertIn("traceEvents", self.load("t.json"))
        return report

    def test_a_timeout_says_who_waits_for_whom_and_exits_3(self):
        for processes in (None, 3):
            with self.subTest(processes=processes):
                flags = ["--inject", "stall", "--timeout", 1.5, *REPORTS]
                done = self.run_cases(CASES, *flags, processes=processes, status=3)
                stuck = self.assert_incomplete()["cases"][2]
                self.assertEqual((stuck["name"], stuck["error"]["code"]), ("stuck", "timeout"))
                self.assertRegex(done.stderr, r"stuck.*rank \d")

    def test_a_case_that_timed_out_has_a_command_that_reruns_it(self):
        only = self.one(conv(), "--inject", "stall", "--timeout", 0.5, status=3)
        self.assertIn("repro", only)
        self.execute(only["repro"], shell=True, status=3)

    def test_a_signal_leaves_the_finished_cases(self):
        for processes in (None, 2):
            for number in (signal.SIGINT, signal.SIGTERM):
                with self.subTest(processes=processes, signal=number.name):
                    (self.folder / "r.html").unlink(missing_ok=True)
                    job = self.start_stalled(processes)
                    job.send_signal(number)
                    self.assertNotEqual(job.wait(PATIENCE), 0)
                    self.assert_incomplete()

    def test_a_killed_process_leaves_the_finished_cases(self):
        for rank in (1, 0):
            with self.subTest(rank=rank):
                (self.folder / "r.html").unlink(missing_ok=True)
                job = self.start_stalled(2)
                os.kill(self.process_of(job, rank), signal.SIGKILL)
                self.assertNotEqual(job.wait(PATIENCE), 0)
                self.assert_incomplete()


class Writing(DistopTest):
    def test_an_unwritable_path_is_refused_before_the_run(self):
        for flag in ("--json", "--junit", "--html", "--trace", "--dump"):
            with self.subTest(flag):
                done = self.run_cases(relu(), flag, "cases.json/out", status=3)
                self.assertIn("cases.json/out", done.stderr)
                self.assertNotIn("PASS", done.stdout)

    def test_a_folder_as_a_report_is_refused_once_through_mpirun(self):
        done = self.run_cases(relu(), "--json", ".", processes=2, status=3)
        self.assertEqual(done.stderr.count("cannot write"), 1)

    def test_a_full_disk_exits_3_and_the_other_reports_are_written(self):
        for processes in (None, 2):
            flags = ["--junit", "/dev/full", "--json", "r.json"]
            done = self.run_cases(failing(), *flags, processes=processes, status=3)
            self.assertIn("/dev/full", done.stderr)
            self.assertEqual(self.load("r.json")["summary"]["failed"], 1)

    def test_a_full_stdout_exits_3_and_says_so(self):
        self.write(relu())
        for flags in ("--scenario cases.json", "--scenario cases.json --json -", "schema", "ops"):
            with self.subTest(flags), open("/dev/full", "w") as full:
                done = self.distop(*flags.split(), stdout=full, status=3)
                self.assertIn("cannot write", done.stderr)

    def test_a_report_that_does_not_fit_is_never_left_short(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.run_cases([conv()] * 5, "--json", "r.json", preexec_fn=limit, status=3)
        self.assertIs(self.load("r.json")["complete"], False)
        self.assertCountEqual(os.listdir(self.folder), ["cases.json", "r.json"])

    def test_a_reader_that_closes_the_pipe_does_not_cost_the_report(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        source = relu(sweep={"seed": list(range(100))})
        self.run_cases(source, "--json", "r.json", stdout=writer, status=None)
        self.assertTrue(json.loads((self.folder / "r.json").read_text())["cases"])
