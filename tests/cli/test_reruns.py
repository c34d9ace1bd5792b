"""A rerun line meets the same failure, and what has no effect is said to have none."""

import json

import numpy as np
from support import DISTOP, DistopTest, case, conv, cut, failing, relu


class Reruns(DistopTest):
    def rerun(self, first, status):
        done = self.execute(["bash", "-c", first["repro"] + " --json -"], status=status)
        return json.loads(done.stdout)

    def test_it_runs_on_as_many_processes_and_threads(self):
        first = self.one(failing(), "--threads", 2, processes=3, status=1)
        self.assertRegex(first["repro"], "^mpirun -np 3 .* --threads 2")
        self.assertEqual(self.rerun(first, 1)["processes"], 3)

    def test_a_team_reruns_on_its_own_processes(self):
        first = self.one(failing(), "--jobs", 2, processes=4, status=1)
        self.assertRegex(first["repro"], "^mpirun -np 2 ")

    def test_a_piped_case_keeps_what_is_wrong_with_it(self):
        for source, flags in (
            (relu(sweep={"seed": []}), []),
            (relu(sweep={"op.deeper": [1]}), []),
            (relu(), ["--set", "op.deeper=1"]),
        ):
            with self.subTest(source=source, flags=flags):
                flags = ["--scenario", "-", "--json", "-", *flags]
                done = self.distop(*flags, stdin=json.dumps(source), status=2)
                (first,) = json.loads(done.stdout)["cases"]
                self.assertEqual(self.rerun(first, 2)["cases"][0]["error"], first["error"])

    def test_a_pipe_that_holds_no_case_has_no_line(self):
        for text in ('{"op":', "[3]"):
            done = self.distop("--scenario", "-", stdin=text, status=2)
            self.assertNotIn("rerun", done.stdout)

    def test_a_check_with_overrides_finds_its_dump_again(self):
        self.run_cases(relu(), "--dump", "d/deeper")
        done = self.distop("check", "--against", "d", "--set", "seed=0", "--json", "-", status=1)
        (first,) = json.loads(done.stdout)["cases"]
        self.assertEqual(self.rerun(first, 1)["cases"][0]["failed"], first["failed"])

    def test_a_case_that_is_too_large_for_a_dump_is_so_again(self):
        first = self.one(case("relu", cut([1 << 40], [2])), "--dump", "d", status=2)
        self.assertRegex(first["repro"], " --print$")

    def test_cases_from_a_process_substitution_and_beside_it(self):
        (self.folder / "sub").mkdir()
        np.save(self.folder / "sub/x.npy", np.ones(6))
        beside = {**failing("beside"), "inputs": {"x": cut([6], [2], file="x.npy")}}
        self.write(beside, "sub/b.json")
        line = f"'{DISTOP}' --scenario <(cat {self.write(failing())}) --scenario sub --json -"
        cases = json.loads(self.execute(["bash", "-c", line], status=1).stdout)["cases"]
        self.assertEqual(
            [self.rerun(c, 1)["cases"][0]["name"] for c in cases], ["failing", "beside"]
        )


class Warnings(DistopTest):
    def test_a_flag_that_the_command_has_no_use_for(self):
        for *words, flag in (
            ("run", "--cases=5"),
            ("run", "--latency=1"),
            ("plan", "--bench"),
            ("plan", "--dump=d"),
            ("ops", "--json=r.json"),
        ):
            with self.subTest(flag):
                said = f"{flag.split('=')[0]} has no effect on distop {words[0]}"
                self.assertIn(said, self.run_cases(relu(), *words, flag).stderr)

    def test_it_is_said_once_and_never_of_a_config(self):
        done = self.run_cases(relu(), "--cases", 5, processes=2)
        self.assertEqual(done.stderr.count("no effect"), 1)
        config = self.write({"cases": 5, "bench": True}, "config.json")
        self.assertEqual(
            self.run_cases(relu(), "plan", "--config", config, "--latency=1").stderr, ""
        )

    def test_a_list_writes_no_report(self):
        self.assertEqual(self.run_cases(relu(), "--list").stderr, "")
        done = self.run_cases(relu(), "--list", "--json", "r.json", processes=2)
        self.assertEqual(done.stderr.count("--list writes no report"), 1)
        self.assertFalse((self.folder / "r.json").exists())

    def test_a_name_or_a_pattern_that_matches_nothing(self):
        done = self.run_cases(relu(), "--case", "relu", "--case", "rleu", "--filter", "conv*")
        self.assertEqual(done.stderr.count("matches nothing"), 2)
        self.assertIn('--case "rleu"', done.stderr)
        done = self.distop("fuzz", "--cases", 2, "--case", "fuzz 0:1", "--case", "fuzz 0:3")
        self.assertIn('--case "fuzz 0:3" matches nothing', done.stderr)

    def test_a_rank_that_no_case_has(self):
        self.assertEqual(self.run_cases([relu(), conv()], "plan", "--rank", 3).stderr, "")
        self.assertIn("highest rank is 3", self.run_cases(conv(), "plan", "--rank", 4).stderr)

    def test_a_transpose_that_neither_swaps_nor_moves(self):
        idle = case("transpose", cut([4, 6], [2, 1]))
        self.assertIn('give "perm"', self.run_cases(idle).stderr)
        step = {"op": "Transpose", "in": "x", "out": "y"}
        chain = {"inputs": idle["inputs"], "steps": [step]}
        self.assertIn("steps[0].op", self.run_cases(chain).stderr)
        moves = {**idle, "outputs": {"y": {"partition": [1, 2]}}}
        swaps = {**idle, "params": {"perm": [1, 0]}}
        self.assertEqual(self.run_cases([moves, swaps, {**idle, "op": "repartition"}]).stderr, "")
