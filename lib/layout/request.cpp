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

std::vector<Dims> cutting_axes(const LayoutRequest& request, const Dims& shape,
                               const std::string& name) {
  const std::string path = request.path + "." + request.key;
  if (request.axes_by_dim) {
    require_one_per_dim(std::ssize(*request.axes_by_dim), path, shape, name);
    return *request.axes_by_dim;
  }
  std::vector<Dims> axes(shape.size());
  for (Index axis = 0; axis < std::ssize(request.dim_by_axis); ++axis) {
    const std::optional<Index>& dim = request.dim_by_axis[axis];
    if (!dim) continue;
    if (*dim < -shape.size() || *dim >= shape.size()) {
      fail(Code::bad_value, fmt::format("{}[{}]", path, axis), "{} has no dimension {} (shape {}).",
           name, *dim, to_text(shape));
    }
    axes[*dim < 0 ? *dim + shape.size() : *dim].push_back(axis);
  }
  return axes;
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
  const std::vector<Dims> axes = cutting_axes(request, shape, name);
  if (request.sizes) {
    require_one_per_dim(std::ssize(*request.sizes), request.path + ".sizes", shape, name);
  }
  Layout layout{request.mesh, shape, {}, request.partial, request.reduce, request.split};
  for (int d = 0; d < shape.size(); ++d) {
    const Index parts = request.mesh.extent(axes[d]);
    const auto sizes = request.sizes ? (*request.sizes)[d] : std::nullopt;
    if (sizes) {
      layout.cuts.push_back(stated_sizes(*sizes, axes[d], parts, shape[d],
                                         fmt::format("{}.sizes[{}]", request.path, d)));
      continue;
    }
    if (request.split == Split::balanced && !request.allow_empty &&
        parts > std::max<Index>(shape[d], 1)) {
      const Index entry = request.axes_by_dim ? d : axes[d].back();
      fail(Code::empty_block, fmt::format("{}.{}[{}]", request.path, request.key, entry),
           "cannot cut dimension {} of {} (length {}, shape {}) into {} parts. Use {}{} there, or "
           "set \"allow_empty\": true.",
           d, name, shape[d], to_text(shape), parts, shape[d] > 1 ? "at most " : "",
           counted(std::max<Index>(shape[d], 1), "part"));
    }
    layout.cuts.push_back(cut_further(uncut(shape[d]), request.mesh, axes[d], request.split));
  }
  return layout;
}

}  // namespace distop
