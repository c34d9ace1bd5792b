"""The terminal, rerun commands, JUnit, HTML, traces, `ops` and `schema`."""

import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import jsonschema
from support import ROOT, DistopTest, case, conv, cut, failing, refused, relu

NAMES = [
    'it\'s "a" $HOME `b` \\',
    "-dash",
    "a*",
    "ab",
    "ü 日本",
    "two\nlines",
    "a,b",
    "[a,b]",
    "++",
]
MARKUP = "</script><img src=x>&amp; ]]> <!-- \"'"


class Rerun(DistopTest):
    def assert_reruns(self, cases, status=1):
        for first in cases:
            with self.subTest(first["repro"]):
                done = self.execute(first["repro"] + " --json -", shell=True, status=status)
                (again,) = json.loads(done.stdout)["cases"]
                for key in ("name", "status", "checks", "error"):
                    self.assertEqual(again.get(key), first.get(key))

    def test_a_command_reruns_its_case_alone_whatever_the_name(self):
        name = self.write([failing(name) for name in [*NAMES, "ab"]], "it's mine.json")
        done = self.distop("--scenario", name, "--json", "-", status=1)
        self.assert_reruns(json.loads(done.stdout)["cases"])

    def test_a_command_keeps_the_sweep_the_overrides_and_the_config(self):
        config = self.write({"seed": 5, "inject": "drop"}, "config")
        source = conv(sweep={"params.stride": [1, [1, 2]]})
        report = self.report(source, "--config", config, "--set", "dtype=float64", status=1)
        self.assert_reruns(report["cases"])

    def test_a_case_from_stdin_or_from_flags_can_be_rerun(self):
        text = json.dumps([failing(NAMES[0])])
        flags = ["--op", "relu", "--shape", "4", "--set", "expect.world_size=9"]
        done = self.distop("--scenario", "-", *flags, "--json", "-", stdin=text, status=1)
        self.assert_reruns(json.loads(done.stdout)["cases"])

    def test_a_file_that_cannot_be_read_can_be_rerun(self):
        self.assert_reruns(self.report("{,}", status=2)["cases"], status=2)

    def test_failures_are_repeated_at_the_end_with_their_command(self):
        for name in (NAMES[0], "a\ttab"):
            with self.subTest(name):
                text = self.run_cases([failing(name), relu("last")], status=1).stdout
                rerun = text[text.index("last") :].split("rerun: ")[1].splitlines()[0]
                done = self.execute(["bash", "-c", rerun], status=1)
                self.assertIn("0 passed, 1 failed", done.stdout)


class Terminal(DistopTest):
    def test_redirected_output_holds_no_escape_codes(self):
        cases = [conv(), failing("\x1b[31mred"), {**refused(), "op": "\x1b[2J"}]
        for command, processes in [("run", None), ("run", 2), ("plan", None)]:
            done = self.run_cases(cases, command, processes=processes, status=2)
            self.assertNotRegex(done.stdout + done.stderr, "[\x1b\r]")

    def test_color_can_be_forced(self):
        self.assertIn("\x1b[", self.run_cases(relu(), "--color", "always").stdout)

    def test_quiet_prints_nothing_when_all_pass(self):
        done = self.run_cases(relu(), "-q")
        self.assertEqual(done.stdout + done.stderr, "")

    def test_stdout_holds_the_json_alone_whatever_else_is_printed(self):
        self.report([relu(), refused()], "--print", "-v", processes=2, status=2)

    def test_print_goes_in_rank_order(self):
        text = self.run_cases(case("relu", cut([6], [3], ranks=[2, 0, 1])), "--print").stdout
        places = [text.index(f"rank {rank}") for rank in range(3)]
        self.assertEqual(places, sorted(places))


class Files(DistopTest):
    def test_junit_counts_every_status_and_escapes_names(self):
        swept = relu(sweep={"inputs.x.partition": [[2], [7]]}, skip_invalid=True)
        cases = [failing(MARKUP), refused("bell \x07 \uffff"), swept]
        self.run_cases(cases, "--junit", "r.xml", status=2)
        suite = ElementTree.parse(self.folder / "r.xml").find("testsuite")
        counts = [suite.get(key) for key in ("tests", "failures", "errors", "skipped")]
        self.assertEqual(counts, ["4", "1", "1", "1"])
        self.assertEqual(suite.find("testcase").get("name"), MARKUP)
        self.assertEqual(
            [tag.tag for test in suite.iter("testcase") for tag in test],
            ["failure", "error", "skipped"],
        )

    def test_a_name_adds_no_markup_to_the_page_and_nothing_is_fetched(self):
        def tags(name, command):
            self.run_cases(failing(name), command, "--html", "r.html", status=1)
            found, parser = [], HTMLParser()
            parser.handle_starttag = lambda tag, attributes: found.append((tag, attributes))
            parser.feed((self.folder / "r.html").read_text())
            return found

        for command in ("run", "plan"):
            plain = tags("plain", command)
            self.assertEqual(tags(MARKUP, command), plain)
            self.assertNotRegex(str(plain), r"'(src|href)', '(https?:)?//")

    def test_a_trace_has_stages_of_both_passes_for_every_rank(self):
        self.run_cases([conv(MARKUP), refused()], "--trace", "t.json", processes=2, status=2)
        events = [e for e in self.load("t.json")["traceEvents"] if e["ph"] == "X"]
        self.assertEqual({e["tid"] for e in events}, {0, 1, 2, 3})
        self.assertLessEqual({"forward", "backward"}, {e["cat"] for e in events})


class OpsAndSchema(DistopTest):
    def examples(self):
        lines = self.distop("ops").stdout.splitlines()
        names = [line.split()[0] for line in lines if line[:1].isalpha()]
        self.assertGreaterEqual(len(names), 40)
        return [json.loads(self.distop("ops", n).stdout.split("example:")[1]) for n in names]

    def validator(self):
        schema = json.loads(self.distop("schema").stdout)
        kind = jsonschema.validators.validator_for(schema)
        kind.check_schema(schema)
        return kind(schema)

    def test_every_example_runs_and_fits_the_schema(self):
        examples = self.examples()
        self.assertEqual(set(self.statuses(examples)), {"passed"})
        self.validator().validate(examples)

    def test_a_misspelt_op_gets_the_nearest_one(self):
        self.assertIn("softmax", self.distop("ops", "sofmax", status=2).stderr)

    def test_the_shipped_scenarios_fit_the_schema(self):
        validator = self.validator()
        for path in [*ROOT.glob("scenarios/**/*.json"), *ROOT.glob("docs/examples/*.json")]:
            with self.subTest(str(path)):
                validator.validate(json.loads(path.read_text()))

    def test_the_schema_takes_what_the_parser_takes(self):
        validator = self.validator()
        for source in [
            {"defaults": conv(dtype="bf16"), "cases": [{"params": {"padding": None}}]},
            {**conv(), "op": "Conv2d", "$schema": "s", "version": 1},
            case("amax", cut([4], [2], ranks={"start": 1}), {"dim": 0, "keepdim": True}),
            *json.loads(self.distop("fuzz", "--cases", 40, "--list").stdout),
        ]:
            with self.subTest(source):
                self.run_cases(source, "plan")
                validator.validate(source)

    def test_the_schema_rejects_a_misspelt_key(self):
        validator = self.validator()
        for source in [
            relu(dtyp="float32"),
            [case("relu", {"shape": [4], "partiton": [2]})],
            {"cases": [case("conv", cut([1, 1, 4], [1, 1, 1]), {"kernel_sise": 3})]},
        ]:
            with self.subTest(source):
                self.assertFalse(validator.is_valid(source))
