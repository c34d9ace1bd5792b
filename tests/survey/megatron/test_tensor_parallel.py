"""Megatron-Core's tensor-parallel mappings, layers and loss. They take even cuts only."""

import functools

import distop
import torch
import torch.nn.functional as F
from megatron.core import ModelParallelConfig, parallel_state, tensor_parallel
from megatron.core.tensor_parallel import mappings

# The gathers make their buffers on this device, wherever their inputs lie.
torch.cuda.current_device = lambda: "cpu"

subject = functools.partial(distop.sharded, even=True)
CONFIG = {"use_cpu_initialization": True, "perform_initialization": False}


def group_of(ctx):
    """Megatron's own. It lasts, since a process always meets the same number of ranks."""
    if not parallel_state.is_initialized():
        parallel_state.initialize_model_parallel(ctx.size("tp"))
    return parallel_state.get_tensor_model_parallel_group()


def summand_of(replica, ctx):
    """Stands for the layer that follows, which sends each rank another gradient."""
    ranks = ctx.size("tp")
    return replica * (2 * (ctx.rank + 1) / (ranks * (ranks + 1)))


def mapping(signature, function):
    @subject(signature, reference=lambda x: x)
    def mapped(x, ctx):
        y = function(x, group=group_of(ctx))
        return summand_of(y, ctx) if signature.endswith("{tp}") else y

    return mapped


copy_to_tensor_model_parallel_region = mapping(
    "x[s, h] -> y[s, h]{tp}", mappings.copy_to_tensor_model_parallel_region
)
reduce_from_tensor_model_parallel_region = mapping(
    "x[s, h]{tp} -> y[s, h]", mappings.reduce_from_tensor_model_parallel_region
)
scatter_to_tensor_model_parallel_region = mapping(
    "x[s, h] -> y[s, h/tp]", mappings.scatter_to_tensor_model_parallel_region
)
gather_from_tensor_model_parallel_region = mapping(
    "x[s, h/tp] -> y[s, h]", mappings.gather_from_tensor_model_parallel_region
)
scatter_to_sequence_parallel_region = mapping(
    "x[s, h] -> y[s/tp, h]", mappings.scatter_to_sequence_parallel_region
)
gather_from_sequence_parallel_region = mapping(
    "x[s/tp, h] -> y[s, h]{tp}", mappings.gather_from_sequence_parallel_region
)
reduce_scatter_to_sequence_parallel_region = mapping(
    "x[s, h]{tp} -> y[s/tp, h]", mappings.reduce_scatter_to_sequence_parallel_region
)
all_gather_last_dim_from_tensor_parallel_region = mapping(
    "x[s, h/tp] -> y[s, h]{tp}", mappings.all_gather_last_dim_from_tensor_parallel_region
)
reduce_scatter_last_dim_to_tensor_parallel_region = mapping(
    "x[s, h]{tp} -> y[s, h/tp]", mappings.reduce_scatter_last_dim_to_tensor_parallel_region
)
all_to_all_sp2hp = mapping("x[s/tp, h] -> y[s, h/tp]", mappings.all_to_all_sp2hp)
all_to_all_hp2sp = mapping("x[s, h/tp] -> y[s/tp, h]", mappings.all_to_all_hp2sp)


def smoothed_cross_entropy(x, target, smoothing=0.0):
    """Megatron spreads `smoothing` over the other classes, and PyTorch over all."""
    classes = x.shape[1]
    spread = smoothing * classes / max(classes - 1, 1)
    return F.cross_entropy(x, target, reduction="none", label_smoothing=spread)


@subject("x[t, v/tp], target[t]<v -> loss[t]", smoothed_cross_entropy)
def vocab_parallel_cross_entropy(x, target, ctx, smoothing=0.0):
    group_of(ctx)
    return tensor_parallel.vocab_parallel_cross_entropy(x, target, smoothing)


# Tame logits: it takes the logarithm of probabilities, which underflow on wide ones.
vocab_parallel_cross_entropy_with_smoothing = subject(
    "x[t, v/tp], target[t]<v -> loss[t]",
    smoothed_cross_entropy,
    params={"smoothing": [0.1]},
    fills={"x": "normal"},
    assume=lambda v, tp: v > tp,  # it divides by zero if a rank has one class
)(vocab_parallel_cross_entropy)


@subject("ids[b, s]<v, w[v/tp, h] -> y[b, s, h]", F.embedding)
def VocabParallelEmbedding(ids, w, ctx):
    config = ModelParallelConfig(**CONFIG)
    layer = tensor_parallel.VocabParallelEmbedding(
        *ctx.shape("w"), init_method=None, config=config, tp_group=group_of(ctx)
    )
    return torch.func.functional_call(layer, {"weight": w}, ids)


@subject("x[s, b, k], w[n/tp, k], bias[n/tp] -> y[s, b, n/tp]", F.linear)
def ColumnParallelLinear(x, w, bias, ctx):
    n, k = ctx.shape("w")
    config = ModelParallelConfig(**CONFIG)
    layer = tensor_parallel.ColumnParallelLinear(
        k, n, config=config, init_method=None, tp_group=group_of(ctx)
    )
    return torch.func.functional_call(layer, {"weight": w, "bias": bias}, x)[0]


@subject("x[s, b, k/tp], w[n, k/tp], bias[n] -> y[s, b, n]", F.linear)
def RowParallelLinear(x, w, bias, ctx):
    n, k = ctx.shape("w")
    layer = tensor_parallel.RowParallelLinear(
        k,
        n,
        config=ModelParallelConfig(**CONFIG),
        init_method=None,
        bias=True,
        input_is_parallel=True,
        skip_bias_add=False,
        tp_group=group_of(ctx),
    )
    return torch.func.functional_call(layer, {"weight": w, "bias": bias}, x)[0]
