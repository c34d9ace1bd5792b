#include "plan/fills.hpp"

#include "core/error.hpp"

namespace distop {
namespace {

FillKind default_fill(const Tensor& tensor) {
  if (tensor.dtype == DType::boolean) return FillKind::bits;
  switch (tensor.domain.kind) {
    case Domain::real: return is_integer(tensor.dtype) ? FillKind::wide_integer : FillKind::normal;
    case Domain::positive: return FillKind::positive;
    case Domain::probability: return FillKind::probability;
    case Domain::index: return FillKind::indices;
    case Domain::mask: return FillKind::bits;
  }
  DISTOP_UNREACHABLE();
}

// Empty if the tensor can hold `value`.
std::string why_unfit(const Tensor& tensor, double value) {
  if (!is_integer(tensor.dtype)) return "";
  if (rounded_to(tensor.dtype, value) != value || std::abs(value) > largest_exact_integer)
    return fmt::format("which is no {}", name_of(tensor.dtype));
  if (tensor.domain.kind != Domain::index || tensor.domain.has_index(value)) return "";
  return fmt::format("which is out of range: {} holds indices from 0 to {}", tensor.name,
                     tensor.domain.limit - 1);
}

void require_number_fits(const Tensor& tensor, double number, const std::string& path) {
  if (is_integer(tensor.dtype) && std::abs(number) >= largest_exact_integer)
    fail(Code::bad_value, path, "must be a whole number that lies below 2^53, not {}.", number);
  if (const std::string why = why_unfit(tensor, number); !why.empty())
    fail(Code::bad_value, path, "is {}, {}.", number, why);
}

// What a named fill stands for in a tensor of integers.
FillKind for_integers(const Tensor& tensor, FillKind kind, const std::string& path) {
  const bool is_index = tensor.domain.kind == Domain::index;
  const bool has_own_range = is_index || tensor.dtype == DType::boolean;
  if (kind == FillKind::normal || kind == FillKind::uniform ||
      (kind == FillKind::integer && has_own_range))
    return default_fill(tensor);
  if (kind == FillKind::small || kind == FillKind::masked) {
    fail(Code::bad_value, path, "\"{}\" needs a floating-point dtype, not {}.", name_of(kind),
         name_of(tensor.dtype));
  }
  const Layout& layout = *tensor.layout;
  const Index limit = tensor.domain.limit;
  const bool stays_in_range = (kind == FillKind::index && volume(layout.shape) <= limit) ||
                              (kind == FillKind::rank && layout.mesh.highest_rank() + 1 < limit);
  if (is_index && !stays_in_range && !tensor.domain.is_open) {
    fail(Code::bad_value, path, "\"{}\" leaves the range of {}, which holds indices from 0 to {}.",
         name_of(kind), tensor.name, limit - 1);
  }
  return kind;
}

// A rank-wise tensor's data is [grid..., local...].
Dims shape_of_data(const Tensor& tensor, const std::string& path) {
  const Layout& layout = *tensor.layout;
  if (!tensor.grid) return layout.shape;
  for (Index position = 0; position < tensor.grid->size(); ++position) {
    if (position < layout.mesh.size() && layout.local_shape(position) == layout.shape) continue;
    fail(Code::unsupported, path, "the blocks of {} differ in shape, so no one array holds them.",
         tensor.name);
  }
  const Dims& grid = tensor.grid->shape();
  if (grid.size() + layout.shape.size() <= Dims::capacity) return joined(grid, layout.shape);
  return joined({tensor.grid->size()}, layout.shape);
}

}  // namespace

Fill fill_of(const Tensor& tensor) {
  Fill fill{.kind = default_fill(tensor)};
  if (tensor.request != nullptr && tensor.request->fill) {
    fill = *tensor.request->fill;
    const std::string path = tensor.path + ".fill";
    if (fill.kind == FillKind::values) {
      require_data_fits(tensor, *fill.values, tensor.path + ".values", "the list");
    } else if (fill.kind == FillKind::number) {
      require_number_fits(tensor, fill.number, path);
    } else if (fill.kind != FillKind::file && is_integer(tensor.dtype)) {
      fill.kind = for_integers(tensor, fill.kind, path);
    }
  }
  // The members of a rank-wise tensor follow each other.
  const Dims members = tensor.rankwise() ? Dims{tensor.layout->mesh.size()} : Dims{};
  fill.shape = joined(members, tensor.layout->shape);
  fill.domain = tensor.domain;
  if (fill.kind == FillKind::indices && fill.domain.limit == 0 && volume(fill.shape) > 0)
    fail(Code::shape_mismatch, tensor.path, "{} indexes a dimension of length 0.", tensor.name);
  return fill;
}

void require_data_fits(const Tensor& tensor, const Array& data, const std::string& path,
                       const std::string& source) {
  const Dims wanted = shape_of_data(tensor, path);
  // Nested lists end at the first dimension that is empty.
  const bool ends_early = data.size() == 0 && data.shape == wanted.slice(0, data.shape.size());
  if (data.shape != wanted && !ends_early) {
    fail(Code::shape_mismatch, path, "{} has shape {}, but {} has shape {}.", source,
         to_text(data.shape), tensor.name, to_text(wanted));
  }
  for (Index i = 0; i < data.size() && is_integer(tensor.dtype); ++i) {
    const std::string why = why_unfit(tensor, data.values[i]);
    if (why.empty()) continue;
    fail(Code::bad_value, path, "{} holds {} at {}, {}.", source, data.values[i],
         to_text(unravel(i, data.shape)), why);
  }
}

}  // namespace distop
