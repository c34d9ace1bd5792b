#include "ops/channel_groups.hpp"

namespace distop {
namespace {

constexpr int channel_dim = 1;

Layout by_groups(Layout layout, Index size) {
  layout.shape[channel_dim] /= size;
  Cut& cut = layout.cuts[channel_dim];
  cut.splits.clear();
  for (Span& span : cut.spans) {
    require_few_ranges(span.count_ranges());
    std::vector<Range> groups;
    span.for_each_range([&](Range range) {
      groups.push_back({range.start / size, ceil_div(range.stop, size)});
    });
    span = union_of(std::move(groups));
  }
  return layout;
}

// For each of a rank's channels, the place of its group among the rank's groups.
Stencil groups_of(const Span& channels, Index size) {
  Stencil stencil;
  Index place = -1;
  Index latest = -1;
  channels.for_each_range([&](Range range) {
    for (Index channel = range.start; channel < range.stop; ++channel) {
      place += channel / size == latest ? 0 : 1;
      latest = channel / size;
      stencil.add_row();
      stencil.add_tap(place, 1);
    }
  });
  return stencil;
}

void run_by_channel(const Kernel& kernel, int first, Index size, const Call& call) {
  std::vector<Stencil> stencils(call.loops.shape().size());
  stencils[channel_dim] = groups_of(call.loops.span(channel_dim), size);
  std::vector<Scratch> memory;
  const auto by_channel = [&](const View& statistic) {
    Dims shape = statistic.shape;
    shape[channel_dim] = call.loops.shape()[channel_dim];
    return memory.emplace_back(call.backend, statistic.dtype, shape).view;
  };
  std::vector<View> reads = call.reads;
  for (std::size_t i = 0; i < reads.size(); ++i) {
    if (kernel.reads[i].operand < first) continue;
    reads[i] = by_channel(reads[i]);
    take(call.backend, call.reads[i], reads[i], stencils, 0);
  }
  const View& result = call.writes[0];
  const bool is_grouped = kernel.writes[0].operand >= first;
  const std::vector writes{is_grouped ? by_channel(result) : result};
  kernel.run({call.backend, reads, writes, call.loops, call.first_summand});
  if (!is_grouped) return;
  stencils[channel_dim] = transposed(stencils[channel_dim], result.shape[channel_dim]);
  resample(call.backend, writes[0], result, stencils);
}

}  // namespace

void share_statistics_in_groups(Op& op, int first, Index size) {
  const auto grouped = [size](Layout layout) { return by_groups(std::move(layout), size); };
  for (int i = first; i < std::ssize(op.operands); ++i)
    op.operands[i].arrangement = {.dim = channel_dim, .as_written = grouped, .as_read = grouped};
  for (auto* pass : {&op.forward, &op.backward}) {
    for (Kernel& kernel : *pass) {
      kernel.run = std::bind_front(run_by_channel, kernel, first, size);
      kernel.map.reset();
    }
  }
}

}  // namespace distop
