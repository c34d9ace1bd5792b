import shlex
import unittest

from support import Run, call


class DrawnLayouts(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.result = Run("frameworks.py", "--cases", "25")

    def test_only_the_wrong_fail(self):
        passing = [
            "matmul",
            "softmax",
            "refuses_every_cut",
            "masked",
            "documented",
            "causal",
            "uneven",
        ]
        statuses = {"mse": "failed", "drops_the_remainder": "failed"} | dict.fromkeys(
            passing, "passed"
        )
        self.assertEqual(self.result.statuses(), statuses, self.result.text)

    def test_a_pass_on_replicas_alone_is_inconclusive(self):
        self.assertEqual(self.result["refuses_every_cut"]["inconclusive"], ["dx", "y"])
        self.assertIn("refused every case with a tensor that is cut", self.result.text)

    def test_jax_gets_uneven_cuts_only_if_it_asks(self):
        self.assertEqual(set(self.result["softmax"]["cuts"]), {"none", "even"})
        self.assertEqual(set(self.result["uneven"]["cuts"]), {"even", "uneven", "empty"})

    def test_dtensor_doubles_the_gradient_of_mse_loss(self):
        mse = self.result["mse"]
        self.assertEqual(mse["smallest"]["sizes"], {"m": 2, "n": 1, "mesh0": 2})
        self.assertIn("dx, dt: It is 2 times the right result", mse["diagnosis"][0])
        self.assertIn("It is 2 times the right result", call(*shlex.split(mse["repro"])).stdout)
