"""The HTML report, in a real browser."""

import json
import re
import shutil
import unittest

from support import DISTOP, InFolder

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">"
CONV = {
    "op": "conv",
    "params": {"out_channels": 2, "kernel_size": 3, "padding": 1},
    "inputs": {"x": {"shape": [1, 1, 6, 6, 6], "partition": [1, 1, 2, 2, 2]}},
}


@unittest.skipUnless(shutil.which("chromium"), "Chromium is not installed")
class Page(InFolder):
    def rendered(self, cases, *flags, status=0):
        scenario = ["--scenario", "-", "--html", "page.html", "-q"]
        self.call(DISTOP, *flags, *scenario, input=json.dumps(cases), status=status)
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        browser += ["--disable-background-networking", f"--user-data-dir={self.folder}/profile"]
        dom = self.call(*browser, (self.folder / "page.html").as_uri()).stdout
        self.assertIn("<title>distop report</title>", dom)
        return dom[dom.index('<main id="cases">') : dom.index("</main>")]

    def test_a_failure_comes_first_with_its_errors_blocks_and_traffic(self):
        quiet = {"name": "alone", "op": "relu", "inputs": {"x": {"shape": [2]}}}
        main = self.rendered([quiet, {"name": HOSTILE, **CONV}], "--inject", "drop", status=1)
        self.assertEqual(re.findall(r'class="status (\w+)"', main), ["failed", "skipped"])
        self.assertNotIn("<img", main)
        for text in ("&lt;/script&gt;", "Errors in y", 'class="halo"', "dim 2: 3:6", "Traffic"):
            self.assertIn(text, main)

    def test_each_piece_is_drawn_and_axes_have_their_names(self):
        x = {"shape": [8, 10**9], "mesh": {"cp": 2, "tp": 2}, "spec": ["cp", "tp"]}
        for split, title, areas in [
            ("zigzag", "rank 0: [0:2+6:8, 0:250000000+750000000:1000000000]", 4),
            (["zigzag", "cyclic"], "rank 0: [0:2+6:8, 0:999999999 (1 in 2)]", 2),
        ]:
            main = self.rendered({"op": "relu", "inputs": {"x": {**x, "split": split}}}, "plan")
            self.assertEqual(main.count(f"<title>{title}</title>"), 2 * areas)
            self.assertIn("on {cp: 2, tp: 2}, dim 0 by cp, dim 1 by tp", main)

    def test_ten_thousand_cases_are_shown_a_page_at_a_time(self):
        many = {"op": "relu", "inputs": {"x": {"shape": [4], "partition": [2]}}}
        main = self.rendered({**many, "sweep": {"seed": list(range(10000))}}, "plan")
        self.assertEqual(main.count("<details"), 200)
