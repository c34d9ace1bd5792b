#include "fuzz/sizes/shrink_sizes.hpp"

#include <numeric>
#include <set>

namespace distop {
namespace {

using Draws = std::vector<Draw>;

// An empty block weighs a little more than two elements: a fault that two ranks show with one or
// two elements each is easier to follow there, and may have another cause where a rank has none.
auto weight_of(const Space& space, const Draw& draw) {
  Index halves = 2 * std::accumulate(draw.dims.begin(), draw.dims.end(), Index{0});
  for (const SharedDim& dim : shared_dims(space, draw))
    halves += dim.narrowest == 0 ? 2 * dim.parts + 1 : 0;
  Index roles = 0;
  for (const Dims& layout : draw.layouts) {
    for (const Index role : layout) roles += role == summing ? max_tensor_dims + 1 : role + 1;
  }
  const Variant variant = variant_of(space, draw.number);
  const Index oddities = Index{variant.hard_fill.has_value()} + Index{variant.transposed} +
                         Index{variant.dtype != space.dtypes[0]};
  const Index params = std::accumulate(draw.params.begin(), draw.params.end(), Index{0});
  return std::tuple(oddities, volume(draw.mesh), draw.mesh.size(), halves, roles, params);
}

// The lengths that are worth trying in place of one: the first few, and some just below it. A
// longer one may fill an empty block.
std::vector<Index> lengths_near(const std::vector<Index>& values, Index length) {
  constexpr Index first_few = 12;
  const Index own = std::ranges::find(values, length) - values.begin();
  std::set<Index> places;
  for (Index place = 0; place < std::min(first_few, std::ssize(values)); ++place)
    places.insert(place);
  for (Index step = own / 2; step > 0; step /= 2) places.insert(own - step);
  for (Index step = 1; step <= std::min<Index>(own, 4); ++step) places.insert(own - step);
  std::vector<Index> lengths;
  lengths.reserve(places.size());
  for (const Index place : places) lengths.push_back(values[place]);
  return lengths;
}

Draws with_other_length(const Space& space, const Draw& draw) {
  Draws draws;
  for (std::size_t i = 0; i < draw.dims.size(); ++i) {
    for (const Index length : lengths_near(space.dims[i].values, draw.dims[i]))
      draws.emplace_back(draw).dims[i] = length;
  }
  return draws;
}

// A drawn mesh may lose either of its axes.
Draws on_other_meshes(const Space& space, const Draw& draw) {
  Draws draws;
  for (const Dims& mesh : space.meshes) {
    if (mesh == draw.mesh || volume(mesh) > volume(draw.mesh)) continue;
    if (mesh.size() == draw.mesh.size()) draws.emplace_back(draw).mesh = mesh;
    for (int kept = 0; mesh.size() < draw.mesh.size() && kept < draw.mesh.size(); ++kept) {
      Draw& flat = draws.emplace_back(draw);
      flat.mesh = mesh;
      for (Dims& layout : flat.layouts) layout = {layout[kept]};
    }
  }
  return draws;
}

Draws one_change(const Space& space, const Draw& draw, Index numbers) {
  Draws draws = with_other_length(space, draw);
  for (const Draw& other : on_other_meshes(space, draw)) draws.push_back(other);
  for (std::size_t i = 0; i < draw.params.size(); ++i) {
    for (const Index place : space.params[i].places) draws.emplace_back(draw).params[i] = place;
  }
  for (std::size_t i = 0; i < draw.layouts.size(); ++i) {
    for (int axis = 0; axis < draw.mesh.size(); ++axis) {
      for (Index role = replicating; role < std::ssize(space.signature.inputs[i].dims); ++role)
        draws.emplace_back(draw).layouts[i][axis] = role;
    }
  }
  std::vector<Variant> variants;
  for (Index number = 0; number < numbers; ++number) {
    if (std::ranges::count(variants, variant_of(space, number)) > 0) continue;
    variants.push_back(variant_of(space, number));
    draws.emplace_back(draw).number = number;
  }
  return draws;
}

// For what must change together: a mesh and the length that it leaves a remainder of, two lengths
// that `assume` ties, or a length and the halo that it is narrower than.
Draws two_changes(const Space& space, const Draw& draw) {
  Draws firsts = on_other_meshes(space, draw);
  for (const Draw& other : one_change(space, draw, 0)) {
    if (other.mesh == draw.mesh && weight_of(space, other) < weight_of(space, draw))
      firsts.push_back(other);
  }
  Draws draws;
  for (const Draw& first : firsts) {
    for (const Draw& second : with_other_length(space, first)) draws.push_back(second);
  }
  return draws;
}

// A few elements may pass by luck, as where a local maximum happens to be the global one.
Draws with_other_data(const Space& space, const Draw& draw, Index numbers) {
  constexpr int most_tries = 4;
  Draws draws;
  int tries = 0;
  for (Index number = 0; number < numbers && tries < most_tries; ++number) {
    if (number == draw.number || variant_of(space, number) != variant_of(space, draw.number))
      continue;
    ++tries;
    Draw redrawn = draw;
    redrawn.number = number;
    for (const Draw& other : one_change(space, redrawn, 0)) draws.push_back(other);
  }
  return draws;
}

}  // namespace

Draw shrink_sizes(const Space& space, Draw failing, Index numbers,
                  const std::function<bool(const Draw&)>& fails,
                  const std::function<bool()>& may_go_on) {
  std::set<std::pair<Index, Words>> tried;
  const auto advance_to_any = [&](const Draws& candidates) {
    const auto own = weight_of(space, failing);
    std::multimap<std::remove_const_t<decltype(own)>, const Draw*> lighter;
    for (const Draw& candidate : candidates) {
      const auto weight = weight_of(space, candidate);
      if (weight < own && is_valid(space, candidate)) lighter.emplace(weight, &candidate);
    }
    for (const auto& [weight, candidate] : lighter) {
      if (!may_go_on()) return false;
      if (!tried.emplace(candidate->number, assignments_of(space, *candidate)).second) continue;
      if (!fails(*candidate)) continue;
      failing = *candidate;
      return true;
    }
    return false;
  };
  while (advance_to_any(one_change(space, failing, numbers)) ||
         advance_to_any(two_changes(space, failing)) ||
         advance_to_any(with_other_data(space, failing, numbers))) {
  }
  return failing;
}

}  // namespace distop
