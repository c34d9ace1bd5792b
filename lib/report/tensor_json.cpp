#include <set>

#include "plan/halos.hpp"
#include "plan/op_info.hpp"
#include "report/case_text.hpp"
#include "report/json_parts.hpp"

namespace distop {
namespace {

Json pairs_of(const Dims& before, const Dims& after) {
  Json pairs = Json::array();
  for (int d = 0; d < before.size(); ++d) pairs.push_back({before[d], after[d]});
  return pairs;
}

void add_mapping(Json& json, const Layout& layout) {
  Json mapping = Json::array();
  for (const Cut& cut : layout.cuts) {
    mapping.push_back(cut.axes.size() > 1 ? json_of(cut.axes)
                                          : Json(cut.axes.empty() ? -1 : cut.axes[0]));
  }
  json["dims_mapping"] = std::move(mapping);
  json["partial"] = json_of(layout.partial);
  if (!layout.partial.empty()) json["reduce"] = name_of(layout.reduce);
}

// A box has a `start`, and any other block its `pieces`, or if those are too many their `patterns`.
void add_place(Json& json, const std::vector<Span>& spans, bool lists_pieces) {
  const bool is_box = std::ranges::all_of(spans, &Span::is_range);
  Json place = Json::array();
  Json shape = Json::array();
  for (const Span& span : spans) {
    shape.push_back(span.held());
    Json& entry = place.emplace_back(is_box ? Json(span.first()) : Json::array());
    if (is_box) continue;
    if (lists_pieces) {
      span.for_each_range([&](Range range) { entry.push_back({range.start, range.stop}); });
      continue;
    }
    for (const auto& [start, length, repeats, period] : span.patterns()) {
      entry.push_back(
          {{"start", start}, {"length", length}, {"repeats", repeats}, {"period", period}});
    }
  }
  const char* in_pieces = lists_pieces ? "pieces" : "patterns";
  json[is_box ? "start" : in_pieces] = std::move(place);
  json["shape"] = std::move(shape);
}

Json block_json(const Plan& plan, const Tensor& tensor, const Layout& layout, Index position,
                bool lists_pieces, const Detail& detail) {
  Json block = object_with_room(8);
  block["rank"] = layout.mesh.rank_at(position);
  if (plan.steps[0].request->op->is_collective() && tensor.rankwise()) {
    block["shape"] = json_of(layout.local_shape(position));
    return block;
  }
  add_place(block, layout.held_at(position).spans(), lists_pieces);
  if (!tensor.rankwise()) block["part"] = layout.summand_at(position);
  if (!tensor.reach || &layout != tensor.layout.get()) return block;
  const Halo halo = halo_at(layout, *tensor.reach, position);
  add_place(block["needs"], halo.needs.spans(), lists_pieces);
  block["halo"] = pairs_of(halo.before, halo.after);
  block["padding"] = pairs_of(halo.padding_before, halo.padding_after);
  if (detail.pictures) return block;  // the page finds a halo's owners itself
  Json sends = Json::array();
  for (const Send& send : sends_at(tensor, position))
    add_place(sends.emplace_back(Json{{"to", send.to}}), send.spans, lists_pieces);
  block["sends"] = std::move(sends);
  return block;
}

// Whether the blocks at `positions` have at most `most` pieces between them.
bool has_few_pieces(const Layout& layout, const std::vector<Index>& positions, Index most) {
  if (!layout.has_pieces()) return true;
  for (const Index position : positions) {
    for (const Span& span : layout.held_at(position).spans()) {
      most -= span.is_range() ? 0 : span.count_ranges();
      if (most < 0) return false;
    }
  }
  return true;
}

Json layout_json(const Plan& plan, const Tensor& tensor, const Layout& layout, DType dtype,
                 const Detail& detail) {
  Json json = object_with_room(10);
  const Mesh& grid = tensor.grid ? *tensor.grid : layout.mesh;
  if (tensor.grid) {
    json["rankwise"] = true;
  } else {
    json["shape"] = json_of(layout.shape);
  }
  json["dtype"] = name_of(dtype);
  json["mesh"] = json_of(grid.shape());
  if (!grid.names().empty()) json["mesh_names"] = grid.names();
  if (!tensor.grid) add_mapping(json, layout);
  if (!plan.source->chain && tensor.in_op && &layout == tensor.layout.get())
    add_mapping(json["in_op"], *tensor.in_op);
  const Mesh& mesh = layout.mesh;
  std::set<Index> ranks(detail.also_ranks.begin(), detail.also_ranks.end());
  const bool all = !detail.only_rank && plan.world_size <= detail.most_ranks;
  if (detail.only_rank) ranks.insert(*detail.only_rank);
  if (!detail.blocks || (!all && ranks.empty())) return json;
  std::vector<Index> positions;
  for (Index n = 0; all && n < mesh.size(); ++n) positions.push_back(mesh.position_by_rank(n));
  for (const Index rank : ranks) {
    const auto position = mesh.position_of(rank);
    if (position && !all) positions.push_back(*position);
  }
  const bool lists_pieces = has_few_pieces(layout, positions, detail.most_pieces);
  Json blocks = Json::array();
  for (const Index position : positions)
    blocks.push_back(block_json(plan, tensor, layout, position, lists_pieces, detail));
  json["blocks"] = std::move(blocks);
  return json;
}

}  // namespace

Json tensor_json(const Plan& plan, const Tensor& tensor, const Detail& detail) {
  Json json = layout_json(plan, tensor, *tensor.layout, tensor.dtype, detail);
  const TensorRequest* stated = tensor.request;
  const bool states_grad = stated != nullptr && (stated->grad || stated->grad_dtype);
  if (tensor.differentiable && (states_grad || tensor.gradient_dtype != tensor.dtype))
    json["grad"] =
        layout_json(plan, tensor, *tensor.gradient_layout, tensor.gradient_dtype, detail);
  if (!detail.pictures) return json;
  json["text"] = shape_text(tensor);
  if (tensor.reach) json["wrapped"] = json_of(tensor.reach->wrapped);
  return json;
}

Json tensors_json(const Plan& plan, const Detail& detail) {
  Json tensors = object_with_room(plan.tensors.size());
  for (const Tensor& tensor : plan.tensors)
    add_new_member(tensors, tensor.name, tensor_json(plan, tensor, detail));
  return tensors;
}

}  // namespace distop
