"""Dumps a case, and plays the other program of `distop check` in NumPy."""

import json

import numpy as np
from support import DistopTest, case, cut, placed

ROWS = case("tanh", cut([8, 3], [4, 1]))
LINEAR = case("linear", placed([6, 4], [2], "S0"), {"out_features": 3, "bias": False})
BLUR = case("avg_pool", cut([1, 1, 12], [1, 1, 2]), {"kernel_size": 3, "stride": 1, "padding": 1})


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


class CheckTest(DistopTest):
    def dump(self, source):
        self.case = self.folder / self.one(source, "--dump", "dump")["dump"]

    def blocks(self, name):
        paths = sorted(self.case.glob(f"{name}.rank*.npy"), key=lambda p: (len(p.name), p.name))
        return [np.load(path) for path in paths]

    def submit(self, name, blocks):
        for rank, block in enumerate(blocks):
            np.save(self.case / "results" / f"{name}.rank{rank}.npy", block)

    def whole(self, name):
        return np.float64(np.load(self.case / f"{name}.npy"))

    def submit_own(self, *names, factor=1):
        for name in names:
            self.submit(name, [factor * block for block in self.blocks(name)])

    def submit_tanh(self):
        y = [np.tanh(x) for x in self.blocks("x")]
        self.submit("y", y)
        self.submit("dx", [dy * (1 - v * v) for dy, v in zip(self.blocks("dy"), y, strict=True)])
        return y

    def submit_linear(self):
        """Leaves the gradient of w as each rank computed it, and returns those summands."""
        ranks = list(zip(self.blocks("x"), self.blocks("w"), self.blocks("dy"), strict=True))
        self.submit("y", [x @ w.T for x, w, _ in ranks])
        self.submit("dx", [dy @ w for _, w, dy in ranks])
        dw = [dy.T @ x for x, _, dy in ranks]
        self.submit("dw", dw)
        return dw

    def check(self, *flags, status=0):
        done = self.distop("check", "--against", "dump", *flags, "--json", "-", status=status)
        return json.loads(done.stdout)["cases"][0]

    def failure(self, tensor):
        (check,) = [c for c in self.check(status=1)["checks"] if not c["passed"]]
        self.assertEqual(check["tensor"], tensor)
        return check
