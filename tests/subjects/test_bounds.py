import unittest

from support import Run


class CalibratedBounds(unittest.TestCase):
    maxDiff = None

    def test_sound_arithmetic_passes_in_every_dtype(self):
        result = Run("bounds.py", "--exclude", "*_wrong", "--strict", "--cases", "60")
        self.assertEqual(set(result.statuses().values()), {"passed"}, result.text)
        self.assertGreater(min(case["judged"] for case in result.cases.values()), 50)

    def test_fused_attention_passes_where_its_softmax_is_saturated(self):
        for seed, sizes in [("1", "s=6,d=2,tp=1"), ("3", "s=2,d=11,tp=1")]:
            flags = ["--seed", seed, "--sizes", sizes, "--cases", "500"]
            result = Run("bounds.py::fused_attention", *flags)
            self.assertEqual(result.status, 0, result.text)

    def test_a_thousandth_of_the_scale_in_one_element_fails_on_the_default_fill(self):
        result = Run("bounds.py", "--filter", "*_wrong", "--cases", "6")
        self.assertEqual(set(result.statuses().values()), {"failed"}, result.text)
        self.assertEqual([c for c in result.cases.values() if "fill" in c["smallest"]], [])
