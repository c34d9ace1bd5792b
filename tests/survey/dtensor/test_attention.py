import torch.nn.functional as F
from surveyed import subject
from torch.nn.attention import SDPBackend, sdpa_kernel


# The fused CPU kernel has no sharding rule, and DTensor takes minutes to look for one.
@subject("q[h, s, d], k[h, t, d], v[h, t, d] -> y[h, s, d]")
def attention(q, k, v):
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v)
