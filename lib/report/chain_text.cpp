#include <charconv>

#include "plan/block_sizes.hpp"
#include "plan/halos.hpp"
#include "plan/op_info.hpp"
#include "report/case_text.hpp"
#include "report/table.hpp"

namespace distop {
namespace {

// Their names, or else how many ranks they have. Empty if that is one.
std::string ranks_along(const Mesh& mesh, const Dims& axes) {
  if (mesh.extent(axes) == 1) return "";
  if (mesh.names().empty()) return std::to_string(mesh.extent(axes));
  Words names;
  for (const Index axis : axes) names.push_back(mesh.names()[axis]);
  return join(names, "*");
}

std::string halo_text(const Dims& widths) {
  Words words;
  for (int d = 0; d < widths.size(); ++d) {
    if (widths[d] > 0) words.push_back(fmt::format("d{}:{}", d, widths[d]));
  }
  return join(words, " ");
}

std::string sent_text(const Traffic& traffic) {
  return traffic.messages == 0 ? "" : bytes_text(traffic.bytes);
}

// Weights that every rank holds whole are too many, and too much alike, for a row each.
bool is_plain_weight(const Plan& plan, const Tensor& input) {
  const Layout& layout = *input.layout;
  return &input != &plan.tensors[plan.steps[0].inputs[0].tensor] && !input.rankwise() &&
         layout.replicas() == layout.mesh.size();
}

Words row_of_step(const Plan& plan, std::size_t s, const Costs* costs) {
  const Step& step = plan.steps[s];
  const StepRequest& request = *step.request;
  Words row{std::to_string(s), printable(request.name.empty() ? request.out[0] : request.name),
            request.op->name, shape_text(plan.tensors[step.outputs[0].tensor]),
            halo_text(halo_of(plan, step))};
  if (costs == nullptr) return row;
  const Cost& cost = costs->by_step[s];
  row.insert(row.end(), {sent_text(cost.forward.traffic), sent_text(cost.backward.traffic),
                         bytes_text(cost.peak_bytes), fmt::format("{:.2f}", cost.imbalance()),
                         ms_text(cost.seconds())});
  return row;
}

}  // namespace

std::string shape_text(const Tensor& tensor) {
  const Layout& layout = *tensor.layout;
  const Mesh& mesh = layout.mesh;
  if (tensor.rankwise())
    return fmt::format("rank-wise; rank {} has {}", mesh.rank_at(0),
                       to_text(layout.local_shape(0)));
  Words dims;
  for (int d = 0; d < layout.shape.size(); ++d) {
    const Cut& cut = layout.cuts[d];
    const std::string parts = ranks_along(mesh, cut.axes);
    dims.push_back(std::to_string(layout.shape[d]) + (parts.empty() ? "" : "/" + parts));
    if (cut.has_pieces())
      dims.back() += ":" + (cut.splits.empty() ? "pieces" : to_text(cut.splits[0]));
  }
  std::string text = "[" + join(dims) + "]";
  if (layout.summands() > 1)
    text += fmt::format(" {} over {}", name_of(layout.reduce), ranks_along(mesh, layout.partial));
  if (layout.replicas() > 1)
    text += fmt::format("{} x{}", layout.summands() > 1 ? "," : "", layout.replicas());
  return text;
}

std::optional<int> find_step(const Plan& plan, const std::string& word) {
  if (word.empty()) return std::nullopt;
  const auto count = static_cast<int>(plan.steps.size());
  int number = -1;
  if (std::from_chars(word.data(), word.data() + word.size(), number).ptr ==
      word.data() + word.size())
    return number >= 0 && number < count ? std::optional(number) : std::nullopt;
  for (int s = 0; s < count; ++s) {
    const StepRequest& request = *plan.steps[s].request;
    if (request.name == word || std::ranges::count(request.out, word) > 0) return s;
  }
  return std::nullopt;
}

std::string chain_text(const Plan& plan, const Costs* costs) {
  std::vector<Words> rows{{"step", "name", "op", "shape/parts", "halo", "forward", "backward",
                           "memory", "imbalance", "estimate"}};
  Index weights = 0;
  double weights_bytes = 0;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input) continue;
    if (is_plain_weight(plan, tensor)) {
      ++weights;
      weights_bytes += largest_block_bytes(plan.values[tensor.value]);
    } else {
      rows.push_back({"", tensor.name, "input", shape_text(tensor)});
    }
  }
  if (weights > 0) {
    rows.push_back({"", fmt::format("{} more", weights), weights == 1 ? "input" : "inputs",
                    fmt::format("not cut, {}", bytes_text(weights_bytes))});
  }
  for (std::size_t s = 0; s < plan.steps.size(); ++s) rows.push_back(row_of_step(plan, s, costs));
  return table_text(rows, "><<<<>>>>>");
}

}  // namespace distop
