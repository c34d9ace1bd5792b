"""The rule that a folder of lib includes only the folders that it is said to use."""

import os
import re

from support import ROOT, InFolder


class Layers(InFolder):
    def check(self, line, status):
        for name in ("core", "plan", "reference/ops"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "reference/ops/conv.inc").write_text(f"#include <vector>\n{line}\n")
        settings = [f"-DLIB={self.folder}", "-DLAYER=reference", "-DUSES=core"]
        script = ROOT / "cmake/CheckIncludes.cmake"
        return self.call(os.environ["CMAKE"], *settings, "-P", script, status=status).stderr

    def test_its_own_headers_those_it_uses_and_libraries_pass(self):
        for header in ('"reference/ops/pool.hpp"', '"core/dims.hpp"', "<fmt/core.h>"):
            self.check(f"#include {header}", status=0)

    def test_no_spelling_of_another_folders_header_does(self):
        for line in (
            '#include "plan/op.hpp"',
            "  #  include <plan/op.hpp>",
            '#include "../../plan/op.hpp"',
            '#include "core/../plan/op.hpp"',
            '#include "./plan/op.hpp"',
            f'#include "{self.folder}/plan/op.hpp"',
            "#include HEADER",
            '#include "core/box.hpp"  // rows in [0, n);\n#include "plan/op.hpp"',
        ):
            with self.subTest(line):
                self.assertIn("lib/reference/ops/conv.inc", self.check(line, status=1))

    def test_no_two_headers_define_one_class(self):
        """The linker would silently give both the destructor of one."""
        places = {}
        for header in [*(ROOT / "lib").rglob("*.hpp"), *(ROOT / "apps").rglob("*.hpp")]:
            pattern = r"(?m)^(?:namespace ([\w:]+)|(?:struct|class) (\w+) (?:final )?[{:])"
            namespace = ""
            for opened, name in re.findall(pattern, header.read_text()):
                namespace = opened or namespace
                if name:
                    places.setdefault((namespace, name), set()).add(header)
        self.assertGreater(len(places), 100)
        self.assertEqual({name: found for name, found in places.items() if len(found) > 1}, {})
