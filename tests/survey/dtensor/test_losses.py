import torch
import torch.nn.functional as F
from surveyed import subject

REDUCTIONS = {"reduction": ["mean", "mean", "sum", "none"]}  # a mean has most to get wrong
CLASSES = "x[m, c], t[m]<c -> y[...]"


def loss(function, params=REDUCTIONS, dims="m, n", **more):
    return subject(f"x[{dims}], t[{dims}] -> y[...]", params=params, **more)(function)


def loss_of_vectors(function, **more):
    """DTensor has to derive their rules, which takes it seconds for each pair of matrices."""
    return loss(function, dims="m", **more)


def probability(x):
    return 0.5 + 0.45 * x.tanh()


mse_loss = loss_of_vectors(F.mse_loss)
l1_loss = loss(F.l1_loss)
smooth_l1_loss = loss_of_vectors(F.smooth_l1_loss)
huber_loss = loss_of_vectors(F.huber_loss)
binary_cross_entropy = loss_of_vectors(
    F.binary_cross_entropy, fills={"x": probability, "t": probability}
)
binary_cross_entropy_with_logits = loss_of_vectors(
    F.binary_cross_entropy_with_logits, fills={"t": probability}
)
kl_div = loss(F.kl_div, {"reduction": ["batchmean", "sum", "none"]}, fills={"t": probability})
soft_margin_loss = loss_of_vectors(F.soft_margin_loss, fills={"t": torch.sign}, grads={"t": None})
poisson_nll_loss = loss(F.poisson_nll_loss, fills={"t": torch.abs})
cosine_similarity = loss(F.cosine_similarity, {"dim": [1, 0]})
nll_loss = subject(CLASSES, params=REDUCTIONS)(F.nll_loss)
cross_entropy = subject(CLASSES, params={**REDUCTIONS, "label_smoothing": [0, 0.1]})(
    F.cross_entropy
)

# With few classes, the blocks often have different numbers of targets that count.
FEW = {"c": [2, 3, 4], "m": range(2, 13)}
nll_loss_with_ignore_index = subject(CLASSES, sizes=FEW, params={"ignore_index": [0]})(F.nll_loss)
cross_entropy_with_ignore_index = subject(CLASSES, sizes=FEW, params={"ignore_index": [0]})(
    F.cross_entropy
)
cross_entropy_with_weight = subject(
    "x[m, c], t[m]<c, w[c] -> y[]", sizes=FEW, fills={"w": probability}, grads={"w": None}
)(F.cross_entropy)
