"""JAX, with one device of this process for each rank."""

import contextlib
import functools
from collections.abc import Callable
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ._adapter import Call, Place, block, is_float, no_block
from ._channel import Array
from ._context import Context, Json, indices_in
from ._subject import Function

# With these, XLA's CPU backend compiles nine times as fast, and the code runs slower. They are for
# the reference of a small case. The function under test is compiled as its user has it.
QUICK_COMPILING = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
MOST_SMALL_ELEMENTS = 50_000


@functools.cache
def quick_compiling() -> Json:
    """XLA's options come and go with its versions."""
    known = {}
    for name, value in QUICK_COMPILING.items():
        with contextlib.suppress(RuntimeError):
            jax.jit(lambda: None, compiler_options={name: value}).lower().compile()
            known[name] = value
    return known


def host_array(values: Array, dtype: Any) -> Any:
    return values.astype(jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)))


def block_of(value: Any) -> Json:
    if not hasattr(value, "dtype") or value.dtype == jax.dtypes.float0:
        return no_block(value)
    if jnp.iscomplexobj(value):
        raise TypeError("a complex result cannot be judged; return its real and imaginary parts")
    return block(np.asarray(value).astype(np.float64), value.dtype)


def mesh_of(case: Json) -> Any:
    names, shape = case["mesh"]["names"], case["mesh"]["shape"]
    devices = jax.devices(case["device"])
    if len(devices) < prod(shape):
        raise RuntimeError(f"the mesh needs {prod(shape)} devices, and JAX has {len(devices)}")
    grid = np.array(devices[: prod(shape)]).reshape(shape)
    return Mesh(grid, tuple(names), axis_types=(AxisType.Auto,) * len(names))


def needs_64_bits(case: Json) -> bool:
    """Otherwise JAX stays as its users have it, with int32 for indices."""
    return jax.config.jax_enable_x64 or any(x["dtype"] == "float64" for x in case["inputs"])


def of_differentiable(function: Callable[..., Any], case: Json, inputs: Any) -> Any:
    """The function of a list that has None for each input without a gradient, and that list."""
    chosen = [
        x if spec["gradient"] else None for x, spec in zip(inputs, case["inputs"], strict=True)
    ]
    return lambda xs: function(
        [a if b is None else b for a, b in zip(inputs, xs, strict=True)]
    ), chosen


def cotangent(output: Any, incoming: Any) -> Any:
    if is_float(str(output.dtype)):
        return incoming.astype(output.dtype)
    return np.zeros(output.shape, jax.dtypes.float0)


def is_even(blocks: list[Array]) -> bool:
    return all(values.shape == blocks[0].shape for values in blocks)


def fill(change: Function, values: Array, dtype: str) -> Json:
    with jax.enable_x64(dtype == "float64"):
        return block_of(change(jnp.asarray(host_array(values, dtype))))


class JaxContext(Context):
    """Only within shard_map is there a rank, and it is an array."""

    def __init__(self, case: Json, held: list[Json], mesh: Any) -> None:
        super().__init__(case, {}, 0)
        self._held_by_rank = held
        self._mesh = mesh

    @property
    def mesh(self) -> Any:
        return self._mesh

    @property
    def rank(self) -> Any:
        return jax.lax.axis_index(tuple(self._axes))

    def index(self, axis: str | int) -> Any:
        return jax.lax.axis_index(self.group(axis))

    def group(self, axis: str | int) -> Any:
        return self._axes[self._number_of(axis)]

    def indices(self, name: str, dim: int | str) -> Any:
        rows = [self._indices_in(held, name, dim) for held in self._held_by_rank]
        table = jnp.array(rows, dtype=int)
        return table[0] if rows.count(rows[0]) == len(rows) else table[self.rank]


class Whole:
    def __init__(self, case: Json, call: Call) -> None:
        self.case = case
        self.mesh = mesh_of({**case, "device": "cpu"})
        self.function = functools.partial(call, JaxContext(case, [case["held"]], self.mesh))
        is_small = sum(prod(x["shape"]) for x in case["inputs"]) <= MOST_SMALL_ELEMENTS
        jit = functools.partial(jax.jit, compiler_options=quick_compiling() if is_small else None)
        self.both_passes = jit(self.run_both_passes)
        self.tangents = jit(lambda xs, vs: jax.jvp(*self.along(xs, vs))[1])

    def along(self, inputs: Any, directions: Any) -> Any:
        function, chosen = of_differentiable(self.function, self.case, inputs)
        return function, (chosen,), (directions,)

    def run_both_passes(self, inputs: Any, incoming: Any) -> Any:
        outputs, pull_back = jax.vjp(*of_differentiable(self.function, self.case, inputs))
        return outputs + pull_back(list(map(cotangent, outputs, incoming)))[0]

    def run(self, function: Function, arrays: list[Array], wide: bool, *more: Any) -> Any:
        dtypes = [x["dtype"] for x in self.case["inputs"]]
        dtypes = ["float64" if wide and is_float(dtype) else dtype for dtype in dtypes]
        with jax.enable_x64(wide or needs_64_bits(self.case)), jax.set_mesh(self.mesh):
            return function(list(map(host_array, arrays, dtypes)), *more)

    def forward(self, inputs: list[Array]) -> list[Json]:
        """Only the shapes and dtypes are asked for, and those need no compiling."""
        outputs = self.run(functools.partial(jax.eval_shape, self.function), inputs, False)
        return [block_of(None if y is None else np.zeros(y.shape, y.dtype)) for y in outputs]

    def evaluate(self, inputs: list[Array], incoming: list[Array], wide: bool) -> list[Json]:
        return list(map(block_of, self.run(self.both_passes, inputs, wide, incoming)))

    def derivative(self, inputs: list[Array], index: int, direction: Array) -> list[Json]:
        pairs = zip(inputs, self.case["inputs"], strict=True)
        directions = [np.zeros_like(x) if spec["gradient"] else None for x, spec in pairs]
        directions[index] = direction
        return list(map(block_of, self.run(self.tangents, inputs, True, directions)))


class Ranks:
    def __init__(self, place: Place, case: Json) -> None:
        self.outputs: list[Any] = []
        if case["device"] == "cuda":
            precision = "tensorfloat32" if case["tf32"] else "highest"
            jax.config.update("jax_default_matmul_precision", precision)

    def prepare(self, case: Json) -> None:
        mesh_of(case)

    def array_of(self, blocks: list[Array], dtype: Any, shape: Any, sharding: Any) -> Any:
        devices = self.mesh.devices.flat
        shards = [
            jax.device_put(host_array(b, dtype), d) for b, d in zip(blocks, devices, strict=True)
        ]
        return jax.make_array_from_single_device_arrays(tuple(shape), sharding, shards)

    def settled(self, value: Any) -> Any:
        """In a layout on the mesh."""
        sharding = getattr(value, "sharding", None)
        if sharding is None or (isinstance(sharding, NamedSharding) and sharding.mesh == self.mesh):
            return value
        return jax.device_put(value, NamedSharding(self.mesh, PartitionSpec()))

    def result_of(self, value: Any) -> Json:
        if not isinstance(value, jax.Array):
            return {"blocks": [no_block(value)] * self.mesh.size}
        value = self.settled(value)
        shards = {shard.device: shard.data for shard in value.addressable_shards}
        return {
            "blocks": [block_of(shards[device]) for device in self.mesh.devices.flat],
            "layout": {"spec": list(value.sharding.spec)},
            "shape": list(value.shape),
        }

    def sharding_of(self, x: Json) -> Any:
        names = self.mesh.axis_names
        spec = [tuple(names[a] for a in axes) or None for axes in x["layout"]["dims_mapping"]]
        return NamedSharding(self.mesh, PartitionSpec(*spec))

    def input_of(self, x: Json, blocks: list[Array], held: list[Json]) -> Any:
        if is_even(blocks):
            return self.array_of(blocks, x["dtype"], x["shape"], self.sharding_of(x))
        whole = np.empty(x["shape"])
        for values, ranges in zip(blocks, held, strict=True):
            whole[np.ix_(*map(indices_in, ranges[x["name"]]))] = values
        replicated = NamedSharding(self.mesh, PartitionSpec())
        return jax.device_put(host_array(whole, x["dtype"]), replicated)

    def forward(self, case: Json, call: Call, held: list[Json], inputs: Any) -> list[Json]:
        self.case = case
        self.mesh = mesh_of(case)
        context = JaxContext(case, held, self.mesh)
        pairs = list(zip(case["inputs"], inputs, strict=True))

        @jax.jit  # type: ignore[untyped-decorator]
        def function(arrays: list[Any]) -> Any:
            # Only within jit can a cut be uneven. XLA then pads the blocks.
            cut = [
                a if is_even(blocks) else jax.lax.with_sharding_constraint(a, self.sharding_of(x))
                for a, (x, blocks) in zip(arrays, pairs, strict=True)
            ]
            return call(context, cut)

        with jax.enable_x64(needs_64_bits(case)):
            arrays = [self.input_of(x, blocks, held) for x, blocks in pairs]
            with jax.set_mesh(self.mesh):
                self.outputs, self.pull_back = jax.vjp(*of_differentiable(function, case, arrays))
            return list(map(self.result_of, self.outputs))

    def backward(self, incoming: Any) -> list[Json]:
        with jax.enable_x64(needs_64_bits(self.case)):
            gradients = []
            for y, blocks in zip(self.outputs, incoming, strict=True):
                if blocks[0] is None:
                    gradients.append(cotangent(y, np.zeros(y.shape)))
                else:
                    sharding = self.settled(y).sharding
                    gradients.append(self.array_of(blocks, y.dtype, y.shape, sharding))
            with jax.set_mesh(self.mesh):
                (results,) = self.pull_back(gradients)
            return list(map(self.result_of, results))
