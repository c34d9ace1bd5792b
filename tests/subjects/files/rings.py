"""The manual's ring attention, and twins of it that each have one fault."""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[3] / "docs/examples"))

from test_ring_attention import Ring, RingAttention, as_subject


class StaleKeys(Ring):
    """The keys are read before the new ones have arrived."""

    def rounds(self, keys_and_values):
        before = keys_and_values
        for owner, block in super().rounds(keys_and_values):
            width = block.shape[3] // 2
            stale = F.pad(before, (0, 0, 0, block.shape[2]))[:, :, : block.shape[2], :width]
            yield owner, torch.cat([stale, block[..., width:]], -1)
            before = block


class ContiguousPositions(Ring):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        lengths = [len(each) for each in self.positions]
        self.positions = torch.arange(sum(lengths)).split(lengths)


class UnsummedDk(Ring):
    """dk keeps only what its own rank's queries give it."""

    def follow(self, gradient, owner):
        width = gradient.shape[3] // 2
        if owner == self.place:
            self.own_dk = gradient[..., :width]
        gradient = super().follow(gradient, owner)
        if (owner - 1) % self.size == self.place:
            return torch.cat([self.own_dk, gradient[..., width:]], -1)
        return gradient


def subject_of(ring):
    def attend(q, k, v, ctx, causal, window):
        return RingAttention.apply(q, k, v, ring(ctx, causal, window))

    return as_subject(attend)


ring_right = subject_of(Ring)
stale_keys_wrong = subject_of(StaleKeys)
contiguous_positions_wrong = subject_of(ContiguousPositions)
unsummed_dk_wrong = subject_of(UnsummedDk)
