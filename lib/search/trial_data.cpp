#include "search/trial_data.hpp"

#include "check/subject/given.hpp"
#include "fuzz/dice.hpp"
#include "plan/fills.hpp"
#include "search/messages.hpp"

namespace distop {
namespace {

constexpr Index few_indices = 12;  // up to which chance meets them all

// An op may take more indices than the function does. These keep to the signature's limit, unless
// the params name an ignored one beyond it.
Domain promised_domain(const TrialCase& trial, std::size_t input, Domain domain) {
  if (const std::optional<SignedSize>& limit = trial.signature->inputs[input].limit)
    domain = Domain::indices_below(trial.sizes.value(limit->name, limit->fixed), domain.ignored);
  const bool is_beyond = domain.ignored < 0 || domain.ignored >= domain.limit;
  if (is_beyond && trial.params.value("ignore_index", Json()).is_null()) domain.ignored.reset();
  return domain;
}

Array drawn_whole(const Plan& plan, Tensor input, const TensorRequest& request) {
  input.request = &request;
  input.fill = fill_of(input);
  return whole_of(plan, {&input, input.value, input.name});
}

// A few elements would rarely reach the values at which exp overflows.
void plant_extremes(Array& whole, std::uint64_t seed) {
  Dice dice(seed);
  const std::vector<Index> order = dice.shuffled(std::min<Index>(whole.size(), 1024));
  const bool starts_high = dice.chance(75);
  for (std::size_t n = 0; n < std::min<std::size_t>(order.size(), 2); ++n) {
    const auto size = static_cast<double>(dice.between(100, 149)) + 0.5;
    whole.values[order[n]] = starts_high == (n == 0) ? size : -size;
  }
}

// The first and last index of each block, along the dimensions of that length.
std::vector<Index> borders_along(const Plan& plan, Index length) {
  std::vector<Index> borders{0, length - 1};
  for (const Tensor& tensor : plan.tensors) {
    const Layout& layout = *tensor.layout;
    for (int d = 0; d < layout.shape.size(); ++d) {
      if (layout.shape[d] != length) continue;
      for (const Span& span : layout.cuts[d].spans)
        span.for_each_range([&](Range range) {
          borders.insert(borders.end(), {range.start, range.stop - 1});
        });
    }
  }
  std::erase_if(borders, [&](Index index) { return index < 0 || index >= length; });
  return borders;
}

// In a real vocabulary, a few ids would never meet the border of a block.
void plant_borders(Array& ids, const std::vector<Index>& borders, std::uint64_t seed) {
  Dice dice(seed);
  for (double& id : ids.values) {
    if (dice.chance(40)) id = static_cast<double>(dice.pick(borders));
  }
}

// The function may also turn it into indices or a mask.
Array changed_by_user(const Bench& bench, const Tensor& input, Array whole,
                      TensorRequest& request) {
  Packet message{{{"do", "fill"},
                  {"case", subject_json(bench.declaration)},
                  {"name", input.name},
                  {"dtype", name_of(input.dtype)}}};
  const Dims shape = whole.shape;
  message.head["data"] = message.add(std::move(whole));
  const std::string path = "fills." + input.name;
  Packet reply = bench.workers.call_reference(message, bench.workers.seconds_to_load(), path);
  Returned changed = read_returned(reply, reply.head);
  if (!changed.instead.empty())
    fail(Code::bad_value, path, "it has returned {}, not a tensor.", changed.instead);
  if (changed.values.shape != shape) {
    fail(Code::shape_mismatch, path, "it has turned shape {} into {}.", to_text(shape),
         to_text(changed.values.shape));
  }
  const DType dtype = dtype_for(changed.dtype, path);
  if (is_integer(dtype)) request.dtype = dtype;
  if (!is_integer(dtype) && is_integer(input.dtype)) request.dtype.reset();
  return std::move(changed.values);
}

std::string values_text(const Array& array, int dim, Index first) {
  if (dim == array.shape.size()) return fmt::format("{:.4g}", array.values[first]);
  Words parts;
  const Index stride = row_major_strides(array.shape)[dim];
  for (Index i = 0; i < array.shape[dim]; ++i)
    parts.push_back(values_text(array, dim + 1, first + i * stride));
  return "[" + join(parts) + "]";
}

}  // namespace

void settle_data(const Bench& bench, const TrialCase& trial, const Plan& plan, Case& source) {
  const std::optional<FillKind> hard_fill = trial.hard_fill;
  const bool is_drawn = bench.declaration.cases.is_null();
  for (std::size_t i = 0; i < source.inputs.size(); ++i) {
    Tensor input = plan.tensors[i];
    TensorRequest& request = source.inputs[i];
    if (is_drawn && !request.fill) input.domain = promised_domain(trial, i, input.domain);
    const bool is_hard =
        hard_fill && !request.fill && !is_integer(input.dtype) && input.domain.kind == Domain::real;
    if (is_hard) request.fill = Fill{*hard_fill};
    const bool has_extremes = is_hard && hard_fill == FillKind::wide;
    const bool is_changed = bench.declaration.filled_by_function.contains(input.name);
    const bool has_borders = is_drawn && !request.fill && input.domain.kind == Domain::index &&
                             input.domain.limit > few_indices;
    const bool is_narrowed = input.domain != plan.tensors[i].domain;
    if (!has_extremes && !has_borders && !is_changed && !is_narrowed) continue;
    Array whole = drawn_whole(plan, input, request);
    if (has_extremes) plant_extremes(whole, source.seed + i);
    if (has_borders) plant_borders(whole, borders_along(plan, input.domain.limit), source.seed + i);
    if (is_changed) whole = changed_by_user(bench, input, std::move(whole), request);
    // When the layout was drawn, it was not known that the input would be a mask or indices.
    if (trial.has_drawn_layouts && request.dtype && is_integer(*request.dtype))
      request.layout->partial = {};
    request.fill =
        Fill{.kind = FillKind::values, .values = std::make_shared<Array>(std::move(whole))};
  }
}

Words data_lines(const Plan& plan) {
  constexpr Index most_elements = 12;
  Words lines;
  for (const NamedValue& given : givens_of(plan)) {
    const Layout& layout = *plan.values[given.value].layout;
    if (given.tensor->rankwise() || volume(layout.shape) > most_elements) return {};
    const Words& dim_names = given.tensor->request->dim_names;
    lines.push_back(fmt::format("{}{} = {}", given.name, signature_text(layout, dim_names),
                                values_text(whole_of(plan, given), 0, 0)));
  }
  return lines;
}

}  // namespace distop
