"""The command line itself: operands, short cuts, help, the man page and completion."""

import json
import re
import shlex
import shutil
import unittest

from support import DISTOP, DistopTest, relu

COMMANDS = ["run", "plan", "check", "fuzz", "test", "ops", "schema", "completion", "man", "help"]


class Operands(DistopTest):
    def listed(self, *words, **options):
        return self.distop("--list", *words, **options).stdout.splitlines()

    def test_a_file_needs_no_flag(self):
        for name in ("a.json", "folder/b.json", "-c.json"):
            self.write(relu(name), name)
        self.assertEqual(self.listed("a.json", "plan", "folder"), ["a.json", "folder/b.json"])
        self.assertEqual(self.listed("folder", processes=2), ["folder/b.json"])
        self.assertEqual(self.listed("--", "-c.json"), ["-c.json"])
        self.assertEqual(self.listed("-", stdin=json.dumps(relu())), ["relu"])
        config = self.write({"scenario": "folder"}, "config")
        self.assertEqual(self.listed("--config", config, "a.json"), ["a.json"])
        self.assertIn("unexpected argument", self.distop("fuzz", "a.json", status=2).stderr)

    def test_a_report_does_not_replace_a_scenario_that_a_glob_put_after_its_flag(self):
        for content in (relu(), [relu()], {"cases": [relu()]}):
            self.distop("--json", self.write(content, "a.json"), self.write(relu()), status=2)
            self.assertEqual(self.load("a.json"), content)

    def inline(self, *words):
        return json.loads(self.distop(*words, "--json", "-").stdout)["cases"][0]

    def test_mesh_and_dtype(self):
        words = ["--op", "repartition", "--shape", "4,6", "--mesh", "dp=2,tp=3", "--dtype", "bf16"]
        case = self.inline(*words, "--placements", "S0,S1", "--to", "R,S0")
        self.assertEqual((case["dtype"], case["world_size"]), ("bfloat16", 6))
        self.assertEqual([t["dims_mapping"] for t in case["tensors"].values()], [[0, 1], [1, -1]])
        self.assertEqual(case["tensors"]["y"]["mesh_names"], ["dp", "tp"])
        self.assertEqual(
            self.inline("--op", "all_reduce", "--shape", 4, "--mesh", "2x3")["world_size"], 6
        )
        x = {"shape": [8], "placements": ["S0", "R"]}
        self.write({"op": "relu", "mesh": [2, 1], "inputs": {"x": x}})
        self.assertEqual(self.inline("cases.json", "--mesh", "4,2")["world_size"], 8)
        for mesh in ([3, 2], {"a": 3, "b": 2}):
            config = self.write({"mesh": mesh, "dtype": "float64"}, "config")
            case = self.inline("cases.json", "--config", config)
            self.assertEqual((case["dtype"], case["world_size"]), ("float64", 6))
        config = self.write({"set": ["dtype=float64"]}, "config")
        self.assertEqual(
            self.inline("cases.json", "--config", config, "--dtype", "half")["dtype"], "float16"
        )
        for mesh in ("dp=2,dp=2", "dp=", "two"):
            self.assertIn(
                "--mesh takes", self.distop("cases.json", "--mesh", mesh, status=2).stderr
            )

    def test_only_a_near_name_is_suggested(self):
        for words, near in [
            (["plna"], "plan"),
            (["--senario", "a"], "--scenario"),
            (["--jnuit=a"], "--junit"),
            (["ops", "crossentropy_los"], "cross_entropy"),
            (["ops", "dropout"], None),
            (["--frobnicate"], None),
            (["elephant"], None),
        ]:
            said = self.distop(*words, status=2).stderr
            self.assertEqual(re.findall(r'Did you mean "(.*?)"', said), [near] if near else [])


class Help(DistopTest):
    def flags(self, text):
        return set(re.findall(r"(?m)^  (?:-\w, )?(--[a-z0-9-]+)", text))

    def test_each_command_lists_its_own_flags_and_examples_that_parse(self):
        texts = {name: self.distop(name, "--help").stdout for name in COMMANDS}
        self.assertEqual(self.distop("help", "plan").stdout, texts["plan"])
        for flag, own in [
            ("--step", ["plan"]),
            ("--inject", ["run", "fuzz"]),
            ("--sizes", ["test"]),
        ]:
            self.assertEqual([name for name in COMMANDS if flag in self.flags(texts[name])], own)
        for name, text in texts.items():
            examples = re.findall(r"(?m)^  # .*\n.*?distop ([^|>)\n]*)", text)
            self.assertTrue(examples, name)
            for example in examples:
                self.assertEqual(self.distop(*shlex.split(example), "--version").stderr, "")

    @unittest.skipUnless(shutil.which("groff"), "groff is not installed")
    def test_the_man_page_has_every_flag_and_no_warning(self):
        page = self.execute(
            ["groff", "-man", "-ww", "-Tascii", "-P-cbou"], stdin=self.distop("man").stdout
        )
        self.assertEqual(page.stderr, "")
        flags = self.flags(self.distop("--help").stdout)
        self.assertGreater(len(flags), 50)
        self.assertLessEqual(flags, set(re.findall(r"--[a-z0-9-]+", page.stdout)))


class Completion(DistopTest):
    def assert_completes(self, offered):
        self.write("{}", "mine.json")
        for line, word in [
            ("distop pl", "plan"),
            ("distop plan --ste", "--step"),
            ("distop plan min", "mine.json"),
            ("distop --backend cud", "cuda"),
            ("distop --op cross", "cross_entropy"),
            ("distop ops cross", "cross_entropy"),
            ("distop --baseline min", "mine.json"),
        ]:
            self.assertIn(word, offered(line), line)
        self.assertNotIn("--inject", offered("distop plan --inj"))
        self.assertNotIn("mine.json", offered("distop --seed min"))

    def test_bash(self):
        script = """source <("$0" completion bash); read -ra COMP_WORDS <<<"$1"
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _distop; echo "${COMPREPLY[@]}" """
        self.assert_completes(
            lambda line: self.execute(["bash", "-c", script, DISTOP, line]).stdout
        )
        self.assertIn("bash, zsh, fish", self.distop("completion", "csh", status=2).stderr)

    @unittest.skipUnless(shutil.which("fish"), "fish is not installed")
    def test_fish(self):
        script = "set PATH (dirname $argv[1]) $PATH; distop completion fish | source;"
        script += "complete -C $argv[2]"
        fish = ["fish", "--no-config", "-c", script, DISTOP]
        home = {"HOME": str(self.folder)}
        self.assert_completes(lambda line: self.execute([*fish, line], env=home).stdout)

    @unittest.skipUnless(shutil.which("zsh"), "zsh is not installed")
    def test_zsh(self):
        # Completion needs a terminal. ^X makes the shell in it say what its line has become.
        setup = f"""autoload compinit; compinit -u -d $PWD/dump
            source <({shlex.quote(DISTOP)} completion zsh)
            tell() {{ print -r -- "<<$BUFFER>>"; BUFFER=''; }}; zle -N tell; bindkey '^X' tell
            print READY"""
        self.write(setup, "setup")
        script = """zmodload zsh/zpty; zpty shell zsh -f; zpty -w shell 'source ./setup'
            zpty -r shell said '*READY*'; zpty -wn shell "$1"$'\\t\\C-x'
            zpty -r shell said '*<<*>>*'; print -r -- ${${said##*<<}%%>>*}"""
        self.assert_completes(lambda line: self.execute(["zsh", "-fc", script, "zsh", line]).stdout)
