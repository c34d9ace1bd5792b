import torch
import torch.nn.functional as F
from surveyed import subject

QKV = "q[b, h, s, d], k[b, h, t, d], v[b, h, t, d]"
SIZES = {"b": range(1, 5), "h": range(1, 5), "d": range(1, 9)}

attention = subject(f"{QKV} -> y[b, h, s, d]", sizes=SIZES, params={"is_causal": [False, True]})(
    F.scaled_dot_product_attention
)
attention_with_bias = subject(
    f"{QKV}, bias[s, t] -> y[b, h, s, d]", sizes=SIZES, grads={"bias": None}
)(F.scaled_dot_product_attention)


@subject(f"{QKV} -> y[b, h, s, d]", sizes=SIZES)
def attention_by_hand(q, k, v):
    return torch.softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v
