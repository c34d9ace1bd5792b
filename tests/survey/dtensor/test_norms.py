import torch.nn.functional as F
from surveyed import ALONG, subject

softmax = subject("x[m, n] -> y[m, n]", params=ALONG)(F.softmax)
log_softmax = subject("x[m, n] -> y[m, n]", params=ALONG)(F.log_softmax)
normalize = subject("x[m, n] -> y[m, n]", params=ALONG)(F.normalize)


@subject("x[b, s, h], w[h], bias[h] -> y[b, s, h]")
def layer_norm(x, w, bias):
    return F.layer_norm(x, w.shape, w, bias)


@subject("x[b, s, h], w[h] -> y[b, s, h]")
def rms_norm(x, w):
    return F.rms_norm(x, w.shape, w, eps=1e-6)


@subject("x[b, c, s], w[c], bias[c] -> y[b, c, s]")
def batch_norm(x, w, bias):
    return F.batch_norm(x, None, None, w, bias, training=True)


# On two mesh axes, DTensor takes seconds to plan each case.
@subject(
    "x[b, c], w[c], bias[c] -> y[b, c]",
    params={"groups": [1, 2]},
    sizes={"c": [4, 6, 8], "mesh1": 1},
)
def group_norm(x, w, bias, groups):
    return F.group_norm(x, groups, w, bias)


instance_norm = subject("x[b, c, s] -> y[b, c, s]")(F.instance_norm)
