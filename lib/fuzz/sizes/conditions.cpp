#include "fuzz/sizes/conditions.hpp"

namespace distop {
namespace {

void add_conditions_of_cuts(const Space& space, const Draw& draw, Words& met) {
  const std::vector<SharedDim> dims = shared_dims(space, draw);
  const Json params = params_of(space, draw);
  for (const SharedDim& dim : dims) {
    const std::string block = "a block of " + dim.name;
    if (dim.narrowest == 0) met.push_back(block + " is empty");
    if (!dim.divides && dim.axes.size() == 1 && !space.draws_layouts)
      met.push_back(fmt::format("{} does not divide {}", dim.axes[0], dim.name));
    if (!dim.divides) met.push_back(fmt::format("the cut of {} is uneven", dim.name));
    for (const auto& param : params.items()) {
      if (param.value().is_number_integer() && dim.narrowest < param.value().get<Index>())
        met.push_back(fmt::format("{} is narrower than {}", block, param.key()));
    }
    for (Index width = 2; width <= 4; ++width) {
      if (dim.narrowest < width) met.push_back(fmt::format("{} is narrower than {}", block, width));
    }
    if (space.draws_layouts) met.push_back(dim.name + " is cut");
  }
  if (std::ranges::count(dims, 0, &SharedDim::narrowest) > 0) met.emplace_back("a block is empty");
  if (!std::ranges::all_of(dims, &SharedDim::divides)) met.emplace_back("a cut is uneven");
  if (space.draws_layouts && !dims.empty()) met.emplace_back("an input is cut");
}

void add_conditions_of_layouts(const Space& space, const Draw& draw, Words& met) {
  for (std::size_t i = 0; i < draw.layouts.size(); ++i) {
    for (int axis = 0; axis < draw.mesh.size(); ++axis) {
      if (draw.mesh[axis] == 1 || draw.layouts[i][axis] != summing) continue;
      met.push_back(space.signature.inputs[i].name + " is partial");
      met.emplace_back("an input is partial");
    }
  }
}

enum class Outcome { failed, passed };

void add_conditions_of_sizes(const Space& space, const Draw& draw, Outcome outcome, Words& met) {
  const auto compare = [&](const std::vector<SizeChoice>& sizes, const auto& lengths) {
    for (Index i = 0; i < std::ssize(lengths); ++i) {
      for (const Index least : {1, 2}) {
        if (lengths[i] > least) met.push_back(fmt::format("{} > {}", sizes[i].name, least));
      }
      met.push_back(fmt::format("{} = {}", sizes[i].name, lengths[i]));
      for (Index j = 0; j < i; ++j) {
        // Almost anything passes on sizes of 1, which says nothing of their being equal.
        if (lengths[i] != lengths[j] || (outcome == Outcome::passed && lengths[i] == 1))
          met.push_back(fmt::format("{} differs from {}", sizes[j].name, sizes[i].name));
      }
    }
  };
  // As one condition: each half alone may rule out too few passes to be named.
  for (int i = 0; i < draw.mesh.size(); ++i) {
    for (int j = 0; j < i; ++j) {
      if (draw.mesh[i] > 1 && draw.mesh[j] > 1)
        met.push_back(fmt::format("{} > 1 and {} > 1", space.axes[j].name, space.axes[i].name));
    }
  }
  compare(space.axes, draw.mesh);
  if (volume(draw.mesh) > 1) met.emplace_back("there are several ranks");
  compare(space.dims, draw.dims);
}

// Of two that say as much, the earlier is named.
Words conditions_of(const Space& space, const Draw& draw, Outcome outcome) {
  Words met;
  const Variant variant = variant_of(space, draw.number);
  if (variant.transposed) met.emplace_back("the tensors are not contiguous");
  if (variant.hard_fill) {
    met.push_back(fmt::format("the fill is {}", name_of(*variant.hard_fill)));
    met.emplace_back("the fill is a hard one");
  }
  met.push_back(fmt::format("the dtype is {}", name_of(variant.dtype)));
  const Json params = params_of(space, draw);
  for (const auto& param : params.items())
    met.push_back(fmt::format("{} = {}", param.key(), value_text(param.value())));
  add_conditions_of_cuts(space, draw, met);
  add_conditions_of_layouts(space, draw, met);
  add_conditions_of_sizes(space, draw, outcome, met);
  return met;
}

}  // namespace

// It takes the condition of all failures that rules out most passes, and then the same among the
// passes that are left.
std::string shared_conditions(const Space& space, const Evidence& evidence) {
  constexpr std::size_t most_named = 3;
  constexpr double most_chance = 0.003;  // low, since there are dozens of conditions to try
  const auto lacks = [](const Words& met, const std::string& condition) {
    return std::ranges::count(met, condition) == 0;
  };
  Words common = conditions_of(space, evidence.failed.at(0), Outcome::failed);
  for (const auto* draws : {&evidence.failed, &evidence.shrunk}) {
    for (const Draw& draw : *draws)
      std::erase_if(common, std::bind_front(lacks, conditions_of(space, draw, Outcome::failed)));
  }
  std::vector<Words> passes;
  passes.reserve(evidence.passed.size());
  for (const Draw& draw : evidence.passed)
    passes.push_back(conditions_of(space, draw, Outcome::passed));

  const auto failures = static_cast<double>(evidence.failed.size());
  Words named;
  while (named.size() < most_named && !common.empty()) {
    const auto ruled_out = [&](const std::string& condition) {
      return std::ranges::count_if(passes, [&](const Words& met) { return lacks(met, condition); });
    };
    const std::string best = *std::ranges::max_element(common, {}, ruled_out);
    // That as many cases, picked at random, would all be among those that meet it.
    const double cases = failures + static_cast<double>(passes.size());
    const double meeting = cases - static_cast<double>(ruled_out(best));
    double chance = 1;
    for (std::size_t n = 0; n < evidence.failed.size(); ++n)
      chance *= (meeting - static_cast<double>(n)) / (cases - static_cast<double>(n));
    if (chance > most_chance) break;
    named.push_back(best);
    std::erase_if(passes, [&](const Words& met) { return lacks(met, best); });
  }
  return join(named, " and ");
}

}  // namespace distop
