"""`distop check` on attention whose backward pass starts from a stored log-sum-exp."""

import json

import numpy as np
from checking import CheckTest


def scores(q, k):
    """In float32, one term after the other."""
    return np.cumsum(q[..., :, None, :] * k[..., None, :, :], -1)[..., -1]


class NewScores(CheckTest):
    def fused(self, fill, scale, shape=(512, 4, 2, 32)):
        """Dumps a case and submits its results. The backward pass adds from the other end."""
        inputs = {name: {"shape": shape, "fill": fill} for name in "qkv"}
        self.dump({"op": "attention", "params": {"scale": scale}, "inputs": inputs})
        q, k, v, dy = (np.float32(self.whole(name)) for name in ("q", "k", "v", "dy"))
        scale = np.float32(scale)
        first = scale * scores(q, k)
        top = first.max(-1, keepdims=True)
        total = np.exp(first - top).sum(-1, keepdims=True)
        y = np.exp(first - top) / total @ v
        with np.errstate(over="ignore", invalid="ignore"):
            p = np.exp(scale * scores(q[..., ::-1], k[..., ::-1]) - (top + np.log(total)))
            ds = scale * p * (dy @ v.swapaxes(2, 3) - (dy * y).sum(-1, keepdims=True))
            results = {
                "y": y,
                "dq": ds @ k,
                "dk": ds.swapaxes(2, 3) @ q,
                "dv": p.swapaxes(2, 3) @ dy,
            }
        for name, result in results.items():
            self.submit(name, [result])
        return results

    def test_large_terms_that_cancel_raise_no_false_alarm_and_hide_no_fault(self):
        dv = self.fused("wide", 0.25)["dv"]
        self.assertNotIn("dv", self.check()["inconclusive"])
        self.submit("dv", [dv * np.float32(1.01)])
        self.failure("dv")

    def test_a_thousandth_in_one_element_of_a_gradient_fails(self):
        results = self.fused("normal", 0.25)
        self.assertEqual(self.check()["inconclusive"], [])
        for name in ("dq", "dk", "dv"):
            wrong = results[name].copy()
            wrong[3, 2, 1, 0] += 1e-3 * wrong.std()
            self.submit(name, [wrong])
            self.assertEqual(self.failure(name)["worst"]["index"], [3, 2, 1, 0])
            self.submit(name, [results[name]])

    def test_half_of_a_gradient_fails_or_is_inconclusive(self):
        verdicts = set()
        for scale in (0.25, 1, 1.5, 2, 2.5, 3):
            dv = self.fused("offset", scale, shape=(1, 1, 2, 128))["dv"]
            self.submit("dv", [dv / 2])
            done = self.distop("check", "--against", "dump", "--strict", "--json", "-", status=1)
            (check,) = (
                c for c in json.loads(done.stdout)["cases"][0]["checks"] if c["tensor"] == "dv"
            )
            verdicts.add(check["inconclusive"].split()[0] if check["passed"] else "failed")
        self.assertLessEqual({"failed", "half"}, verdicts)

    def test_a_huge_key_that_no_query_sees_hides_no_fault(self):
        k = np.float32([[[[1, 2], [-2, 1], [1e9, 1e9]]]])
        inputs = {"q": {"shape": [1, 1, 2, 2]}, "k": {"values": k.tolist()}}
        self.dump({"op": "attention", "params": {"causal": True}, "inputs": inputs})
        self.submit_own("y", "dq", "dk")
        self.submit_own("dv", factor=1.001)
        self.failure("dv")

    def test_weights_that_overflow_leave_the_gradients_inconclusive(self):
        results = self.fused("normal", 1e9)
        self.assertFalse(np.isfinite(results["dv"]).all())
        self.assertLessEqual({"dq", "dk", "dv"}, set(self.check()["inconclusive"]))
