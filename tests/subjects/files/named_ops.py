"""The layers of models, sharded as users do it, against distop's ops. Each `_wrong` twin fails."""

import sys
from pathlib import Path

import distop
import torch
import torch.distributed as dist
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1] / "twins"))

from collectives import gathered, largest, sum_backward, sum_both_ways, sum_forward, summed
from twinning import twins

DTYPES = ["float32", "bfloat16"]


@twins(
    "ids[b, s]<v, w[v/tp, d] -> y[b, s, d]",
    reference="embedding",
    sizes={"v": [1, 3, 5000]},
    params={"padding_idx": [None, 2]},
    assume=lambda v, padding_idx: padding_idx is None or padding_idx < v,
    dtypes=DTYPES,
)
def padding_row(ids, w, ctx, padding_idx, wrong):
    rows = ctx.indices("w", 0)
    first = int(rows[0]) if len(rows) else 0
    own = (ids >= first) & (ids < first + len(rows))
    frozen = padding_idx - first if padding_idx in rows.tolist() and not wrong else None
    y = F.embedding(torch.where(own, ids - first, len(rows)), F.pad(w, (0, 0, 0, 1)), frozen)
    return sum_forward(y, ctx.group("tp"))


def token_losses(x, target, ctx, smoothing, classes):
    group = ctx.group("tp")
    x = x.float() - largest(x.float(), group)
    total = sum_forward(x.exp().sum(-1), group).log()
    picked = sum_forward((x * (target[:, None] == ctx.indices("x", 1))).sum(-1), group)
    mean = sum_forward(x.sum(-1) / classes, group)
    return total - (1 - smoothing) * picked - smoothing * mean


@twins(
    "x[t, v/tp], target[t]<v -> y[t]",
    reference="cross_entropy",
    params={"label_smoothing": [0, 0.1], "reduction": ["none"]},
    dtypes=DTYPES,
)
def local_smoothing(x, target, ctx, label_smoothing, wrong):
    classes = max(x.shape[1], 1) if wrong else ctx.shape("x")[1]
    return token_losses(x, target, ctx, label_smoothing, classes).to(x.dtype)


@twins(
    "x[t/dp, v], target[t/dp]<v, weight[v] -> y[]",
    reference="cross_entropy",
    params={"ignore_index": [-100, 0]},
    dtypes=DTYPES,
)
def weighted_mean(x, target, weight, ctx, ignore_index, wrong):
    group = ctx.group("dp")
    total = F.cross_entropy(x, target, weight.detach(), ignore_index=ignore_index, reduction="sum")
    counts = (torch.ones_like(weight) if wrong else weight)[target[target != ignore_index]]
    return sum_forward(total, group) / summed(counts.sum(), group)


@twins("x[b, h, s/cp:zigzag, 8] -> y[b, h, s/cp:zigzag, 8]", reference="rope", dtypes=DTYPES)
def local_positions(x, ctx, wrong):
    positions = torch.arange(x.shape[2]) if wrong else ctx.indices("x", 2)
    angles = torch.outer(positions.float(), 1 / 10000 ** (torch.arange(0, 8, 2) / 8)).repeat(1, 2)
    turned = torch.cat([-x[..., 4:], x[..., :4]], -1)
    return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)


def fused_on_gathered_keys(q, k, v, ctx, positions, causal=True, window=None):
    own, length = ctx.indices("k", 2), ctx.shape("k")[2]
    k, v = (gathered(each, own, length, ctx.group("cp"), dim=2) for each in (k, v))
    behind = positions[:, None] - torch.arange(length)
    seen = (behind.abs() < (window or length)) & ((behind >= 0) | (not causal))
    return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)


HEADS = "q[b, 4, s/cp, d], k[b, 2, s/cp, d], v[b, 2, s/cp, d] -> y[b, 4, s/cp, d]"


@twins(HEADS, reference="attention", params={"causal": [True], "window": [None, 3]}, dtypes=DTYPES)
def local_causal_mask(q, k, v, ctx, window, wrong):
    positions = torch.arange(q.shape[2]) if wrong else ctx.indices("q", 2)
    return fused_on_gathered_keys(q, k, v, ctx, positions, window=window)


@twins(HEADS, reference="attention", sizes={"s": 21}, params={"documents": [[9, 12]]})
def across_documents(q, k, v, ctx, documents, wrong):
    owners = torch.repeat_interleave(torch.tensor([21] if wrong else documents))
    k, v = (gathered(each, ctx.indices("k", 2), 21, ctx.group("cp"), dim=2) for each in (k, v))
    seen = owners[ctx.indices("q", 2), None] == owners
    return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)


@twins(HEADS, reference="attention", sizes={"s": range(15, 25)}, params={"window": [16]})
def no_window(q, k, v, ctx, window, wrong):
    window = None if wrong else window
    return fused_on_gathered_keys(q, k, v, ctx, ctx.indices("q", 2), False, window)


# A drawn length shrinks until ignoring the window gives the same as widening it by one.
@twins(HEADS, reference="attention", sizes={"s": 12}, params={"window": [3]})
def no_window_at_one_length(q, k, v, ctx, window, wrong):
    window = None if wrong else window
    return fused_on_gathered_keys(q, k, v, ctx, ctx.indices("q", 2), False, window)


@twins(HEADS, reference="attention", sizes={"s": 12}, params={"window": [3]})
def wider_window(q, k, v, ctx, window, wrong):
    return fused_on_gathered_keys(q, k, v, ctx, ctx.indices("q", 2), False, window + wrong)


# The default lengths end at 12.
@distop.sharded(HEADS, reference="attention", params={"window": [None, 12]})
def idle_window(q, k, v, ctx):
    return fused_on_gathered_keys(q, k, v, ctx, ctx.indices("q", 2), causal=False)


@twins(HEADS, reference="attention", dtypes=DTYPES)
def heads_in_turn(q, k, v, ctx, wrong):
    k, v = (t.repeat(1, 2, 1, 1) if wrong else t.repeat_interleave(2, 1) for t in (k, v))
    return fused_on_gathered_keys(q, k, v, ctx, ctx.indices("q", 2), causal=False)


@twins("x[b, d/tp], w[d/tp] -> y[b, d/tp]", reference="rms_norm", dtypes=DTYPES)
def local_mean_square(x, w, ctx, wrong):
    squares = x.float().square().sum(-1, keepdim=True)
    if wrong:
        mean = squares / x.shape[1]
    else:
        mean = sum_both_ways(squares, ctx.group("tp")) / ctx.shape("x")[1]
    return w * (x.float() * torch.rsqrt(mean + 1e-6)).to(x.dtype)


@twins("x[b, 6/tp, n] -> y[b, 6/tp, n]", reference="group_norm", params={"groups": [1, 2, 3]})
def cut_groups(x, ctx, groups, wrong):
    members = (ctx.indices("x", 1)[:, None] // (6 // groups) == torch.arange(groups)).to(x.dtype)

    def mean(terms):
        sums = terms.sum(2) @ members
        sums = sums if wrong else sum_both_ways(sums, ctx.group("tp"))
        return (sums @ members.T)[..., None] / (6 // groups * x.shape[2])

    centered = x - mean(x)
    return centered * torch.rsqrt(mean(centered.square()) + 1e-5)


@twins("x[b, s/cp] -> y[b, s/cp]", reference="cumsum", dtypes=DTYPES)
def neighbours_total(x, ctx, wrong):
    place = torch.tensor([ctx.index("cp")])
    totals = gathered(x.sum(1, keepdim=True), place, ctx.size("cp"), ctx.group("cp"), dim=1)
    first = max(ctx.index("cp") - 1, 0) if wrong else 0
    return x.cumsum(1) + totals[:, first : ctx.index("cp")].sum(1, keepdim=True)


@twins(
    "x[b, v/tp] -> y[b]",
    reference="argmax",
    params={"axis": [1]},
    fills={"x": "integer"},
    dtypes=DTYPES,
)
def last_of_ties(x, ctx, wrong):
    sign, group = -1 if wrong else 1, ctx.group("tp")
    places = torch.where(x == largest(x, group), sign * ctx.indices("x", 1), 1000)
    return sign * summed(F.pad(places, (0, 1), value=1000).amin(1), group, dist.ReduceOp.MIN)


@twins("x[n/dp, k] -> y[]", reference="vector_norm", dtypes=DTYPES)
def sum_of_norms(x, ctx, wrong):
    if wrong:
        return sum_forward(x.norm(), ctx.group("dp"))
    return sum_forward(x.float().square().sum(), ctx.group("dp")).sqrt().to(x.dtype)


@twins(
    "gate[t, e/ep], x[t, d], w[e/ep, d, h] -> y[t, h]",
    reference="einsum",
    params={"equation": ["te,td,edh->th"]},
    dtypes=DTYPES,
)
def unsummed_experts(gate, x, w, ctx, wrong):
    x = x if wrong else sum_backward(x, ctx.group("ep"))
    return sum_forward((gate.T[..., None] * (x @ w)).sum(0), ctx.group("ep"))


@twins("x[b, s/cp] -> y[b, s/cp]", reference="roll", params={"shift": [-1, 2], "axis": [1]})
def local_roll(x, ctx, shift, wrong):
    own = ctx.indices("x", 1)
    if wrong:
        return x.roll(shift, 1)
    return gathered(x, own, ctx.shape("x")[1], ctx.group("cp"), dim=1).roll(shift, 1)[:, own]


@distop.sharded(
    "x[n/dp, 512] -> y[n/dp, 512]",
    reference="silu",
    fills={"x": "wide"},
    dtypes=[*DTYPES, "float16"],
)
def sigmoid_that_overflows_to_zero(x):
    return F.silu(x)


@distop.sharded("x[n/dp, 512] -> y[n/dp, 512]", reference="cumsum", dtypes=["bfloat16"])
def scan_in_a_tree(x):
    for level in range(9):
        x = x + F.pad(x, (1 << level, 0))[:, :512]
    return x


@twins(
    "x[t, 200], target[t]<200, weight[200] -> y[]",
    reference="cross_entropy",
    sizes={"t": [128]},
    dtypes=["bfloat16"],
)
def loss_off_by_8_percent(x, target, weight, wrong):
    loss = F.cross_entropy(x, target, weight.detach())
    return loss + 0.08 * loss.detach() if wrong else loss
