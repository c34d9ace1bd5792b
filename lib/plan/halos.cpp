#include "plan/halos.hpp"

#include "plan/infer.hpp"
#include "plan/op_info.hpp"

namespace distop {

Halo halo_at(const Layout& layout, const Reach& reach, Index position) {
  const Dims zeros = Dims::filled(layout.shape.size(), 0);
  Halo halo{Block({layout.held_at(position).origin(), zeros}), zeros, zeros, zeros, zeros};
  // The op may run on another input's mesh, where the rank has another position or none.
  const auto at_work = reach.work.mesh.position_of(layout.mesh.rank_at(position));
  if (!at_work || volume(reach.work.local_shape(*at_work)) == 0) return halo;
  halo.needs = reach.needs.held_at(*at_work);
  const Dims coordinates = layout.mesh.coordinates(position);
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Span& held = layout.span(d, coordinates);
    const Span& needed = halo.needs.span(d);
    if (!held.is_range() || !needed.is_range()) continue;
    const Range need = needed.range();
    halo.before[d] = std::max<Index>(held.first() - need.start, 0);
    halo.after[d] = std::max<Index>(need.stop - held.range().stop, 0);
    halo.padding_before[d] = std::max<Index>(-need.start, 0);
    halo.padding_after[d] = std::max<Index>(need.stop - layout.shape[d], 0);
  }
  return halo;
}

bool slides_along_pieces(const Layout& input, const Layout& work, const Operand& operand) {
  for (int d = 0; d < input.shape.size(); ++d) {
    if (!slides(operand, d, work.shape)) continue;
    if (input.cuts[d].has_pieces() || work.cuts[operand.dims[d].loops[0]].has_pieces()) return true;
  }
  return false;
}

Dims widths_of_halos(const Layout& input, const Layout& needs) {
  Dims widths = Dims::filled(input.shape.size(), 0);
  for (int d = 0; d < widths.size(); ++d) {
    const std::vector<Span>& held = input.cuts[d].spans;
    const std::vector<Span>& needed = needs.cuts[d].spans;
    if (held.size() == 1 || held.size() != needed.size()) continue;
    for (std::size_t i = 0; i < held.size(); ++i) {
      if (needed[i].empty()) continue;
      widths[d] = std::max({widths[d], held[i].first() - needed[i].first(),
                            needed[i].hull().stop - held[i].hull().stop});
    }
  }
  return widths;
}

Dims widths_of_windows(const Layout& input, const Operand& operand) {
  Dims widths = Dims::filled(input.shape.size(), 0);
  for (int d = 0; d < widths.size(); ++d) {
    const auto& reach = operand.dims[d].reach;
    if (reach && input.cuts[d].spans.size() > 1)
      widths[d] = std::max<Index>(reach({0, 1}).length() - 1, 0);
  }
  return widths;
}

Dims wrapped_dims(const Operand& operand) {
  Dims dims;
  for (int d = 0; d < operand.shape.size(); ++d) {
    if (operand.dims[d].padding == PadMode::circular) dims.push_back(d);
  }
  return dims;
}

Dims halo_of(const Plan& plan, const Step& step) {
  if (step.request->op->only_shifts) return {};
  for (const Use& use : step.inputs) {
    const Layout& layout = *plan.tensors[use.tensor].layout;
    if (!use.reach || use.reach->work.mesh != layout.mesh) continue;
    const Dims widths = widths_of_halos(layout, use.reach->needs);
    if (std::ranges::count(widths, 0) < widths.size()) return widths;
  }
  return {};
}

Tensor as_read(const Plan& plan, const Use& input) {
  Tensor tensor = plan.tensors[input.tensor];
  tensor.reach = input.reach;
  return tensor;
}

std::vector<Send> sends_at(const Tensor& tensor, Index position) {
  std::vector<Send> sends;
  if (!tensor.reach) return sends;
  const Dims coordinates = tensor.layout->mesh.coordinates(position);
  tensor.reach->direct.for_each_outgoing(position, [&](const Transfer& transfer) {
    if (transfer.to_rank == transfer.from_rank) return;
    Send& send = sends.emplace_back(Send{transfer.to_rank, {}});
    for (int d = 0; d < transfer.shape.size(); ++d) {
      Pattern places{transfer.from_offset[d], transfer.shape[d]};
      const auto repeat = std::ranges::find(transfer.repeats, d, &Transfer::Repeat::dim);
      if (repeat != transfer.repeats.end())
        places = {places.start, places.length, repeat->count, repeat->from_step};
      send.spans.push_back(tensor.layout->span(d, coordinates).select(Span(std::vector{places})));
    }
  });
  std::ranges::stable_sort(sends, {}, &Send::to);
  return sends;
}

}  // namespace distop
