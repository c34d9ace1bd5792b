#include "fuzz/sizes/draw_sizes.hpp"

#include "fuzz/dice.hpp"

namespace distop {
namespace {

// What a cut is made to look like.
enum class Edge { even, remainder, empty_block, narrow_block, any };

// In the opening each kind of mesh meets the first three.
constexpr Index opening_edges = 3;
constexpr Index most_opening_meshes = 6;
// Later, one case in this many has blocks one or two wide beside the largest other sizes and
// params, so that a halo reaches past the next neighbour.
constexpr Index thin_period = 4;
// Where layouts are drawn, one case in this many has a partial input for sure.
constexpr Index partial_period = 7;
constexpr Index attempts_to_stay_small = 8;
constexpr Index attempts_to_keep_edges = 32;

bool has_edge(const SharedDim& dim, Edge edge) {
  switch (edge) {
    case Edge::even: return dim.divides;
    case Edge::remainder: return !dim.divides && dim.narrowest > 0;
    case Edge::empty_block: return dim.narrowest == 0;
    case Edge::narrow_block: return dim.narrowest == 1 || dim.narrowest == 2;
    case Edge::any: return true;
  }
  DISTOP_UNREACHABLE();
}

Index long_axes(const Dims& mesh) {
  return std::ranges::count_if(mesh, [](Index length) { return length > 1; });
}

// Meshes of one kind have equal numbers of ranks, and of axes that are longer than 1.
std::vector<std::vector<Dims>> kinds_of_meshes(const Space& space) {
  std::map<std::pair<Index, Index>, std::vector<Dims>> by_kind;
  for (const Dims& mesh : space.meshes) {
    if (volume(mesh) > 1) by_kind[{volume(mesh), -long_axes(mesh)}].push_back(mesh);
  }
  std::vector<std::vector<Dims>> kinds;
  kinds.reserve(by_kind.size());
  for (auto& [kind, meshes] : by_kind) kinds.push_back(std::move(meshes));
  return kinds;
}

// Keeps all where none passes.
template <typename Test>
void prefer(std::vector<Index>& values, Test test) {
  if (std::ranges::any_of(values, test)) std::erase_if(values, std::not_fn(test));
}

class SizeDrawer {
 public:
  SizeDrawer(const Space& space, std::uint64_t seed, Index number, Index attempt)
      : space_(space),
        dice_(stable_hash(fmt::format("{}:{}:{}", seed, number, attempt))),
        attempt_(attempt),
        draw_{.number = number} {}

  Draw draw() && {
    draw_mesh();
    if (space_.draws_layouts) draw_layouts();
    const Mesh mesh = mesh_of(space_, draw_);
    const std::vector<SignedDim> cuts = cut_dims(space_, draw_);
    all_differ_ = !opening_edge_ && thin_width_ == 0 && dice_.chance(35);
    for (const SizeChoice& size : space_.dims) draw_.dims.push_back(draw_length(size, cuts, mesh));
    for (const ParamChoice& param : space_.params) draw_.params.push_back(draw_place(param));
    return std::move(draw_);
  }

 private:
  bool is_first() const { return draw_.number == 0 && attempt_ == 0; }
  bool keeps_edges() const { return attempt_ < attempts_to_keep_edges; }

  void draw_mesh() {
    const std::vector<std::vector<Dims>> kinds = kinds_of_meshes(space_);
    const Index step = draw_.number - 1;
    const Index opening = opening_edges * std::min(std::ssize(kinds), most_opening_meshes);
    if (draw_.number == 0 && keeps_edges()) {
      draw_.mesh = space_.meshes[0];
      opening_edge_ = Edge::even;
    } else if (step < opening && keeps_edges()) {
      const std::vector<Dims>& meshes = kinds[step / opening_edges];
      draw_.mesh = meshes[step % opening_edges % std::ssize(meshes)];
      opening_edge_ = static_cast<Edge>(step % opening_edges);
    } else if (step % thin_period == 0 && !kinds.empty() && keeps_edges()) {
      const Index turn = step / thin_period;
      const Index round = turn / std::ssize(kinds);
      const std::vector<Dims>& meshes = kinds[turn % std::ssize(kinds)];
      draw_.mesh = meshes[round % std::ssize(meshes)];
      thin_width_ = round % 3 == 2 ? 2 : 1;
    } else if (kinds.empty() || dice_.chance(4)) {
      draw_.mesh = space_.meshes[0];
    } else {
      draw_.mesh = dice_.pick(dice_.pick(kinds));
    }
  }

  // Inputs often agree on the dimension that an axis cuts, as they do in models.
  void draw_layouts() {
    const std::vector<SignedTensor>& inputs = space_.signature.inputs;
    draw_.layouts.resize(inputs.size());
    Words names;
    for (const SignedTensor& input : inputs) {
      for (const std::string& name : input.dim_names()) names.push_back(name);
    }
    if (names.empty()) names = {""};
    for (int axis = 0; axis < draw_.mesh.size(); ++axis) {
      const bool is_plainest = draw_.number < 2 && attempt_ == 0;
      const bool agree = is_plainest || dice_.chance(40);
      const std::string& common = is_plainest ? names[0] : dice_.pick(names);
      for (std::size_t i = 0; i < inputs.size(); ++i)
        draw_.layouts[i].push_back(agree ? role_along(inputs[i], common) : draw_role(inputs[i]));
    }
    if (space_.draws_summands && draw_.number % partial_period == partial_period - 1 &&
        keeps_edges())
      make_partial(draw_.number / partial_period % (inputs.size() + 1));
    for (const auto& [input, layout] : space_.fixed_layouts) draw_.layouts[input] = layout;
  }

  // One past the last input stands for all.
  void make_partial(std::size_t chosen) {
    const std::vector<SignedTensor>& inputs = space_.signature.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if ((chosen == i || chosen == inputs.size()) && !inputs[i].limit)
        draw_.layouts[i][0] = summing;
    }
  }

  static Index role_along(const SignedTensor& input, const std::string& name) {
    const Words names = input.dim_names();
    const auto found = std::ranges::find(names, name);
    return found == names.end() ? replicating : found - names.begin();
  }

  Index draw_role(const SignedTensor& input) {
    if (space_.draws_summands && !input.limit && dice_.chance(15)) return summing;
    if (input.dims.empty() || dice_.chance(25)) return replicating;
    return dice_.between(0, std::ssize(input.dims) - 1);
  }

  Index draw_length(const SizeChoice& size, const std::vector<SignedDim>& all, const Mesh& mesh) {
    constexpr std::size_t most_considered = 64;
    std::vector<Index> values = size.values;
    if (values.size() > most_considered) {
      values.resize(most_considered / 4);
      while (values.size() < most_considered) values.push_back(dice_.pick(size.values));
      std::ranges::sort(values);
    }
    bool is_shared = false;
    for (const SignedDim& dim : all) {
      if (dim.size.name != size.name || !shared_dim(dim, 1, mesh)) continue;
      const auto prefer_edge = [&](Edge edge) {
        prefer(values, [&](Index n) { return has_edge(*shared_dim(dim, n, mesh), edge); });
      };
      if (space_.even) prefer_edge(Edge::even);
      // A size gets one edge, however many tensors cut it.
      if (std::exchange(is_shared, true) || !keeps_edges()) continue;
      if (thin_width_ == 0) prefer_edge(opening_edge_.value_or(draw_edge()));
      prefer(values, [&](Index n) { return shared_dim(dim, n, mesh)->narrowest >= thin_width_; });
    }
    if (thin_width_ > 0 && is_shared && attempt_ < attempts_to_stay_small) return values[0];
    if (thin_width_ > 0 && !is_shared && dice_.chance(60)) return values.back();
    if (all_differ_) {
      prefer(values, [&](Index n) {
        return n > 1 && std::ranges::count(draw_.dims, n) == 0 && !draw_.mesh.contains(n);
      });
    }
    if (attempt_ < attempts_to_stay_small) {
      // Of the default lengths, one more is in reach with every second case.
      constexpr Index steps = 12;
      const Index reach =
          ceil_div(std::ssize(size.values) * std::min(1 + draw_.number / 2, steps), steps);
      const Index most = std::max(size.values[reach - 1], values[0]);
      prefer(values, [&](Index n) { return n <= most; });
    }
    return dice_.pick(values);
  }

  Index draw_place(const ParamChoice& param) {
    if (is_first()) return param.places[0];
    if (thin_width_ == 0 || !param.values[param.places[0]].is_number() || dice_.chance(30))
      return dice_.pick(param.places);
    return std::ranges::max(param.places, {}, [&](Index place) { return param.values[place]; });
  }

  Edge draw_edge() {
    constexpr std::array edges = {Edge::even,        Edge::remainder,    Edge::remainder,
                                  Edge::empty_block, Edge::narrow_block, Edge::any,
                                  Edge::any};
    return dice_.pick(edges);
  }

  const Space& space_;
  Dice dice_;
  Index attempt_;
  Draw draw_;
  std::optional<Edge> opening_edge_;
  bool all_differ_ = false;
  Index thin_width_ = 0;  // of the blocks, in a thin case
};

}  // namespace

std::vector<Dims> meshes_within(const std::vector<SizeChoice>& axes, Index most_ranks,
                                bool is_optional) {
  std::vector<Dims> meshes{{}};
  for (const SizeChoice& axis : axes) {
    std::vector<Dims> longer;
    for (const Index length : axis.values) {
      for (const Dims& mesh : meshes) {
        if (length > most_ranks / volume(mesh)) continue;
        const bool is_left_out = is_optional && length == 1 && !mesh.empty();
        longer.push_back(is_left_out ? mesh : joined(mesh, {length}));
      }
    }
    meshes = std::move(longer);
  }
  std::ranges::stable_sort(meshes, {}, volume);
  return meshes;
}

Draw draw_sizes(const Space& space, std::uint64_t seed, Index number, Index attempt) {
  return SizeDrawer(space, seed, number, attempt).draw();
}

}  // namespace distop
