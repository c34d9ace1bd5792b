import json
import os

from support import InFolder


class Install(InFolder):
    def test_a_moved_installation_runs_and_serves_a_plugin_built_outside_the_tree(self):
        self.call(os.environ["CMAKE"], "--install", os.environ["BUILD"], "--prefix", "first")
        home = (self.folder / "first").rename(self.folder / "moved")
        distop, share = home / "bin/distop", home / "share/distop"
        mpirun = [os.environ["MPIEXEC"], "-np", "2", distop]
        quickstart = ["--scenario", share / "scenarios/quickstart.json"]
        self.call(*mpirun, *quickstart, "--config", share / "configs/ci.json")
        self.assertTrue(json.loads((self.folder / "distop.json").read_text())["complete"])
        self.assertIn("$defs", json.loads((share / "scenario.schema.json").read_text()))
        self.assertIn(".TH DISTOP 1", (home / "share/man/man1/distop.1").read_text())
        self.assertIn("complete ", (home / "share/bash-completion/completions/distop").read_text())
        has_module = (home / "lib/distop/libdistop_cuda.so").exists()
        self.assertEqual("not built" not in self.call(distop, "--version").stdout, has_module)

        sample = share / "examples/plugin/two_products"
        flags = [f"-I{home}/include", "-shared", "-fPIC", "-o", "sample.so"]
        self.call(os.environ["CC"], *flags, sample.with_suffix(".c"))
        self.call(*mpirun, "--plugin", "sample.so", "--scenario", sample.with_suffix(".json"))
