#include "layout/request.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

void require_one_per_dim(Index count, const std::string& path, const Dims& shape,
                         const std::string& name) {
  if (count == shape.size()) return;
  fail(Code::ndim_mismatch, path, "has length {}, but {} has {} (shape {}).", count, name,
       counted(shape.size(), "dimension"), to_text(shape));
}

// One mesh axis that cuts a dimension.
struct Cutter {
  Index axis;
  std::optional<Index> split_factor;
};
using Cutters = std::vector<Cutter>;

std::vector<Cutters> cutters_by_dim(const LayoutRequest& request, const Dims& shape,
                                    const std::string& name) {
  const std::string path = request.path + "." + request.key;
  std::vector<Cutters> cutters(shape.size());
  if (const auto& by_dim = request.axes_by_dim) {
    if (request.key != "spec" || std::ssize(*by_dim) > shape.size())
      require_one_per_dim(std::ssize(*by_dim), path, shape, name);
    for (std::size_t d = 0; d < by_dim->size(); ++d) {
      for (const Index axis : (*by_dim)[d]) cutters[d].push_back({axis, std::nullopt});
    }
  }
  for (const auto& [axis, dim, split_factor] : request.shards) {
    if (dim < -shape.size() || dim >= shape.size()) {
      fail(Code::bad_value, fmt::format("{}[{}]", path, axis), "{} has no dimension {} (shape {}).",
           name, dim, to_text(shape));
    }
    cutters[dim < 0 ? dim + shape.size() : dim].push_back({axis, split_factor});
  }
  return cutters;
}

bool is_strided(const Cutter& cutter) { return cutter.split_factor.has_value(); }

// By axis; none where the dimension follows the layout's plain split.
std::vector<Split> own_splits(const LayoutRequest& request, int d, const Cutters& cutters) {
  const std::optional<Split> own =
      request.split_by_dim ? (*request.split_by_dim)[d] : request.split;
  std::vector<Split> splits;
  if (!own && std::ranges::none_of(cutters, is_strided)) return splits;
  Split split = own.value_or(request.plain_split);
  for (const Cutter& cutter : cutters) {
    if (cutter.split_factor) split = {Split::strided, *cutter.split_factor};
    splits.push_back(split);
    split = split.next();
  }
  return splits;
}

// Into how many parts balanced splits cut a dimension.
Index balanced_parts(const LayoutRequest& request, const Dims& axes,
                     const std::vector<Split>& splits) {
  Index parts = 1;
  for (int i = 0; i < axes.size(); ++i) {
    const Split split = splits.empty() ? request.plain_split : splits[i];
    if (split.kind == Split::balanced) parts *= request.mesh.shape()[axes[i]];
  }
  return parts;
}

Cut stated_sizes(const std::vector<Index>& sizes, const Dims& axes, Index parts, Index extent,
                 const std::string& path) {
  if (std::ssize(sizes) != parts) {
    fail(Code::bad_layout, path, "lists {}, but the dimension is cut into {}.",
         counted(std::ssize(sizes), "size"), counted(parts, "part"));
  }
  Index total = 0;
  for (const Index size : sizes) {
    if (size > extent - total) {
      fail(Code::bad_layout, path, "the sizes add up to more than the dimension's length {}.",
           extent);
    }
    total += size;
  }
  if (total != extent) {
    fail(Code::bad_layout, path, "the sizes add up to {}, but the dimension has length {}.", total,
         extent);
  }
  return cut_by_sizes(axes, sizes);
}

}  // namespace

Layout resolve(const LayoutRequest& request, const Dims& shape, const std::string& name) {
  const std::vector<Cutters> cutters = cutters_by_dim(request, shape, name);
  if (request.sizes)
    require_one_per_dim(std::ssize(*request.sizes), request.path + ".sizes", shape, name);
  if (request.split_by_dim)
    require_one_per_dim(std::ssize(*request.split_by_dim), request.path + ".split", shape, name);
  Layout layout{request.mesh, shape, {}, request.partial, request.reduce, request.plain_split};
  for (int d = 0; d < shape.size(); ++d) {
    Dims axes;
    for (const Cutter& cutter : cutters[d]) axes.push_back(cutter.axis);
    const std::vector<Split> splits = own_splits(request, d, cutters[d]);
    if (const auto sizes = request.sizes ? (*request.sizes)[d] : std::nullopt) {
      const std::string path = fmt::format("{}.sizes[{}]", request.path, d);
      if (std::ranges::any_of(cutters[d], is_strided))
        fail(Code::bad_layout, path, "a _StridedShard fixes the sizes itself. Write null here.");
      layout.cuts.push_back(stated_sizes(*sizes, axes, request.mesh.extent(axes), shape[d], path));
      // Whatever inherits this cut must not be in pieces, since this one isn't.
      if (std::ranges::all_of(splits, &Split::is_plain)) layout.cuts.back().splits = splits;
      continue;
    }
    const Index parts = balanced_parts(request, axes, splits);
    if (!request.allow_empty && parts > std::max<Index>(shape[d], 1)) {
      const Index entry = request.axes_by_dim ? d : axes.back();
      fail(Code::empty_block, fmt::format("{}.{}[{}]", request.path, request.key, entry),
           "cannot cut dimension {} of {} (length {}, shape {}) into {} parts. Use {}{} there, or "
           "set \"allow_empty\": true.",
           d, name, shape[d], to_text(shape), parts, shape[d] > 1 ? "at most " : "",
           counted(std::max<Index>(shape[d], 1), "part"));
    }
    layout.cuts.push_back(cut_anew(shape[d], request.mesh, axes, splits, request.plain_split));
  }
  return layout;
}

}  // namespace distop
