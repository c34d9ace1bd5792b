"""all_reduce, up to rings so long that 16-bit sums of one sign drift."""

from .catalogue import Fault, Program, Scenario, too_large
from .dumps import Json, Tensors
from .ranks import Rank


def all_reduce(rank: Rank) -> Tensors:
    x, dy = map(rank.read, ("x", "dy"))
    y = rank.all_reduce(x)
    dx = dy if rank.has("backward is the identity") else rank.all_reduce(dy)
    return {"y": y, "dx": dx}


def all_reduce_case(ranks: int, length: int, fill: str | float = "normal") -> Json:
    x = {"local_shape": [length], "partition": [ranks], "fill": fill}
    return {"op": "all_reduce", "inputs": {"x": x}}


def on_256_ranks(fill: str | float) -> Scenario:
    return Scenario(all_reduce_case(256, 16, fill), all_reduce_case(256, 2048, fill))


ON_8_RANKS = Scenario(all_reduce_case(8, 50), all_reduce_case(8, 65536))
UNIFORM = on_256_ranks("uniform")
CONSTANT = on_256_ranks(0.1)

PROGRAMS = (
    Program(
        "all_reduce/8/ring",
        ON_8_RANKS,
        all_reduce,
        faults=(
            Fault("backward is the identity", must_be_caught=True),
            Fault("rank lost from the sum"),
            too_large("y", 15),
            too_large("y", 3),
        ),
    ),
    Program("all_reduce/256/ring/uniform", UNIFORM, all_reduce, faults=(Fault("average for sum"),)),
    Program("all_reduce/256/tree/uniform", UNIFORM, all_reduce, ("tree",)),
    Program("all_reduce/256/ring/constant", CONSTANT, all_reduce),
)
