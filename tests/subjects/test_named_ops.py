import unittest

from support import Run


class NamedOps(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.result = Run("named_ops.py", "--cases", "40")

    def test_just_the_wrong_twins_fail(self):
        self.assertEqual(self.result.statuses(), self.result.statuses_by_name(), self.result.text)
        self.assertEqual(self.result.status, 1)

    def test_a_window_that_hid_nothing_makes_the_pass_inconclusive(self):
        self.assertIn("y", self.result["idle_window"]["inconclusive"])
        self.assertIn("window changed nothing in any case", self.result.text)
        self.assertFalse(self.result["no_window_right"].get("inconclusive"))
        self.assertFalse(self.result["local_causal_mask_right"].get("inconclusive"))

    def test_the_common_mistakes_are_named(self):
        causes = {
            "padding_row": "padding_idx",
            "weighted_mean": "sum of their weights",
            "local_positions": "start at 0 on each rank",
            "local_causal_mask": "queries start at 0",
            "across_documents": "the other documents",
            "no_window": "without the window gives, or at this length a window one wider",
            "no_window_at_one_length": "without the window gives.",
            "wider_window": "It is what a window one wider gives",
            "heads_in_turn": "repeat_interleave",
            "local_mean_square": "local block",
            "last_of_ties": "last of equal maxima",
        }
        for name, words in causes.items():
            self.assertIn(words, " ".join(self.result[f"{name}_wrong"]["diagnosis"]), name)
