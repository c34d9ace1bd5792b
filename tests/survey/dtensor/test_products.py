import torch
import torch.nn.functional as F
from surveyed import subject

add = subject("a[m, n], b[n] -> y[m, n]")(torch.add)
add_number = subject("x[m, n] -> y[m, n]")(lambda x: x + 1)
multiply = subject("a[m, n], b[m, 1] -> y[m, n]")(torch.mul)
divide = subject("a[m, n], b[n] -> y[m, n]", fills={"b": lambda b: 1 + b.abs()})(torch.div)
maximum = subject("a[m, n], b[n] -> y[m, n]")(torch.maximum)
dot = subject("a[k], b[k] -> y[]")(torch.dot)
outer = subject("a[m], b[n] -> y[m, n]")(torch.outer)
matvec = subject("a[m, k], b[k] -> y[m]")(torch.mv)
matmul = subject("a[m, k], b[k, n] -> y[m, n]")(torch.matmul)
bmm = subject("a[l, m, k], b[l, k, n] -> y[l, m, n]")(torch.bmm)
addmm = subject("c[n], a[m, k], b[k, n] -> y[m, n]", params={"beta": [1, 0.5]})(torch.addmm)
baddbmm = subject("c[l, m, n], a[l, m, k], b[l, k, n] -> y[l, m, n]")(torch.baddbmm)
linear = subject("x[b, s, k], w[n, k], bias[n] -> y[b, s, n]")(F.linear)


@subject("q[h, s, d], k[t, h, d] -> y[h, s, t]")
def einsum(q, k):
    return torch.einsum("hsd,thd->hst", q, k)
