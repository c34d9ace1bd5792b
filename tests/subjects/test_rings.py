import unittest

from support import Run


class Rings(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.result = Run("rings.py", "--cases", "25")

    def test_just_the_wrong_twins_fail(self):
        self.assertEqual(len(self.result.cases), 4, self.result.text)
        self.assertEqual(self.result.statuses(), self.result.statuses_by_name(), self.result.text)

    def test_the_mistakes_are_named(self):
        causes = {
            "contiguous_positions_wrong": "under zigzag a rank has two ranges",
            "unsummed_dk_wrong": "must be sent back and added",
        }
        for name, words in causes.items():
            self.assertIn(words, " ".join(self.result[name]["diagnosis"]), name)
