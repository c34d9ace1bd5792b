import os
import re

from support import PYTHON, ROOT, InFolder, call

C_LIBRARY = re.compile(r"lib(c|m|mvec|dl|rt|util|resolv|pthread)\.so")


def comparable(line):
    """Rounding errors, times and the Python vary."""
    return " ".join(re.sub(r"-?\d+\.\d+(e-\d+)?|\de-\d+|\(/.*\)|\d+% of", "", line).split())


class Wheel(InFolder):
    def succeed(self, *command, **options):
        result = call(*command, cwd=self.folder, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def install(self):
        """Into a new environment, which borrows the frameworks."""
        # With the same CXX and flags, and a folder as deep, the build finds its objects in ccache.
        settings = [f"-Cbuild-dir={os.environ['BUILD']}-wheel"]
        settings += [f"-Ccmake.define.DISTOP_WERROR={os.environ['WERROR']}"]
        pip = [PYTHON, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
        self.succeed(*pip, *settings, ROOT, env={**os.environ, "CCACHE_BASEDIR": str(ROOT)})
        (wheel,) = self.folder.glob("distop_check-*.whl")
        self.succeed(PYTHON, "-m", "venv", "env")
        self.succeed("env/bin/pip", "install", "--no-deps", "--no-index", wheel)
        (packages,) = self.folder.glob("env/lib/*/site-packages")
        code = "import site; print(*site.getsitepackages(), sep='\\n')"
        (packages / "frameworks.pth").write_text(self.succeed(PYTHON, "-c", code))
        return packages / "distop/_prefix"

    def test_it_carries_its_libraries_and_does_what_the_readme_shows(self):
        prefix = self.install()
        self.assertIn(".TH DISTOP 1", (self.folder / "env/share/man/man1/distop.1").read_text())
        needed = re.findall(r"(\S+) => ", self.succeed("ldd", prefix / "bin/distop"))
        self.assertTrue(any(name.startswith("libmpi") for name in needed), needed)
        spare = list((prefix / "lib/distop/spare").iterdir())
        self.assertNotIn("RUNPATH", self.succeed("readelf", "--dynamic", *spare))
        carried = {path.name for path in spare}
        self.assertEqual({name for name in needed if not C_LIBRARY.match(name)} - carried, set())

        readme = (ROOT / "README.md").read_text()
        source, session = re.search(
            r"```python\n(.*?)```.*?```text\n(.*?)```", readme, re.S
        ).groups()
        command, *shown = session.splitlines()
        self.write("test_layers.py", source)
        path = f"{self.folder}/env/bin:/bin"
        result = call(*command.split()[1:], cwd=self.folder, env={"PATH": path})
        self.assertEqual(result.returncode, 1, result.stdout + result.stderr)
        printed = [comparable(line) for line in result.stdout.splitlines()]
        for line in shown:
            self.assertIn(comparable(line), [*printed, "..."])

        fix = re.search(r"It passes with `(.*?)`", readme)[1]
        self.write("test_layers.py", re.sub("loss = .*", fix, source))
        self.assertIn("PASS", self.succeed("distop", "test", "test_layers.py", env={"PATH": path}))
        self.succeed("env/bin/distop", "--op", "relu", "--shape", "6", "--partition", "2")
