"""Sound ways to compute a result, in every dtype, and the same with one element 0.1% off."""

import sys
from pathlib import Path

import distop
import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1] / "twins"))
from collectives import gathered, largest, sum_backward, sum_both_ways, sum_forward

DTYPES = ["float32", "bfloat16", "float16", "float64"]


def nudged(x):
    error = torch.zeros(x.numel(), dtype=x.dtype)
    if x.numel():
        error[-1] = 1e-3 * x.detach().abs().max()
    return x + error.view(x.shape)


def with_nudged_gradient(x):
    x = x.view_as(x)
    x.register_hook(nudged)
    return x


def sound(signature, reference, sizes=None, **arguments):
    """The wrong ones run on one rank, where a block's scale is the tensor's."""

    def make(function):
        def subject(f, **more):
            return distop.sharded(signature, reference, **arguments, **more)(f)

        def output(*inputs, ctx):
            return nudged(function(*inputs, ctx))

        def gradient(x, *others, ctx):
            return function(with_nudged_gradient(x), *others, ctx)

        one_rank = {**(sizes or {}), "tp": 1}
        globals()[function.__name__ + "_output_wrong"] = subject(output, sizes=one_rank)
        globals()[function.__name__ + "_gradient_wrong"] = subject(gradient, sizes=one_rank)
        return subject(function, sizes=sizes, dtypes=DTYPES)

    return make


def total(x, ctx):
    return sum_both_ways(x.sum(-1, keepdim=True), ctx.group("tp"))


def wide(x):
    return x if x.dtype == torch.float64 else x.float()


@sound("x[b, k/tp], w[n, k/tp] -> y[b, n]", F.linear, sizes={"k": [1, 5, 300, 4096]})
def product(x, w, ctx):
    return sum_forward(x.flip(1) @ w.flip(1).T, ctx.group("tp"))


@sound("x[b, v/tp] -> y[b, v/tp]", lambda x: x.softmax(-1))
def softmax(x, ctx):
    exp = (wide(x) - largest(x, ctx.group("tp"))).exp()
    return (exp / total(exp, ctx)).to(x.dtype)


@sound("x[b, v/tp] -> y[b, v/tp]", lambda x: x.log_softmax(-1))
def log_softmax(x, ctx):
    shifted = wide(x) - largest(x, ctx.group("tp"))
    return (shifted - total(shifted.exp(), ctx).log()).to(x.dtype)


@sound("x[b, v/tp], target[b]<v -> loss[]", F.cross_entropy)
def cross_entropy(x, target, ctx):
    group = ctx.group("tp")
    shifted = wide(x) - largest(x, group)
    picked = (shifted * (target[:, None] == ctx.indices("x", 1))).sum(-1)
    losses = sum_forward(shifted.exp().sum(-1), group).log() - sum_forward(picked, group)
    return losses.mean().to(x.dtype)


@sound("x[b, d/tp] -> y[b, d/tp]", lambda x: F.layer_norm(x, x.shape[1:]))
def layer_norm(x, ctx):
    x, dtype, count = wide(x), x.dtype, ctx.shape("x")[1]
    centred = x - total(x, ctx) / count
    return (centred * (total(centred**2, ctx) / count + 1e-5).rsqrt()).to(dtype)


@sound("x[b, d], u[h/tp, d], w[d, h/tp] -> y[b, d]", lambda x, u, w: F.relu(x @ u.T) @ w.T)
def perceptron(x, u, w, ctx):
    group = ctx.group("tp")
    return sum_forward(F.relu(sum_backward(x, group) @ u.T) @ w.T, group)


def attention_of(q, k, v):
    return (q @ k.T / q.shape[1] ** 0.5).softmax(-1) @ v


@sound("q[s/tp, d], k[s/tp, d], v[s/tp, d] -> y[s/tp, d]", attention_of)
def fused_attention(q, k, v, ctx):
    own, length = ctx.indices("q", 0), ctx.shape("q")[0]
    q, k, v = (gathered(each, own, length, ctx.group("tp"))[None, None] for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v)[0, 0, own]


@sound("q[s/tp, d], k[s/tp, d], v[s/tp, d] -> y[s/tp, d]", attention_of)
def ring_attention(q, k, v, ctx):
    """Merges one key at a time, by log-sum-exp."""
    own, length = ctx.indices("q", 0), ctx.shape("q")[0]
    k, v = (gathered(wide(each), own, length, ctx.group("tp")) for each in (k, v))
    scores = wide(q) @ k.T / q.shape[1] ** 0.5
    y, lse = v[:1].expand(len(q), -1), scores[:, :1]
    for key in range(1, length):
        score = scores[:, key : key + 1]
        merged = torch.logaddexp(lse, score)
        y, lse = (lse - merged).exp() * y + (score - merged).exp() * v[key], merged
    return (y + 0 * scores.sum(-1, keepdim=True)).to(q.dtype)


@sound("x[b, v/tp] -> y[b, v/tp]", lambda x: x.softmax(-1))
def softmax_by_logsumexp(x, ctx):
    shift = largest(wide(x), ctx.group("tp"))
    lse = shift + total((wide(x) - shift).exp(), ctx).log()
    return (wide(x) - lse).exp().to(x.dtype)
