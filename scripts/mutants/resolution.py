"""The resolution that `distop check` reports for typical cases on 8 ranks, as a table."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .activations import activation_case
from .attention import attention_case
from .catalogue import one_op, placed
from .collectives import all_reduce_case
from .dumps import Json, by_tensor, check, dump_cases, submit
from .losses import loss_case
from .networks import convnet_case, mlp_case
from .norms import batch_case, layer_case
from .products import row_parallel_case
from .softmaxes import logsumexp_case, softmax_case
from .windows import WINDOW

RANKS = 8
IMAGES = {"x": placed("S2", 2, 8, 64, 64)}
TOKENS = {name: placed("S2", 1, 4, 256, 64) for name in "qkv"}
CHANNELS = {"x": placed("S1", 2, 64, 16, 16), "w": placed("S1"), "b": placed("R")}

# Where an op reduces an axis, that axis is cut.
CASES = {
    "`linear`, k = 1,024": row_parallel_case(64, 256),
    "`conv`, 3x3, 64 channels": one_op("conv", RANKS, CHANNELS, y="R", out_channels=32, **WINDOW),
    "`sum` of 4,096": one_op("sum", RANKS, {"x": placed("S1", 64, 4096)}, y="R", axis=1),
    "`softmax` of 128": softmax_case(RANKS, 256, 128),
    "`softmax` of 32,768": softmax_case(RANKS, 8, 32768),
    "`logsumexp` of 4,096": logsumexp_case(RANKS, 64, 4096),
    "`layer_norm` of 1,024": layer_case(RANKS, "S1", 128, 1024),
    "`batch_norm` of 8,192": batch_case(RANKS, (32, 16, 16, 16)),
    "`mse_loss` of 65,536": loss_case("mse_loss", [8] * RANKS, 1024),
    "`gelu`": activation_case("gelu", RANKS, 64, 1024),
    "`avg_pool`, 3x3": one_op("avg_pool", RANKS, IMAGES, y="S2", stride=2, **WINDOW),
    "`upsample`, linear": one_op("upsample", RANKS, IMAGES, y="S2", scale_factor=2, mode="linear"),
    "`all_reduce`": all_reduce_case(RANKS, 4096),
    "`attention`, causal, 256 tokens": one_op("attention", RANKS, TOKENS, y="S2", causal=True),
    "MLP: linear, gelu, linear": mlp_case(RANKS, 128, 256),
    "Causal attention in steps, 256 tokens": attention_case(RANKS, 4, 256, 64),
    "conv, relu, max_pool, conv": convnet_case(RANKS, (2, 8, 64, 64), 16),
}


def resolutions(distop: Path, name: str, case: Json, dtypes: Sequence[str]) -> list[float]:
    """For each dtype, that of the worst tensor, when distop judges its own results."""
    with tempfile.TemporaryDirectory(prefix="mutations-") as scratch:
        folder = Path(scratch)
        dumps = dump_cases(distop, {dtype: {**case, "dtype": dtype} for dtype in dtypes}, folder)
        for dtype, dump in dumps.items():
            submit(dump, dump.own_results(), folder / "trials" / dtype)
        reports = check(distop, folder / "trials")
    for dtype, report in reports.items():
        if report["status"] != "passed":
            raise SystemExit(f"distop fails its own results for {name} in {dtype}")
    return [max(by_tensor(reports[dtype], "resolution").values()) for dtype in dtypes]


def percent(fraction: float) -> str:
    """Two digits, and no exponent for hundreds of percent."""
    return "none" if fraction == float("inf") else f"{float(f'{100 * fraction:.2g}'):g}%"


def table(distop: Path, dtypes: Sequence[str]) -> Iterator[str]:
    yield f"| Op | {' | '.join(dtypes)} |"
    yield "|---" * (1 + len(dtypes)) + "|"
    for name, case in CASES.items():
        cells = map(percent, resolutions(distop, name, case, dtypes))
        yield f"| {name} | {' | '.join(cells)} |"
