"""Exit statuses and error messages, alone and through mpirun."""

from support import DistopTest, case, conv, cut, failing, refused, relu


class ExitStatus(DistopTest):
    def test_the_highest_status_wins_alone_and_through_mpirun(self):
        for processes in (None, 2):
            for status, cases in enumerate([[relu()], [failing(), relu()], [refused(), failing()]]):
                with self.subTest(processes=processes, status=status):
                    self.run_cases(cases, processes=processes, status=status)

    def test_a_bad_case_does_not_stop_the_others(self):
        found = self.statuses([refused(), 7, failing(), relu()], status=2)
        self.assertEqual(found, ["error", "error", "failed", "passed"])

    def test_bad_usage_exits_2_with_a_message(self):
        self.write(relu())
        for flags in [
            "--shard 0/2",
            "--shard 3/2",
            "--seed -1",
            "--seed x",
            "--threads 0",
            "--timeout -1",
            "--timeout nan",
            "--inject typo",
            "--backend tpu",
            "--set novalue",
            "--rank -2",
            "--filter nothing",
            "--config missing.json",
            "--shape 3",
            "--json a --junit a",
            "--json a --junit ./a",
            "check",
        ]:
            with self.subTest(flags):
                done = self.distop(*flags.split(), "--scenario", "cases.json", status=2)
                self.assertIn("distop: ", done.stderr)

    def test_a_report_never_replaces_the_scenario_that_is_being_run(self):
        self.run_cases(relu(), "--json", "cases.json", status=2)
        self.assertEqual(self.load("cases.json"), relu())

    def test_no_arguments_point_to_the_help(self):
        self.assertIn("--help", self.distop(status=2).stderr)

    def test_a_misspelt_flag_gets_the_nearest_one_once(self):
        done = self.distop("--senario", "x.json", processes=3, status=2)
        self.assertEqual(done.stderr.count("--scenario"), 1)

    def test_nothing_selected_exits_2(self):
        self.run_cases([], status=2)
        (self.folder / "empty").mkdir()
        self.distop("--scenario", "empty", status=2)

    def test_a_missing_file_is_one_case_with_an_io_error(self):
        self.distop("--scenario", "gone.json", "--json", "r.json", status=2)
        (only,) = self.load("r.json")["cases"]
        self.assertEqual(only["error"]["code"], "io")
        self.assertIn("gone.json", only["error"]["message"])

    def test_an_error_is_printed_once_with_its_file_path_and_cause(self):
        bad = conv()
        bad["params"]["strde"] = 2
        for arguments in ([], ["plan"]):
            with self.subTest(arguments):
                done = self.run_cases(bad, *arguments, processes=3, status=2)
                (line,) = [s for s in done.stderr.splitlines() if "stride" in s]
                self.assertEqual(done.stdout.count("params.strde"), 1)
                self.assertIn("cases.json", line)
                self.assertIn("params.strde", line)

    def test_no_fold_refuses_only_cases_with_more_ranks_than_processes(self):
        small, large = self.report([relu(), conv()], "--no-fold", processes=2, status=2)["cases"]
        self.assertEqual(small["status"], "passed")
        self.assertEqual(large["error"]["code"], "not_enough_ranks")

    def test_a_launcher_whose_tasks_each_see_a_world_of_1_is_an_error(self):
        done = self.run_cases(relu(), env={"SLURM_STEP_NUM_TASKS": "4"}, status=2)
        self.assertIn("4 tasks", done.stderr)

    def test_a_batch_script_may_run_distop_alone(self):
        self.run_cases(relu(), env={"SLURM_JOB_ID": "1", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"})

    def test_a_missing_npy_file_ends_its_case_on_every_process(self):
        cases = [case("tanh", cut([6], [2], file="gone.npy")), relu()]
        self.assertEqual(self.statuses(cases, processes=2, status=2), ["error", "passed"])
