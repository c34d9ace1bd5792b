#include "fuzz/sizes/space.hpp"

#include "fuzz/dice.hpp"

namespace distop {
namespace {

std::string placements_text(const Dims& layout) {
  std::string text;
  for (const Index role : layout) {
    if (role >= 0) text += fmt::format("S{}", role);
    if (role == replicating) text += "R";
    if (role == summing) text += "P";
  }
  return text;
}

}  // namespace

// The first cases are plain, so that most faults are met in their simplest form.
Variant variant_of(const Space& space, Index number) {
  // Ties and infinities are left out: sound programs differ on those.
  constexpr std::array fills = {FillKind::wide,     FillKind::small, FillKind::offset,
                                FillKind::negative, FillKind::wide,  FillKind::drift};
  constexpr Index first_hard = 7;
  Dice dice(number);
  Variant variant{.dtype = number < 2 ? space.dtypes[0] : dice.pick(space.dtypes),
                  .hard_fill = std::nullopt,
                  .transposed = space.transposes && number % 5 == 4};
  if (number >= first_hard && (number - first_hard) % 3 == 0)
    variant.hard_fill = fills[(number - first_hard) / 3 % std::ssize(fills)];
  return variant;
}

ShardedSignature signature_of(const Space& space, const Draw& draw) {
  ShardedSignature signature = space.signature;
  for (std::size_t i = 0; i < draw.layouts.size(); ++i) {
    for (int axis = 0; axis < draw.mesh.size(); ++axis) {
      const Index role = draw.layouts[i][axis];
      if (role >= 0) signature.inputs[i].dims[role].axes.push_back(space.axes[axis].name);
      if (role == summing) signature.inputs[i].partial.push_back(space.axes[axis].name);
    }
  }
  return signature;
}

Mesh mesh_of(const Space& space, const Draw& draw) {
  // The frameworks have no mesh without axes.
  Mesh mesh(draw.mesh.empty() ? Dims{1} : draw.mesh);
  Words names;
  for (int axis = 0; axis < draw.mesh.size(); ++axis) names.push_back(space.axes[axis].name);
  mesh.set_names(names.empty() ? Words{"mesh0"} : names);
  return mesh;
}

Json sizes_of(const Space& space, const Draw& draw) {
  Json sizes = Json::object();
  for (std::size_t i = 0; i < draw.dims.size(); ++i) sizes[space.dims[i].name] = draw.dims[i];
  for (int axis = 0; axis < draw.mesh.size(); ++axis)
    sizes[space.axes[axis].name] = draw.mesh[axis];
  return sizes;
}

Json params_of(const Space& space, const Draw& draw) {
  Json params = Json::object();
  for (std::size_t i = 0; i < draw.params.size(); ++i)
    params[space.params[i].name] = space.params[i].values[draw.params[i]];
  return params;
}

std::string value_text(const Json& value) {
  return value.is_string() && is_identifier(value.get<std::string>()) ? value.get<std::string>()
                                                                      : to_text(value);
}

Words assignments_of(const Space& space, const Draw& draw) {
  Words words;
  for (const Json& group : {sizes_of(space, draw), params_of(space, draw)}) {
    for (const auto& each : group.items())
      words.push_back(each.key() + "=" + value_text(each.value()));
  }
  for (std::size_t i = 0; i < draw.layouts.size(); ++i)
    words.push_back(space.signature.inputs[i].name + ".layout=" + placements_text(draw.layouts[i]));
  return words;
}

std::optional<SharedDim> shared_dim(const SignedDim& dim, Index length, const Mesh& mesh) {
  SharedDim shared{
      .name = dim.size.text(), .axes = {}, .parts = 1, .divides = true, .narrowest = length};
  const LayoutRequest request = SignedTensor{.name = "", .dims = {dim}}.layout_on(mesh);
  const Dims& axes = request.axes_by_dim->at(0);
  shared.parts = mesh.extent(axes);
  if (shared.parts == 1) return std::nullopt;
  for (const Index axis : axes) {
    if (mesh.shape()[axis] > 1) shared.axes.push_back(mesh.names()[axis]);
  }
  const Layout layout = resolve(request, {length}, "");
  for (const Span& span : layout.cuts[0].spans)
    shared.narrowest = std::min(shared.narrowest, span.held());
  const Index pieces = dim.split.kind == Split::zigzag ? 2 : dim.split.count;
  shared.divides = length % shared.parts == 0 && length / shared.parts % pieces == 0;
  return shared;
}

std::vector<SignedDim> cut_dims(const Space& space, const Draw& draw) {
  const ShardedSignature signature = signature_of(space, draw);
  std::vector<SignedDim> dims;
  for (const auto* tensors : {&signature.inputs, &signature.outputs, &space.gradients}) {
    for (const SignedTensor& tensor : *tensors) {
      std::ranges::copy_if(tensor.dims, std::back_inserter(dims),
                           [](const SignedDim& dim) { return !dim.axes.empty(); });
    }
  }
  return dims;
}

std::vector<SharedDim> shared_dims(const Space& space, const Draw& draw) {
  const Mesh mesh = mesh_of(space, draw);
  const Json sizes = sizes_of(space, draw);
  std::vector<SharedDim> all;
  for (const SignedDim& dim : cut_dims(space, draw)) {
    if (!dim.size.name.empty() && !sizes.contains(dim.size.name)) continue;
    const auto shared = shared_dim(dim, sizes.value(dim.size.name, dim.size.fixed), mesh);
    if (shared && std::ranges::count(all, *shared) == 0) all.push_back(*shared);
  }
  return all;
}

bool is_valid(const Space& space, const Draw& draw) {
  for (const auto& [input, layout] : space.fixed_layouts) {
    if (draw.layouts[input] != layout) return false;
  }
  return !space.even || std::ranges::all_of(shared_dims(space, draw), &SharedDim::divides);
}

}  // namespace distop
