import json
import shlex
import unittest

from support import Run, call


class Arguments(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.result = Run("arguments.py", "--cases", "40")

    def test_just_the_wrong_subjects_fail(self):
        self.assertEqual(self.result.statuses(), self.result.statuses_by_name())
        self.assertEqual(self.result.status, 1)

    def test_a_failure_names_its_param_its_dtype_or_its_scenario(self):
        self.assertEqual(self.result["param_wrong"]["smallest"]["params"], {"act": "sin"})
        self.assertIn("It fails only where act = sin.", self.result["param_wrong"]["diagnosis"])
        self.assertEqual(self.result["dtype_wrong"]["smallest"]["dtype"], "bfloat16")
        self.assertEqual(self.result["pool_without_halo_wrong"]["smallest"]["case"], "overlapping")

    def test_a_named_op_brings_its_diagnoses(self):
        self.assertIn("halo exchange", self.result["pool_without_halo_wrong"]["diagnosis"][0])

    def test_the_rerun_line_meets_the_same_case(self):
        for name in ["param_wrong", "dtype_wrong"]:
            case = self.result[name]
            again = call(*shlex.split(case["repro"]), "--json", "-")
            self.assertEqual(again.returncode, 1)
            self.assertEqual(json.loads(again.stdout)["cases"][0]["smallest"], case["smallest"])
