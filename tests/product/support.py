import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DISTOP = os.environ["DISTOP"]


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def call(self, *command, status=0, **options):
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=240, **options
        )
        if status is not None:
            self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result
