"""What a run reads and writes stays apart, and arrays are read as frameworks save them."""

import os
import pickle
import zipfile
from xml.etree import ElementTree

import numpy as np
from support import DISTOP, DistopTest, case, command, cut, failing, refused, relu


def from_file(name="x.npy", **more):
    return case("relu", {"file": name, "partition": [2, 1]}, **more)


class Streams(DistopTest):
    def test_a_closed_stream_does_not_become_a_report(self):
        for closed in ((1,), (2,), (0, 1, 2)):
            with self.subTest(closed):
                self.run_cases(
                    [failing(), refused()] * 40,
                    *("--json", "r.json", "--junit", "r.xml"),
                    preexec_fn=lambda closed=closed: [os.close(each) for each in closed],
                    status=2,
                )
                self.assertEqual(len(self.load("r.json")["cases"]), 80)
                suite = ElementTree.parse(self.folder / "r.xml").getroot()[0]
                self.assertEqual("".join([suite.text, *(each.tail for each in suite)]).strip(), "")

    def test_a_report_for_a_closed_stdout_is_an_error(self):
        done = self.run_cases(relu(), "--json", "-", preexec_fn=lambda: os.close(1), status=3)
        self.assertIn("cannot write", done.stderr)

    def test_junit_has_only_the_attributes_that_jenkins_allows(self):
        self.run_cases(relu(), "--junit", "r.xml")
        suites = ElementTree.parse(self.folder / "r.xml").getroot()
        self.assertEqual(set(suites.attrib), {"name", "tests", "failures", "errors", "time"})
        self.assertEqual(suites[0].get("skipped"), "0")


class Outputs(DistopTest):
    def test_no_report_replaces_an_array(self):
        np.save(self.folder / "x.npy", np.ones((4, 3)))
        before = (self.folder / "x.npy").read_bytes()
        for flag in ("--json", "--junit", "--html", "--trace"):
            self.assertIn("x.npy", self.run_cases(from_file(), flag, "x.npy", status=2).stderr)
        self.distop("fuzz", "--cases", 1, "--out", "x.npy", status=2)
        self.assertEqual((self.folder / "x.npy").read_bytes(), before)

    def test_no_report_replaces_a_dumped_case(self):
        self.run_cases(relu(), "--dump", "d")
        self.distop("check", "--against", "d", "--json", "d/relu/case.json", status=2)
        self.assertIn("scenario", self.load("d/relu/case.json"))

    def test_no_report_replaces_a_scenario_on_stdin(self):
        line = f"'{DISTOP}' --scenario - --json {self.write(relu())} < cases.json"
        self.execute(["bash", "-c", line], status=2)
        self.assertEqual(self.load("cases.json"), relu())

    def test_no_dump_replaces_or_hides_a_scenario(self):
        self.write(relu(), "cases/relu/beside.json")
        self.write(relu("own"), "cases/own/case.json")
        np.save(self.folder / "cases/own/x.rank0.npy", np.ones(4))
        for flags, status, own in ((["--dump", "cases"], 3, "error"), ([], 0, "passed")):
            self.distop("--scenario", "cases", "--json", "r.json", *flags, status=status)
            found = [(c["name"], c["status"]) for c in self.load("r.json")["cases"]]
            self.assertEqual(found, [("own", own), ("relu", "passed")])

    def test_no_dump_replaces_a_scenario_that_has_a_typo(self):
        self.write('{"op": "relu",}', "d/relu/case.json")
        only = self.one(relu(), "--dump", "d", status=3)
        self.assertIn("case.json is not from a dump", only["error"]["message"])
        self.assertEqual((self.folder / "d/relu/case.json").read_text(), '{"op": "relu",}')

    def test_no_dump_replaces_an_array(self):
        for name, processes in (("x", None), ("dy", 2)):
            array = self.folder / name / "relu" / f"{name}.npy"
            array.parent.mkdir(parents=True)
            np.save(array, np.full((4, 3), 0.1))
            only = self.one(from_file(str(array)), "--dump", name, processes=processes, status=3)
            self.assertIn(f"{name}.npy is not from a dump", only["error"]["message"])
            self.assertEqual(os.listdir(array.parent), [array.name])
            np.testing.assert_array_equal(np.load(array), np.full((4, 3), 0.1))

    def test_a_dump_replaces_one_that_was_cut_short_and_leaves_other_arrays(self):
        self.run_cases(relu(), "--dump", "d")
        (self.folder / "d/relu/case.json").unlink()
        np.save(self.folder / "d/relu/own.npy", np.ones((4, 3)))
        self.run_cases(from_file("d/relu/own.npy"), "--dump", "d")
        for name in ("own", "x"):
            found = np.load(self.folder / f"d/relu/{name}.npy")
            np.testing.assert_array_equal(found, np.ones((4, 3)))

    def test_a_report_may_be_redirected_into_the_folder_of_scenarios(self):
        self.write(relu())
        self.execute(["bash", "-c", f"'{DISTOP}' --scenario . --json - > r.json"])
        self.assertEqual(len(self.load("r.json")["cases"]), 1)

    def test_false_in_a_config_is_no_path(self):
        config = self.write({"dump": False, "json": False, "brief": False}, "config.json")
        self.run_cases(relu(), "--config", config)
        self.assertCountEqual(os.listdir(self.folder), ["cases.json", "config.json"])
        done = self.run_cases(relu(), "--config", self.write({"dump": True}, config), status=2)
        self.assertIn("dump: needs a value", done.stderr)

    def test_a_folder_of_scenarios_may_hold_what_a_run_writes(self):
        self.write(relu(), "cases/a.json")
        self.write(relu("own"), "cases/deeper/case.json")
        config = self.write({"dump": "cases/dump", "trace": "cases/t.json"}, "cases/config.json")
        for _ in range(2):
            self.distop("--scenario", "cases", "--config", config, "--json", "cases/r.json")
            self.assertEqual(
                [c["name"] for c in self.load("cases/r.json")["cases"]], ["relu", "own"]
            )


class Arrays(DistopTest):
    def test_bfloat16_as_jax_saves_it(self):
        values = np.array([[1.5, -2.0], [3e38, 2.0**-100]], np.float32)
        bits = (values.view(np.uint32) >> 16).astype("<u2")
        np.save(self.folder / "x.npy", bits.view("V2"))
        self.run_cases(from_file(dtype="bfloat16"), "--dump", "d")
        wanted = (bits.astype(np.uint32) << 16).view(np.float32)
        np.testing.assert_array_equal(np.load(self.folder / "d/relu/x.npy"), wanted)

    def test_other_formats_are_named(self):
        np.savez(self.folder / "a.npz", x=np.ones((4, 3)))
        with zipfile.ZipFile(self.folder / "b.pt", "w") as archive:
            archive.writestr("b/data.pkl", pickle.dumps([1]))
        self.write(pickle.dumps([1], protocol=2), "c.pt")
        for name, kind in (("a.npz", ".npz archive"), ("b.pt", "PyTorch"), ("c.pt", "PyTorch")):
            error = self.error(from_file(name))
            self.assertEqual((error["code"], error["path"]), ("io", "inputs.x.file"))
            self.assertIn(kind, error["message"])

    def test_a_file_gives_its_shape(self):
        np.save(self.folder / "x.npy", np.ones((4, 3)))
        for flags, processes in ((["plan"], None), (["--dump", "d"], 2)):
            only = self.one(from_file(), *flags, processes=processes)
            self.assertEqual(only["tensors"]["y"]["shape"], [4, 3])
        self.assertEqual(self.load("d/relu/case.json")["scenario"]["inputs"]["x"]["shape"], [4, 3])
        summed = self.one(case("all_reduce", {"file": "x.npy", "partition": [4]}))
        self.assertEqual(summed["tensors"]["y"]["blocks"][0]["shape"], [3])

    def test_only_the_first_process_needs_to_see_that_file(self):
        (self.folder / "elsewhere").mkdir()
        np.save(self.folder / "b.npy", np.ones(3))
        inputs = {"a": cut([4, 3], [2, 1]), "b": {"file": "b.npy"}}
        flags = ["--scenario", self.write({"op": "add", "inputs": inputs}), "--json", "r.json"]
        second = [":", "-np", "1", "-wdir", str(self.folder / "elsewhere"), *command(flags)]
        self.execute([*command(flags, 1), *second])
        self.assertEqual(self.load("r.json")["processes"], 2)

    def test_a_named_pipe_has_its_arrays_beside_it(self):
        (self.folder / "sub").mkdir()
        np.save(self.folder / "sub/x.npy", np.ones((4, 3)))
        os.mkfifo(self.folder / "sub/pipe")
        line = f"cat {self.write(from_file())} > sub/pipe & '{DISTOP}' --scenario sub/pipe"
        self.assertIn("1 passed", self.execute(["bash", "-c", line]).stdout)

    def test_a_missing_file_is_named_only_where_it_is_needed(self):
        error = self.error(from_file(), "plan")
        self.assertEqual((error["code"], error["path"]), ("io", "inputs.x.file"))
        linear = case("linear", cut([2, 3], [2, 1]), {"out_features": 2})
        linear["inputs"]["w"] = {"file": "absent.npy"}
        self.run_cases(linear, "plan")
