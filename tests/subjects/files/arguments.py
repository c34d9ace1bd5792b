"""Each argument of `sharded` at work. A name that ends in `_wrong` must fail, and no other."""

import distop
import torch
import torch.distributed as dist
import torch.nn.functional as F

SAME = "x[n/tp] -> y[n/tp]"


@distop.sharded(
    "x[a, b/tp, 3] -> y[a, b/tp, 3]",
    reference=lambda x, power: x**power,
    sizes={"a": [5, 7], "b": range(2, 30), "tp": [2, 3]},
    params={"power": [1, 2, 3]},
    assume=lambda b, power: b > 3 * power,
    even=True,
)
def keeps_to_the_sizes(x, ctx, power):
    a, b, three = ctx.shape("y")
    assert a in (5, 7) and three == 3 and 3 * power < b < 30
    assert dist.get_world_size() == ctx.size("tp") in (2, 3) and b % ctx.size("tp") == 0
    return x**power


@distop.sharded("x[s/cp/tp, d] -> y[s/cp/tp, d]", reference=lambda x: x)
def knows_its_place(x, ctx):
    assert ctx.rank == dist.get_rank() == ctx.index("cp") * ctx.size("tp") + ctx.index("tp")
    assert dist.get_rank(ctx.group("cp")) == ctx.index("cp")
    assert ctx.mesh.mesh_dim_names == ("cp", "tp")
    assert ctx.indices("y", 0).dtype == torch.int64 and len(ctx.indices("y", 0)) == len(x)
    return x


@distop.sharded(SAME, reference=lambda x, act: act(x), params={"act": [torch.tanh, torch.sin]})
def param_wrong(x, act):
    return torch.tanh(x)


@distop.sharded(SAME, reference=torch.log, fills={"x": lambda x: x.abs() + 1})
def filled(x):
    assert (x >= 1).all()
    return x.log()


@distop.sharded(SAME, reference=torch.sin, dtypes=["float32", torch.bfloat16])
def dtype_wrong(x):
    return (x.cos if x.dtype == torch.bfloat16 else x.sin)()


@distop.sharded(SAME, reference=torch.sin, atol=0.02, rtol=0)
def tolerant(x):
    return x.sin() + 0.01


@distop.sharded(SAME, reference=torch.sin, atol=0.005, rtol=0)
def tolerance_wrong(x):
    return x.sin() + 0.01


@distop.sharded("x[b, k/tp] -> y[b]{tp}, largest[b, k/tp]", reference=lambda x: (x.sum(1), x > 0))
def partial_and_mask(x):
    return x.sum(1), x > 0


@distop.sharded(SAME, reference=lambda x: x.mul_(2).relu_())
def in_place(x):
    x *= 2
    return F.relu(x, inplace=True)


@distop.sharded("x[b/dp, k], w[k] -> y[b/dp, k]", reference="mul")
def reduces_in_a_hook(x, w):
    w.register_post_accumulate_grad_hook(lambda leaf: dist.all_reduce(leaf.grad))
    return x * w


@distop.sharded(SAME, reference=torch.relu, params={"fused": [False, True]})
def own_param(x, fused):
    return x.relu() if fused else x * (x > 0)


@distop.sharded("x[b/dp, m, n] -> y[b/dp, m, n]", reference=torch.softmax, params={"dim": [1, 2]})
def shared_param(x, dim):
    return x.softmax(dim)


def masked(x, rows):
    return x.masked_fill(rows[:, None] < torch.arange(x.shape[1]), -torch.inf)


masking = distop.sharded("x[s/cp, s] -> y[s/cp, s]", lambda x: masked(x, torch.arange(len(x))))
mask = masking(lambda x, ctx: masked(x, ctx.indices("x", 0)))
mask_wrong = masking(lambda x: masked(x, torch.arange(len(x))))


@distop.sharded("x[n/tp] -> y[n/tp]", reference=lambda x: x, grads={"x": None})
def same_random_numbers_wrong(x):
    own = torch.rand(())
    return x + (summed(own, dist.ReduceOp.MAX) - own)


@distop.sharded(
    "ids[b]<v, w[v/tp] -> y[b]{tp}", lambda ids, w: w[ids], sizes={"v": 6000}, grads={"w": None}
)
def first_row_of_a_block_wrong(ids, w, ctx):
    rows = ids - ctx.index("tp") * len(w)
    is_here = ((rows > 0) | (ids == 0)) & (rows < len(w))
    return w[rows * is_here] * is_here


def all_reduce_case(ranks):
    return {"op": "all_reduce", "inputs": {"x": {"local_shape": [2, 3], "partition": [ranks]}}}


def summed(x, op):
    x = x.clone()
    dist.all_reduce(x, op)
    return x


collective = distop.sharded(
    reference="all_reduce", cases=[all_reduce_case(2), all_reduce_case(3)], grads={"x": None}
)
all_reduce = collective(lambda x: summed(x, dist.ReduceOp.SUM))
all_reduce_wrong = collective(lambda x: summed(x, dist.ReduceOp.MAX))


@distop.sharded(reference="max_pool", cases="pooling.json")
def pool_without_halo_wrong(x, kernel_size, stride, padding):
    return F.max_pool1d(x, kernel_size, stride, padding)


HALO = {"params": {"halo": 1}, "inputs": {"x": {"shape": [7], "partition": [3]}}}


@distop.sharded(reference="halo_exchange", cases=HALO, grads={"x": None})
def halo(x, ctx):
    own = ctx.indices("x", 0)
    whole = summed(torch.zeros(7).index_copy(0, own, x), dist.ReduceOp.SUM)
    return F.pad(whole, (1, 1))[own[0] : own[-1] + 3]


halo_wrong = distop.sharded(reference="halo_exchange", cases=HALO)(lambda x: F.pad(x, (1, 1)))
