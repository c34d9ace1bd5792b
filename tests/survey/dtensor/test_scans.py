import torch
from surveyed import ALONG, subject

ONE = "x[m, n] -> y[...]"
WITH_INDICES = "x[m, n] -> y[...], at[...]"

cumsum = subject(ONE, params=ALONG)(torch.cumsum)
cumprod = subject(ONE, params=ALONG, fills={"x": lambda x: 1 + x.tanh() / 2})(torch.cumprod)
cummax = subject(WITH_INDICES, params=ALONG)(torch.cummax)
logcumsumexp = subject(ONE, params=ALONG)(torch.logcumsumexp)
diff = subject(ONE, params=ALONG)(torch.diff)
sort = subject(WITH_INDICES, params=ALONG)(torch.sort)
topk = subject(WITH_INDICES, params=ALONG)(lambda x, dim: x.topk(2, dim, largest=False))


@subject("x[m, n] -> one[...], two[...]", params=ALONG)
def topk_with_two_k(x, dim):
    return x.topk(1, dim).values, x.topk(2, dim).values
