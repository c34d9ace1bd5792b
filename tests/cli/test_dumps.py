"""Dumps, `file` inputs, and their independence of the number of processes."""

import io
import json

import numpy as np
from support import DistopTest, case, conv, cut, placed, relu

VALUES = np.arange(24, dtype="<f4").reshape(2, 3, 4) - 7


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


class DumpTest(DistopTest):
    def dump(self, source, *flags):
        folder = self.folder / self.one(source, "--dump", "dump", *flags)["dump"]
        return {path.stem: np.load(path) for path in folder.glob("*.npy")}


class Dumps(DumpTest):
    def test_each_rank_file_is_its_block_of_the_whole(self):
        arrays = self.dump(case("tanh", placed([3, 2], [4], "S0", fill="index")))
        np.testing.assert_array_equal(arrays["x"], np.arange(6).reshape(3, 2))
        np.testing.assert_allclose(arrays["y"], np.tanh(arrays["x"]), rtol=1e-6)
        for name in ("x", "y", "dx", "dy"):
            blocks = [arrays[f"{name}.rank{rank}"] for rank in range(4)]
            self.assertEqual(blocks[3].shape, (0, 2))
            np.testing.assert_allclose(np.concatenate(blocks), arrays[name], atol=1e-6)

    def test_a_partial_input_has_unequal_summands_of_its_fill(self):
        arrays = self.dump(case("relu", placed([16], [2], "P", fill=3)))
        np.testing.assert_allclose(arrays["x.rank0"] + arrays["x.rank1"], 3, rtol=1e-6)
        self.assertFalse(np.allclose(arrays["x.rank0"], arrays["x.rank1"]))

    def test_a_rankwise_tensor_has_no_whole(self):
        arrays = self.dump(case("all_gather", {"local_shape": [3], "partition": [2]}))
        self.assertFalse({"x", "y", "dx", "dy"} & set(arrays))
        self.assertFalse(np.array_equal(arrays["dy.rank0"], arrays["dy.rank1"]))

    def test_bfloat16_is_written_as_float32(self):
        self.assertEqual(self.dump(relu(dtype="bfloat16"))["y.rank0"].dtype, np.float32)

    def test_random_values_follow_the_seed_and_not_the_layout(self):
        first = self.dump(relu())["x"]
        np.testing.assert_array_equal(self.dump(case("relu", cut([6], [3])))["x"], first)
        np.testing.assert_array_equal(self.dump(relu(seed=0), "--seed", 1)["x"], first)
        self.assertFalse(np.array_equal(self.dump(relu(), "--seed", 1)["x"], first))

    def test_every_name_gets_its_own_folder_inside_the_dump(self):
        names = ["../out", str(self.folder / "abs"), "..", ".", "a/b", "a_b", "x" * 400, "probe"]
        cases = self.report([relu(name) for name in names], "--dump", "dump")["cases"]
        folders = {(self.folder / c["dump"]).resolve() for c in cases}
        self.assertEqual(len(folders), len(names))
        self.assertEqual({f.parent for f in folders}, {(self.folder / "dump").resolve()})
        self.run_cases(relu(), "--dump", "dump")

    def test_the_dumped_scenario_reruns_the_case(self):
        source = {"defaults": conv(), "cases": [{"sweep": {"params.stride": [2]}}]}
        first = self.one(source, "--dump", "dump", "--seed", 9)
        again = self.one(self.load(first["dump"] + "/case.json")["scenario"])
        self.assertEqual(again["checks"], first["checks"])

    def test_a_second_dump_leaves_no_tensor_of_the_first(self):
        self.dump(conv())
        arrays = self.dump(conv(backward=False), "--set", "params.bias=false")
        self.assertEqual({name.split(".")[0] for name in arrays}, {"x", "w", "y"})

    def test_reports_and_dumps_do_not_depend_on_the_number_of_processes(self):
        drawn = json.loads(self.distop("fuzz", "--cases", 40, "--seed", 7, "--list").stdout)
        runs = []
        for processes in (1, 2, 3, 4):
            report = self.report([conv(), *drawn], "--dump", "dump", processes=processes)
            self.assertEqual(report["processes"], processes)
            dump = (self.folder / "dump").rename(self.folder / f"dump{processes}")
            files = {str(p.relative_to(dump)): p.read_bytes() for p in dump.glob("*/*.npy")}
            keys = ("name", "status", "world_size", "tensors", "traffic")
            runs.append(([[c[key] for key in keys] for c in report["cases"]], files))
        for cases, files in runs[1:]:
            self.assertEqual(cases, runs[0][0])
            self.assertEqual([n for n, data in runs[0][1].items() if files.get(n) != data], [])


class FileInputs(DumpTest):
    SOURCE = case("relu", cut([2, 3, 4], [1, 2, 2], file="x.npy"))

    def test_any_order_byte_order_and_version_gives_the_same_values(self):
        for label, data in {
            "version 1": npy(VALUES, (1, 0)),
            "version 2": npy(VALUES, (2, 0)),
            "version 3": npy(VALUES, (3, 0)),
            "Fortran": npy(np.asfortranarray(VALUES)),
            **{
                kind: npy(VALUES.astype(kind)) for kind in (">f4", ">f8", ">f2", "<i8", ">i2", "i1")
            },
        }.items():
            with self.subTest(label):
                self.write(data, "x.npy")
                np.testing.assert_array_equal(self.dump(self.SOURCE)["x"], VALUES)

    def test_a_bad_file_is_named_with_its_cause(self):
        for cause, data in [
            ("truncated", npy(VALUES)[:-5]),
            ("truncated", npy(VALUES)[:30]),
            (r"\[4, ?3, ?2\]", npy(VALUES.T)),
            ("c8", npy(VALUES.astype("c8"))),
            ("not a", b"1,2,3\n4,5,6\n7,8,9\n"),
        ]:
            with self.subTest(cause):
                self.write(data, "x.npy")
                message = self.error(self.SOURCE)["message"]
                self.assertIn("x.npy", message)
                self.assertRegex(message, cause)

    def test_a_file_is_relative_to_its_scenario(self):
        self.write(npy(VALUES), "deep/x.npy")
        self.distop("--scenario", self.write(self.SOURCE, "deep/case.json"), processes=2)

    def test_a_file_on_an_output_is_its_incoming_gradient(self):
        self.write(npy(VALUES), "dy.npy")
        source = case("repartition", cut([2, 3, 4], [2, 1, 1]), outputs={"y": {"file": "dy.npy"}})
        np.testing.assert_array_equal(self.dump(source)["dx"], VALUES)

    def test_large_integers_keep_every_bit_or_are_refused(self):
        values = np.array([2**53 + 1, -(2**62) - 1], dtype=np.int64)
        self.write(npy(values), "x.npy")
        source = case("repartition", cut([2], [2], file="x.npy"), dtype="int64")
        if self.one(source, status=None)["status"] != "error":
            self.assertEqual(self.dump(source)["y"].tolist(), values.tolist())

    def test_nan_and_infinity_in_a_file_are_no_false_alarm(self):
        self.write(npy(np.array([np.nan, np.inf, -np.inf, 1], dtype="f4")), "x.npy")
        x = cut([4], [2], file="x.npy")
        moved = case("repartition", x, outputs={"y": {"partition": [4]}})
        self.run_cases([moved, case("relu", x), case("tanh", x), case("max", x), case("sum", x)])
