"""The HTML report, in a real browser."""

import json
import re
import shutil
import unittest

from support import DISTOP, ROOT, InFolder

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\">"
CONV = {
    "op": "conv",
    "params": {"out_channels": 2, "kernel_size": 3, "padding": 1},
    "inputs": {"x": {"shape": [1, 1, 6, 6, 6], "partition": [1, 1, 2, 2, 2]}},
}


@unittest.skipUnless(shutil.which("chromium"), "Chromium is not installed")
class Page(InFolder):
    def rendered(self, cases, *flags, status=0, then=""):
        """`then` is a script that does what a user would, once the page has loaded."""
        scenario = ["--scenario", "-", "--html", "page.html", "-q"]
        self.call(DISTOP, *flags, *scenario, input=json.dumps(cases), status=status)
        with (self.folder / "page.html").open("a") as page:
            page.write(f"<script>{then}</script>")
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        browser += ["--disable-background-networking", f"--user-data-dir={self.folder}/profile"]
        dom = self.call(*browser, (self.folder / "page.html").as_uri()).stdout
        self.assertIn("<title>distop report</title>", dom)
        self.overview = dom[dom.index('<div id="overview">') : dom.index("<nav>")]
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

    def test_a_chain_is_its_steps_and_a_click_shows_a_ranks_halo(self):
        unet = json.loads((ROOT / "docs/examples/unet.json").read_text())
        click = "document.querySelectorAll('.step')[2].click();"
        click += "document.querySelector('.block').dispatchEvent(new Event('click'));"
        main = self.rendered(unet, "plan", then=click)
        self.assertEqual(len(re.findall(r'<button class="step', main)), 26)
        self.assertEqual(main.count('class="edge"'), 13)
        self.assertIn("Step 2: conv_2 = conv(relu_1, conv_2_w, conv_2_b)", main)
        self.assertIn("[32, 32, 3, 3], whole on 128 ranks", main)
        # Rank 0 lies at the pole, and its western neighbour at the other end of the globe.
        labels = re.findall(r'<text class="(?:large|strong)"[^>]*>(.*?)<', main)
        north = ["padding", "1 along dim 2: padding", "padding"]
        west, east = (["1 along", "dim 3:", f"rank {rank}"] for rank in (15, 1))
        south = ["rank 31", "1 along dim 2: rank 16", "rank 17"]
        block = ["rank 0", "1 \u00d7 32 \u00d7 91 \u00d7 90"]
        self.assertEqual(labels, north + west + block + east + south)

    def test_a_search_is_compared_and_a_click_on_a_row_opens_its_case(self):
        click = "document.querySelectorAll('.comparison tbody tr')[1].click()"
        main = self.rendered({"name": HOSTILE, **CONV}, "plan", "--search", "2", then=click)
        self.assertIn("the best of 3 partitions", self.overview)
        self.assertNotIn("<img", self.overview)
        rows = re.findall(r"<td>(partition=.*?)</td>", self.overview)
        self.assertEqual(len(rows), 3)
        self.assertEqual(re.findall(r"\[(partition=.*?\])\]", main), [rows[1]])

    def test_an_expected_failure_says_why(self):
        main = self.rendered({**CONV, "xfail": "short halo"}, "--inject", "drop")
        self.assertEqual(re.findall(r'class="status (\w+)"', main), ["xfailed"])
        self.assertIn("expected to fail: short halo", main)
