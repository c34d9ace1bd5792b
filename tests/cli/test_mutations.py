"""`distop check` passes right programs and catches faults: the quick part of the mutation suite."""

import re
import sys

from support import DISTOP, ROOT, DistopTest

SUMMARY = re.compile(
    r"^(\w+): (\d+) right trials, (\d+) false alarms\n.*\n +(\d+) fault trials, (\d+) caught",
    re.MULTILINE,
)


class Mutations(DistopTest):
    def mutations(self, *arguments, **options):
        script = ROOT / "scripts" / "mutations.py"
        return self.execute([sys.executable, script, "--distop", DISTOP, *arguments], **options)

    def test_right_programs_pass_and_faults_are_caught(self):
        summaries = SUMMARY.findall(self.mutations("--quick").stdout)
        self.assertEqual([dtype for dtype, *_ in summaries], ["float32", "float16", "bfloat16"])
        for dtype, *counts in summaries:
            with self.subTest(dtype):
                right, false_alarms, faults, caught = map(int, counts)
                self.assertGreaterEqual(right, 40)
                self.assertEqual(false_alarms, 0)
                self.assertGreaterEqual(faults, 80)
                self.assertGreater(caught, faults / 2)

    def test_a_run_that_judges_nothing_fails(self):
        self.assertIn("No program matches", self.mutations("--only", "none", status=1).stderr)
        self.assertIn("Nothing was judged", self.mutations("--seeds", "0", status=1).stderr)
