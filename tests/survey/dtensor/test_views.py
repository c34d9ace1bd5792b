import torch
import torch.nn.functional as F
from surveyed import ALONG, subject

ONE = "x[m, n] -> y[...]"
TWO = "a[m, n], b[m, n] -> y[...]"

flatten = subject("x[l, m, n] -> y[...]", params={"start_dim": [0, 1], "end_dim": [1, 2]})(
    torch.flatten
)
reshape = subject(ONE)(lambda x: x.reshape(x.shape[1], x.shape[0]))
transpose = subject("x[l, m, n] -> y[...]", params={"dim0": [0, 1], "dim1": [2]})(torch.transpose)
squeeze = subject("x[m, 1, n] -> y[...]")(torch.squeeze)
unsqueeze = subject(ONE, params={"dim": [0, 1, 2]})(torch.unsqueeze)
expand = subject("x[m, 1] -> y[m, 3]")(lambda x: x.expand(-1, 3))
tile = subject(ONE, params={"dims": [(2, 1), (1, 3), (2, 1, 2)]})(torch.tile)
repeat_interleave = subject(ONE, params=ALONG)(lambda x, dim: x.repeat_interleave(2, dim))
concatenate = subject(TWO, params=ALONG)(lambda a, b, dim: torch.cat([a, b], dim))
stack = subject(TWO, params={"dim": [0, 1, 2]})(lambda a, b, dim: torch.stack([a, b], dim))
flip = subject(ONE, params={"dims": [(0,), (1,), (0, 1)]})(torch.flip)
roll = subject(ONE, params={"shifts": [1, -2], "dims": [0, 1, ()]})(torch.roll)
tril = subject(ONE, params={"diagonal": [0, 1, -1]})(torch.tril)
diagonal = subject(ONE, params={"offset": [0, 1]})(torch.diagonal)
pad = subject(
    "x[c, m, n] -> y[...]",
    params={"pad": [(1, 2), (1, 0, 0, 1)], "value": [0, 1.5]},
)(F.pad)
circular_pad = subject("x[c, m, n] -> y[...]")(lambda x: F.pad(x, (1, 1), mode="circular"))
new_ones = subject("x[m, n] -> y[m, n]")(lambda x: x + x.new_ones(x.shape))
full_like = subject("x[m, n] -> y[m, n]")(lambda x: x + torch.full_like(x, 2))


@subject(ONE, params=ALONG, sizes={"m": range(2, 13, 2), "n": range(2, 13, 2)})
def unflatten(x, dim):
    return x.unflatten(dim, (-1, 2))


@subject("x[m, n] -> a[...], b[...]", params=ALONG, sizes={"m": range(2, 13), "n": range(2, 13)})
def split(x, dim):
    return x.split([1, x.shape[dim] - 1], dim)
