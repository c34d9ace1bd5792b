"""Functions that are their own reference, on layouts that distop draws."""

import distop
import jax
import torch
import torch.nn.functional as F

mse = distop.sharded("x[m, n], t[m, n] -> y[]", framework="dtensor")(F.mse_loss)
matmul = distop.sharded("a[m, k], b[k, n] -> y[m, n]", framework="dtensor")(torch.matmul)
softmax = distop.sharded("x[m, n] -> y[m, n]", framework="jax")(jax.nn.softmax)
