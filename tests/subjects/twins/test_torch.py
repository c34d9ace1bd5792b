"""Faults that users report of code on torch.distributed."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from collectives import gathered, largest, sum_backward, sum_both_ways, sum_forward, summed
from twinning import twins

ROW = "x[b, k/tp], w[n, k/tp] -> y[b, n]"


@twins(ROW, reference=F.linear)
def missing_sum(x, w, ctx, wrong):
    y = x @ w.T
    return y if wrong else sum_forward(y, ctx.group("tp"))


@twins(ROW, reference=lambda x, w: x @ w.T)
def doubled_sum(x, w, ctx, wrong):
    y = sum_forward(x @ w.T, ctx.group("tp"))
    return sum_forward(y, ctx.group("tp")) if wrong else y


@twins(ROW, reference=lambda x, w: x @ w.T, dtypes=["float32", "bfloat16", "float64"])
def doubled_gradient(x, w, ctx, wrong):
    return (sum_both_ways if wrong else sum_forward)(x @ w.T, ctx.group("tp"))


@twins("x[b, k], w[n/tp, k] -> y[b, n/tp]", reference="linear")
def missing_gradient_sum(x, w, ctx, wrong):
    return (x if wrong else sum_backward(x, ctx.group("tp"))) @ w.T


@twins("x[b, k/tp], w[n, k/tp], bias[n] -> y[b, n]", reference="linear")
def bias_on_every_rank(x, w, bias, ctx, wrong):
    if wrong:
        return sum_forward(F.linear(x, w, bias), ctx.group("tp"))
    return sum_forward(F.linear(x, w), ctx.group("tp")) + bias


@twins("x[b/dp, k/tp], w[n, k/tp] -> y[b/dp, n]", reference=F.linear, grads={"w": "[n, k/tp]{dp}"})
def wrong_group(x, w, ctx, wrong):
    """The default group is the right one as long as only tp has several ranks."""
    return sum_forward(x @ w.T, None if wrong and ctx.size("tp") > 1 else ctx.group("tp"))


@twins("x[b/dp, k], t[b/dp, k] -> y[]", reference=F.mse_loss)
def local_count(x, t, ctx, wrong):
    total = ((x - t) ** 2).sum()
    count = max(x.numel(), 1) * ctx.size("dp") if wrong else ctx.shape("x")[0] * x.shape[1]
    return sum_forward(total / count, ctx.group("dp"))


def with_positions(x, positions):
    return x * torch.cos(positions.to(x.dtype))[:, None]


@twins("x[s/cp, d] -> y[s/cp, d]", reference=lambda x: with_positions(x, torch.arange(len(x))))
def local_position(x, ctx, wrong):
    return with_positions(x, torch.arange(len(x)) if wrong else ctx.indices("x", 0))


@twins(
    "x[s/cp:zigzag, d] -> y[s/cp:zigzag, d]",
    reference=lambda x: with_positions(x, torch.arange(len(x))),
    even=True,
)
def contiguous_under_zigzag(x, ctx, wrong):
    contiguous = ctx.index("cp") * len(x) + torch.arange(len(x))
    return with_positions(x, contiguous if wrong else ctx.indices("x", "s"))


@twins("ids[b]<v, table[v/tp, d] -> y[b, d]", reference=F.embedding)
def equal_shards(ids, table, ctx, wrong):
    rows = ctx.indices("table", 0)
    if wrong:
        rows = ctx.index("tp") * len(table) + torch.arange(len(table))
    return sum_forward((ids[:, None] == rows).to(table.dtype) @ table, ctx.group("tp"))


@twins(
    "x[b, c, s/cp], w[o, c, k] -> y[b, o, s/cp]",
    reference=lambda x, w: F.conv1d(x, w, padding=w.shape[2] // 2),
    sizes={"k": [1, 3, 5]},
    assume=lambda s, cp: -(-s // cp) * (cp - 1) < s,
    grads={"w": "[o, c, k]{cp}"},
)
def next_neighbour_only(x, w, ctx, wrong):
    own, length, width = ctx.indices("x", 2), ctx.shape("x")[2], w.shape[2] // 2
    whole = gathered(x, own, length, ctx.group("cp"), dim=2)
    if wrong:
        owner = torch.arange(length) // -(-length // ctx.size("cp"))
        whole = whole * ((owner - ctx.index("cp")).abs() <= 1)
    return F.conv1d(F.pad(whole, (width, width))[..., own[0] : own[-1] + 1 + 2 * width], w)


@twins("x[b, v/tp] -> y[b, v/tp]", reference=lambda x: x.softmax(-1))
def overflow(x, ctx, wrong):
    exp = (x if wrong else x - largest(x, ctx.group("tp"))).exp()
    return exp / sum_both_ways(exp.sum(-1, keepdim=True), ctx.group("tp"))


@twins("x[b, v/tp], target[b]<v -> loss[]", reference=F.cross_entropy)
def local_maximum(x, target, ctx, wrong):
    group = ctx.group("tp")
    shift = largest(x, group)
    if wrong and x.shape[1] > 0:
        shift = x.detach().amax(-1, keepdim=True)
    x = x - shift
    picked = (x * (target[:, None] == ctx.indices("x", 1))).sum(-1)
    return (sum_forward(x.exp().sum(-1), group).log() - sum_forward(picked, group)).mean()


@twins("x[b/dp, k] -> y[k]", reference=lambda x: x.sum(0))
def empty_rank_skips(x, ctx, wrong):
    if wrong and len(x) == 0:
        return x.sum(0)
    return sum_forward(x.sum(0), ctx.group("dp"))


@twins("x[b, d/tp] -> y[b, d/tp]", reference=lambda x: F.layer_norm(x, x.shape[1:]))
def local_statistics(x, ctx, wrong):
    def mean(values):
        total = sum_both_ways(values.sum(-1, keepdim=True), ctx.group("tp"))
        return total / ctx.shape("x")[1]

    centred = x - mean(x)
    variance = (centred**2).mean(-1, keepdim=True) if wrong else mean(centred**2)
    return centred * (variance + 1e-5).rsqrt()


@twins("x[s/sp, d], g[d] -> y[s/sp, d]", reference=lambda x, g: F.rms_norm(x, g.shape, g, 1e-6))
def unsummed_norm_weight(x, g, ctx, wrong):
    g = g if wrong else sum_backward(g, ctx.group("sp"))
    return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt() * g


@twins("x[b/dp, k] -> y[k]", reference=lambda x: x.sum(0))
def unrecorded_collective(x, ctx, wrong):
    return (summed if wrong else sum_forward)(x.sum(0), ctx.group("dp"))


@twins("x[b/dp, h, d] -> y[b/dp, n]", reference=lambda x: x.flatten(1))
def view_of_transposed(x, wrong):
    shape = (len(x), x.shape[1] * x.shape[2])
    return x.view(shape) if wrong else x.reshape(shape)


@twins("x[n/dp] -> y[n]", reference=lambda x: x, grads={"x": None})
def gather_of_uneven(x, ctx, wrong):
    length, ranks = ctx.shape("x")[0], ctx.size("dp")
    padded = F.pad(x, (0, -(-length // ranks) - len(x)))
    parts = [torch.empty_like(padded) for _ in range(ranks)]
    dist.all_gather(parts, padded, group=ctx.group("dp"))
    return torch.cat(parts) if wrong else torch.cat(parts)[:length]


def attention(q, k, v, causal):
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal)[0]


@twins(
    "q[s/cp, d], k[s/cp, d], v[s/cp, d] -> y[s/cp, d]",
    reference=attention,
    params={"causal": [False, True]},
)
def local_causal_mask(q, k, v, ctx, causal, wrong):
    own, length = ctx.indices("q", 0), ctx.shape("q")[0]
    k, v = (gathered(each, own, length, ctx.group("cp")) for each in (k, v))
    scores = q @ k.T / q.shape[1] ** 0.5
    if causal:
        rows = torch.arange(len(q)) if wrong else own
        scores = scores.masked_fill(rows[:, None] < torch.arange(length), -torch.inf)
    return scores.softmax(-1) @ v
