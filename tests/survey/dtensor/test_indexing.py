import torch
import torch.nn.functional as F
from surveyed import ALONG, subject

MASK = {"mask": lambda mask: mask > 0}

slice = subject("x[m, n] -> y[...]", params={"step": [1, 2]})(lambda x, step: x[1:, ::step])
select = subject("x[m, n] -> y[...]", params={**ALONG, "index": [0, -1]})(torch.select)
index = subject("x[m, n], at[k]<m -> y[k, n]")(lambda x, at: x[at])
index_select = subject("x[m, n], at[k]<n -> y[m, k]")(lambda x, at: x.index_select(1, at))
gather = subject("x[m, n], at[m, k]<n -> y[m, k]")(lambda x, at: x.gather(1, at))
embedding = subject("ids[b, s]<v, w[v, h] -> y[b, s, h]", params={"padding_idx": [None, 0]})(
    F.embedding
)
one_hot = subject("ids[b, s]<5 -> y[b, s, 5]")(lambda ids: F.one_hot(ids, 5))
where = subject("mask[m, n], a[m, n], b[n] -> y[m, n]", fills=MASK)(torch.where)
masked_fill = subject("x[m, n], mask[m, n] -> y[m, n]", fills=MASK)(
    lambda x, mask: x.masked_fill(mask, 2.5)
)


@subject("x[m, n], at[m, k]<n, src[m, k] -> y[m, n]")
def scatter_add(x, at, src):
    return x.scatter_add(1, at, src)


@subject("x[m, n], at[k]<m, src[k, n] -> y[m, n]")
def index_add(x, at, src):
    return x.index_add(0, at, src)


@subject("x[m, n], at[k]<m, src[k, n] -> y[m, n]")
def index_put(x, at, src):
    return x.index_put((at,), src, accumulate=True)


@subject("x[m, n], at[k]<m -> y[m, n]")
def index_fill(x, at):
    return x.index_fill(0, at, 1.5)


@subject("x[m, n], row[n] -> y[m, n]")
def assignment(x, row):
    y = x.clone()
    y[0] = row
    return y
