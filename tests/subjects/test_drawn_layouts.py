import shlex
import unittest

from support import Run, call


class DrawnLayouts(unittest.TestCase):
    def test_dtensor_doubles_the_gradient_of_mse_loss_and_nothing_else_fails(self):
        result = Run("frameworks.py", "--cases", "25")
        statuses = {"mse": "failed", "matmul": "passed", "softmax": "passed"}
        self.assertEqual(result.statuses(), statuses, result.text)
        mse = result["mse"]
        self.assertEqual(mse["smallest"]["sizes"], {"m": 2, "n": 1, "mesh0": 2})
        self.assertIn("dx, dt: It is 2 times the right result", mse["diagnosis"][0])
        self.assertIn("It is 2 times the right result", call(*shlex.split(mse["repro"])).stdout)
