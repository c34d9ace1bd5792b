"""Scenario files as people save them, the error codes and the limits."""

import json

from support import DistopTest, case, conv, cut, placed, relu

CLEAN = json.dumps(conv("größe"), indent=1, ensure_ascii=False)


class SavedFiles(DistopTest):
    def test_other_ways_to_save_a_file_read_as_the_clean_one(self):
        want = self.one(CLEAN) | {"seconds": 0}
        for label, content in {
            "byte-order mark": CLEAN.encode("utf-8-sig"),
            "UTF-16 LE": ("\ufeff" + CLEAN).encode("utf-16-le"),
            "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
            "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
            "CRLF": CLEAN.replace("\n", "\r\n"),
            "comments": "// one\n" + CLEAN.replace('"op"', '/* two, "x" */ "op"') + " // end",
            "3.0": CLEAN.replace("3", "3.0").replace("8", "8.0"),
            "alias": CLEAN.replace('"conv"', '"Conv2D"'),
            "dtype": CLEAN.replace('"op"', '"dtype": "FP32", "op"'),
            "extras": CLEAN.replace(
                '"op"', '"$schema": "s", "description": "", "version": 1, "op"'
            ),
        }.items():
            with self.subTest(label):
                self.assertEqual(self.one(content) | {"seconds": 0}, want)

    def test_comment_marks_inside_a_string_are_text(self):
        self.assertEqual(self.names(relu("a // b /* c */")), ["a // b /* c */"])

    def test_common_spellings_are_aliases(self):
        x, local = cut([4, 4], [2, 1]), {"local_shape": [4], "partition": [2]}
        for op, source in [
            ("max_pool", case("MaxPool3d", cut([1, 1, 4, 4, 4], [1] * 5), {"kernel_size": 2})),
            ("repartition", case("reshard", x)),
            ("repartition", case("transpose", x)),
            ("permute", case("transpose", x, {"perm": [1, 0]})),
            ("max", case("amax", x, {"dim": 0, "keepdim": True}, dtype="bf16")),
            ("min", case("amin", x)),
            ("all_reduce", case("all_sum_reduce", local)),
            ("reduce_scatter", case("reduce_scatter_sum", local)),
            (
                "upsample",
                case("upsample", cut([1, 1, 4, 4], [1] * 4), {"mode": "Bilinear", "size": [6, 6]}),
            ),
        ]:
            with self.subTest(source["op"]):
                self.assertEqual(self.one(source)["op"], op)

    def test_placements_read_as_pytorch_prints_them(self):
        for spellings in [
            ("S0", "Shard(0)", "S(0)", "Shard(dim=0)"),
            ("R", "Replicate()"),
            ("P", "Partial()", "Partial(sum)", "P(sum)"),
            ("P(avg)", "Partial(avg)"),
        ]:
            cases = [case("relu", placed([4], [2], word)) for word in spellings]
            first, *rest = [c["tensors"] for c in self.report(cases, "plan")["cases"]]
            self.assertEqual(rest, [first] * len(rest))

    def test_a_syntax_error_names_the_file_the_line_and_the_cause(self):
        for cause, text in {
            "comma": '{"op": "relu",\n"seed": 1,}',
            "True": '{"op": "relu",\n"backward": True}',
            '"op"': '{"op": "relu",\n"op": "tanh"}',
            "quote": "{\n'op': 'relu'}",
        }.items():
            with self.subTest(cause):
                self.assertEqual(self.error(text)["code"], "syntax")
                message = self.run_cases(text, status=2).stderr
                self.assertIn(cause, message)
                self.assertIn("cases.json", message)
                self.assertRegex(message, r"line 2|:2\b|\bop: ")

    def test_an_empty_or_binary_file_is_a_syntax_error(self):
        for content in (b"", b"\xff\xfe\x00", bytes(range(256))):
            self.assertEqual(self.error(content)["code"], "syntax")


class ErrorCodes(DistopTest):
    def test_each_mistake_gets_its_code_and_path(self):
        image = cut([1, 1, 4], [1, 1, 2])
        twice = {"shape": [4, 4], "mesh": [2], "dims_mapping": [0, 0]}
        for code, path, source in [
            ("unknown_key", "dtyp", relu(dtyp="float32")),
            ("unknown_op", "op", case("rleu", image)),
            ("missing_key", "", {"inputs": {"x": image}}),
            (
                "bad_value",
                "params.stride",
                case("max_pool", image, {"kernel_size": 2, "stride": 0}),
            ),
            ("bad_value", "inputs.x.shape", case("relu", cut([-1], [1]))),
            ("bad_value", "inputs.x.shape", case("relu", cut([2.5], [1]))),
            ("bad_value", "params.axis", case("sum", image, {"axis": 3})),
            ("unsupported", "version", relu(version=2)),
            ("ndim_mismatch", "inputs.x.partition", case("relu", cut([4, 4], [2]))),
            ("bad_layout", "inputs.x.ranks", case("relu", cut([4], [2], ranks=[1, 1]))),
            ("bad_layout", "inputs.x.sizes", case("relu", cut([4], [2], sizes=[[1, 1]]))),
            ("bad_layout", "inputs.x", case("relu", twice)),
            ("empty_block", "inputs.x", case("relu", cut([2], [3]))),
            ("shape_mismatch", "", case("max_pool", image, {"kernel_size": 5})),
            ("unsupported", "", case("avg_pool", image, {"kernel_size": 2, "dilation": 2})),
        ]:
            with self.subTest(code=code, path=path):
                error = self.error(source)
                self.assertEqual(error["code"], code)
                self.assertIn(path, error["path"])

    def test_a_list_of_rank_ids_as_the_mesh_gets_the_translation(self):
        for mesh in ([0, 1], [[0, 1], [2, 3]]):
            self.assertIn("ranks", self.error(case("relu", placed([4], mesh, "S0")))["message"])

    def test_a_flat_padding_list_gets_the_translation(self):
        error = self.error(case("pad", cut([4, 4], [2, 1]), {"padding": [1, 2, 3, 4]}))
        self.assertIn("[[3,4],[1,2]]", error["message"].replace(" ", ""))


class Limits(DistopTest):
    def test_each_limit_is_refused_as_too_large(self):
        values = list(range(101))
        for label, content in {
            "file": b" " * (64 << 20) + b"{}",
            "nesting": "[" * 100000 + "]" * 100000,
            "dimensions": case("relu", {"shape": [1] * 9}),
            "ranks": case("relu", cut([1 << 21], [(1 << 20) + 1])),
            "rank": case("relu", cut([4], [1], ranks=[1 << 20])),
            "cases": relu(sweep={"seed": values, "params.a": values, "params.b": values}),
            "bytes": case("relu", {"shape": [1 << 31, 1 << 31]}),
            "overflow": case("relu", {"shape": [1 << 32] * 4}),
        }.items():
            with self.subTest(label):
                self.assertEqual(self.error(content, "plan")["code"], "too_large")

    def test_a_case_beyond_the_memory_is_planned_but_not_run(self):
        huge = case("relu", cut([1 << 22, 1 << 22], [2, 2]))
        self.assertEqual(self.error(huge)["code"], "too_large")
        self.assertEqual(self.one(huge, "plan")["status"], "passed")
