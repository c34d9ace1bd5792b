import torch
from surveyed import ALONG, subject

DIMS = {"dim": [0, 1, (0, 1)], "keepdim": [False, True]}
CORRECTED = {**DIMS, "correction": [1, 0]}


def reduction(function, params=DIMS, outputs="y[...]", **more):
    return subject(f"x[m, n] -> {outputs}", params=params, **more)(function)


def near_one(x):
    return 1 + x.tanh() / 2


sum = reduction(torch.sum)
mean = reduction(torch.mean)
prod = reduction(torch.prod, ALONG, fills={"x": near_one})
amax = reduction(torch.amax)
amin = reduction(torch.amin)
max = reduction(torch.max, ALONG, "y[...], at[...]")
max_of_all = reduction(torch.max, {})
argmax = reduction(torch.argmax, {"dim": [0, 1, None], "keepdim": [False, True]})
argmin = reduction(torch.argmin, {"dim": [0, 1, None], "keepdim": [False, True]})
var = reduction(torch.var, CORRECTED)
std = reduction(torch.std, CORRECTED)
logsumexp = reduction(torch.logsumexp)
trace = reduction(torch.trace, {})
median = reduction(torch.median, ALONG, "y[...], at[...]")
any = reduction(torch.any, ALONG, fills={"x": lambda x: x > 1})
all = reduction(torch.all, ALONG, fills={"x": lambda x: x > -1})
count_nonzero = reduction(torch.count_nonzero, ALONG, fills={"x": lambda x: x > 0})
vector_norm = reduction(torch.linalg.vector_norm, {**DIMS, "ord": [2, 1, 3, torch.inf, -1]})
