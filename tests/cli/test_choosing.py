"""Defaults, sweeps, and the flags that make, change and choose cases."""

import json

from support import DistopTest, case, conv, cut, failing, refused, relu

MANY = [relu(f"case {number}") for number in range(12)]


class DefaultsAndSweeps(DistopTest):
    def test_defaults_merge_object_by_object_and_null_removes_one(self):
        cases = [
            {"name": "a", "params": {"stride": 2}},
            {"name": "b", "params": {"padding": None}, "dtype": None},
        ]
        a, b = self.report({"defaults": conv(dtype="float64"), "cases": cases})["cases"]
        self.assertEqual((a["dtype"], a["tensors"]["y"]["shape"]), ("float64", [1, 2, 4, 4]))
        self.assertEqual((b["dtype"], b["tensors"]["y"]["shape"]), ("float32", [1, 2, 6, 6]))

    def test_a_sweep_is_a_product_and_joined_paths_vary_together(self):
        sweep = {"seed": [1, 2], "inputs.x.shape,inputs.x.partition": [[[4], [2]], [[9], [3]]]}
        cases = self.report(relu(sweep=sweep))["cases"]
        found = sorted((c["tensors"]["x"]["shape"], c["world_size"]) for c in cases)
        self.assertEqual(found, [([4], 2), ([4], 2), ([9], 3), ([9], 3)])
        self.assertEqual(len({c["name"] for c in cases}), 4)

    def test_a_sweep_without_values_is_an_error(self):
        self.run_cases([relu(sweep={"seed": []}), relu()], status=2)

    def test_skip_invalid_skips_a_combination_and_gives_the_reason(self):
        source = relu(sweep={"inputs.x.partition": [[2], [7]]}, skip_invalid=True)
        good, skipped = self.report(source)["cases"]
        self.assertEqual((good["status"], skipped["status"]), ("passed", "skipped"))
        self.assertIn("empty_block", skipped["reason"])

    def test_skip_invalid_leaves_other_errors_and_a_sweep_skipped_whole(self):
        typo = relu(sweep={"inputs.x.partition": [[2], [2, 2]]}, skip_invalid=True)
        self.assertEqual(self.statuses(typo, status=2), ["passed", "error"])
        whole = relu(sweep={"inputs.x.partition": [[7], [8]]}, skip_invalid=True)
        self.assertIn("error", self.statuses([whole, conv()], status=2))

    def test_repeated_names_are_made_unique(self):
        names = self.names([relu("a"), relu("a"), relu("a")])
        names = self.names([relu("a"), relu("a"), relu(names[1]), relu(sweep={"seed": [1, 1]})])
        self.assertEqual(len(set(names)), 5)


class Choosing(DistopTest):
    def test_a_folder_is_read_recursively_in_sorted_order(self):
        for name in ("c", "a/z", "b"):
            self.write(relu(name), f"all/{name}.json")
        self.write("notes", "all/notes.txt")
        done = self.distop("--scenario", "all", "--scenario", self.write(relu("last")), "--list")
        self.assertEqual(done.stdout.split(), ["a/z", "b", "c", "last"])

    def test_only_star_and_question_mark_are_special_in_a_glob(self):
        cases = [relu(name) for name in ("a[1]", "a1", "a.", "aé", "b\\")]
        self.assertEqual(self.names(cases, "--filter", "a[1]"), ["a[1]"])
        self.assertEqual(self.names(cases, "--filter", "a?", "--exclude", "*."), ["a1", "aé"])
        self.assertEqual(self.names(cases, "--filter", "b\\"), ["b\\"])

    def test_shards_divide_the_cases_by_name_alone(self):
        shards = [self.names(MANY, "--shard", f"{i}/3") for i in (1, 2, 3)]
        self.assertCountEqual([n for shard in shards for n in shard], self.names(MANY))
        self.assertCountEqual(self.names(MANY[::-1], "--shard", "1/3"), shards[0])

    def test_an_empty_shard_exits_0_with_a_report(self):
        sizes = [len(self.report(relu(), "--shard", f"{i}/2")["cases"]) for i in (1, 2)]
        self.assertCountEqual(sizes, [0, 1])

    def test_fail_fast_stops_at_the_first_case_that_does_not_pass(self):
        report = self.report([relu(), failing(), refused()], "--fail-fast", status=1, processes=2)
        self.assertEqual([c["status"] for c in report["cases"]], ["passed", "failed"])
        self.assertFalse(report["complete"])


class Overrides(DistopTest):
    def test_set_takes_json_or_else_a_string(self):
        only = self.one(conv(), "--set", "params.stride=[2,1]", "--set", "dtype=float64")
        self.assertEqual((only["dtype"], only["tensors"]["y"]["shape"]), ("float64", [1, 2, 4, 8]))

    def test_set_reaches_into_a_list(self):
        chain = {
            "steps": [{"op": "relu", "in": ["x"], "out": ["y"]}],
            "inputs": {"x": cut([4], [2])},
            "outputs": {"y": {}},
        }
        self.assertEqual(self.one(chain, "--set", "steps.0.op=sum")["tensors"]["y"]["shape"], [])
        self.run_cases(chain, "--set", "steps.5.op=sum", status=2)

    def test_set_wins_over_a_sweep(self):
        source = relu(sweep={"dtype": ["float16", "bfloat16"]})
        cases = self.report(source, "--set", "dtype=float64")["cases"]
        self.assertEqual({c["dtype"] for c in cases}, {"float64"})

    def test_a_config_gives_defaults_and_the_command_line_wins(self):
        config = self.write('// mine\r\n{"filter": "case 1*", "seed": 3.0}'.encode("utf-16"), "c")
        self.assertEqual(self.names(MANY, "--config", config), ["case 1", "case 10", "case 11"])
        self.assertEqual(self.names(MANY, "--config", config, "--filter", "*2"), ["case 2"])

    def test_false_and_null_in_a_config_leave_a_flag_off(self):
        config = self.write({"no_fold": False, "junit": None, "verbose": False}, "c")
        self.assertEqual(self.run_cases(relu(), "--config", config).stderr, "")
        self.assertCountEqual([p.name for p in self.folder.iterdir()], ["c", "cases.json"])

    def test_a_misspelt_config_key_gets_the_nearest_one(self):
        done = self.run_cases(relu(), "--config", self.write({"timout": 1}, "my.json"), status=2)
        self.assertRegex(done.stderr, "my.json.*timout.*timeout")

    def test_a_scenario_comes_from_stdin(self):
        for processes in (None, 2):
            done = self.distop("--scenario", "-", stdin=json.dumps(conv()), processes=processes)
            self.assertIn("1 passed", done.stdout)

    def test_a_case_needs_no_file(self):
        flags = "--op repartition --shape 8,6 --partition 2,2 --to 4,1 --json -"
        source = case("repartition", cut([8, 6], [2, 2]), outputs={"y": {"partition": [4, 1]}})
        for command in ("run", "plan"):
            (only,) = json.loads(self.distop(command, *flags.split()).stdout)["cases"]
            self.assertEqual(only["tensors"], self.one(source, command)["tensors"])
