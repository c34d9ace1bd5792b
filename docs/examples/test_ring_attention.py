"""Ring attention in PyTorch. Check it with: distop test docs/examples/test_ring_attention.py"""

from collections.abc import Iterator
from typing import Any

import distop
import torch
import torch.distributed as dist
from torch import Tensor


class Ring:
    """The ranks that share the sequence. In round r, rank i has the keys of rank i - r."""

    def __init__(self, ctx: distop.Context, causal: bool, window: int | None) -> None:
        self.group, self.size, self.place = ctx.group("cp"), ctx.size("cp"), ctx.index("cp")
        self.causal, self.window = causal, window or ctx.shape("q")[2]
        self.positions: list[Any] = [None] * self.size  # by rank: its tokens' global indices
        dist.all_gather_object(self.positions, ctx.indices("q", 2).cpu(), group=self.group)

    def passed_on(self, block: Tensor, owner: int) -> Tensor:
        """Sends a block to the next rank, and returns that of `owner` from the one before."""
        if self.size == 1:
            return block
        batch, heads, _, width = block.shape
        arrived = block.new_empty(batch, heads, len(self.positions[owner % self.size]), width)
        after, before = ((self.place + step) % self.size for step in (1, -1))
        messages = [
            dist.P2POp(dist.isend, block.contiguous(), group=self.group, group_peer=after),
            dist.P2POp(dist.irecv, arrived, group=self.group, group_peer=before),
        ]
        for request in dist.batch_isend_irecv(messages):
            request.wait()
        return arrived

    def rounds(self, keys_and_values: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Each round's owner and block."""
        for turn in range(self.size):
            owner = (self.place - turn) % self.size
            if turn > 0:
                keys_and_values = self.passed_on(keys_and_values, owner)
            yield owner, keys_and_values

    def scores(self, q: Tensor, k: Tensor, owner: int) -> Tensor:
        behind = (self.positions[self.place][:, None] - self.positions[owner]).to(q.device)
        hidden = (behind.abs() >= self.window) | ((behind < 0) & self.causal)
        return (q @ k.mT).masked_fill(hidden, -torch.inf)

    def follow(self, gradient: Tensor, owner: int) -> Tensor:
        """A block's gradient follows it round the ring, and is home after the last round."""
        return self.passed_on(gradient, owner - 1)


def grouped(x: Tensor, key_heads: int) -> Tensor:
    """[batch, key heads, query heads that share one, tokens, width], in float32."""
    return x.float().unflatten(1, (key_heads, x.shape[1] // key_heads))


class RingAttention(torch.autograd.Function):
    @staticmethod
    def forward(saved: Any, q: Tensor, k: Tensor, v: Tensor, ring: Ring) -> Tensor:
        queries = grouped(q, k.shape[1]) * q.shape[3] ** -0.5
        y = torch.zeros_like(queries)
        # Not -inf, since a block that is wholly masked would then give -inf - -inf.
        total = torch.full_like(queries[..., :1], torch.finfo(torch.float32).min)
        for owner, block in ring.rounds(torch.cat([k, v], -1)):
            keys, values = grouped(block, k.shape[1]).chunk(2, -1)
            scores = ring.scores(queries, keys, owner)
            merged = torch.logaddexp(total, scores.logsumexp(-1, keepdim=True))
            y = (total - merged).exp() * y + (scores - merged).exp() @ values
            total = merged
        saved.save_for_backward(queries, k, v, y, total)
        saved.ring = ring
        return y.flatten(1, 2).to(q.dtype)

    @staticmethod
    def backward(saved: Any, *incoming: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries, k, v, y, total = saved.saved_tensors
        dy = grouped(incoming[0], k.shape[1])
        dots = (y * dy).sum(-1, keepdim=True)
        own = torch.cat([k, v], -1)
        dq, dblock = torch.zeros_like(queries), torch.zeros_like(own, dtype=torch.float32)
        for owner, block in saved.ring.rounds(own):
            keys, values = grouped(block, k.shape[1]).chunk(2, -1)
            weights = (saved.ring.scores(queries, keys, owner) - total).exp()
            dscores = weights * (dy @ values.mT - dots)
            dq += dscores @ keys
            part = torch.cat([dscores.mT @ queries, weights.mT @ dy], -1).sum(2)
            dblock = saved.ring.follow(dblock + part, owner)
        dk, dv = dblock.to(k.dtype).chunk(2, -1)
        return (dq * k.shape[3] ** -0.5).flatten(1, 2).to(k.dtype), dk, dv, None


as_subject = distop.sharded(
    "q[b, h, s/cp:zigzag, d], k[b, g, s/cp:zigzag, d], v[b, g, s/cp:zigzag, d]"
    " -> y[b, h, s/cp:zigzag, d]",
    reference="attention",
    sizes={"b": [1, 2], "h": [1, 2, 4], "g": [1, 2]},
    assume=lambda h, g: h % g == 0,
    params={"causal": [True, False], "window": [None, 3]},
    dtypes=["float32", "bfloat16"],
)


@as_subject
def ring_attention(
    q: Tensor, k: Tensor, v: Tensor, ctx: distop.Context, causal: bool, window: int | None
) -> Any:
    return RingAttention.apply(q, k, v, Ring(ctx, causal, window))
