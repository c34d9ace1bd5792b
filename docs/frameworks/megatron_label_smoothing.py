"""Label smoothing takes one rank's part of the vocabulary for all of it. So the loss depends on the
number of ranks, and they disagree about it. The control is the same call on one rank.

torchrun --standalone --nproc-per-node 2 megatron_label_smoothing.py
"""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from megatron.core import parallel_state
from megatron.core.tensor_parallel import vocab_parallel_cross_entropy

dist.init_process_group("gloo")
logits, target = torch.tensor([[3.0, 2.0, -1.0, -4.0]]), torch.tensor([0])
want = F.cross_entropy(logits, target, label_smoothing=0.1 * 4 / 3)  # Megatron's 0.1, for 4 classes
for case, ranks in [("control", 1), ("2 ranks", 2)]:
    parallel_state.initialize_model_parallel(tensor_model_parallel_size=ranks)
    block = logits.chunk(ranks, 1)[parallel_state.get_tensor_model_parallel_rank()]
    (got,) = vocab_parallel_cross_entropy(block.clone(), target, label_smoothing=0.1)
    parallel_state.destroy_model_parallel()
    verdict = "right" if torch.allclose(got, want) else "wrong"
    print(f"vocab_parallel_cross_entropy_with_smoothing, {case}: {verdict} ({got}, want {want})")
