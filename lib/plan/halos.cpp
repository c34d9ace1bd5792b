#include "plan/halos.hpp"

namespace distop {

Halo halo_at(const Layout& layout, const Reach& reach, Index position) {
  const Box block = layout.block(position);
  const Dims zeros = Dims::filled(block.shape.size(), 0);
  Halo halo{{block.start, zeros}, zeros, zeros, zeros, zeros};
  if (volume(reach.work.block(position).shape) == 0) return halo;
  halo.needs = reach.needs.block(position);
  for (int d = 0; d < block.shape.size(); ++d) {
    const Range need = halo.needs.range(d);
    halo.before[d] = std::max<Index>(block.start[d] - need.start, 0);
    halo.after[d] = std::max<Index>(need.stop - block.range(d).stop, 0);
    halo.padding_before[d] = std::max<Index>(-need.start, 0);
    halo.padding_after[d] = std::max<Index>(need.stop - layout.shape[d], 0);
  }
  return halo;
}

std::vector<Send> sends_at(const Tensor& tensor, Index position) {
  std::vector<Send> sends;
  if (!tensor.reach) return sends;
  const Dims start = tensor.layout->block(position).start;
  tensor.reach->direct.for_each_outgoing(position, [&](const Transfer& transfer) {
    if (transfer.to_rank == transfer.from_rank) return;
    Send& send = sends.emplace_back(Send{transfer.to_rank, {start, transfer.shape}});
    for (int d = 0; d < start.size(); ++d) send.box.start[d] += transfer.from_offset[d];
  });
  std::ranges::stable_sort(sends, {}, &Send::to);
  return sends;
}

}  // namespace distop
