#include "fuzz/draw.hpp"

#include "fuzz/draw_layout.hpp"
#include "ops/registry.hpp"
#include "scenario/hard.hpp"
#include "scenario/read.hpp"

// Parameters are drawn from their descriptions, and the planner says which draws are valid. So a
// new op needs no code here, and at most a `draw` of its own.
namespace distop {
namespace {

const Words float_names = {"float32", "float64", "float16", "bfloat16"};

struct Planned {
  Case source;
  Plan plan;

  explicit Planned(const Json& json) : source(read_case(json, "", 0)), plan(make_plan(source)) {}
};

// Null if the case is refused, or too large to be quick.
std::unique_ptr<Planned> try_plan(const Json& json, Index most_elements) {
  try {
    auto planned = std::make_unique<Planned>(json);
    const auto is_small = [&](const Tensor& t) { return volume(t.layout->shape) <= most_elements; };
    return std::ranges::all_of(planned->plan.tensors, is_small) ? std::move(planned) : nullptr;
  } catch (const Error&) {
    return nullptr;
  } catch (const std::logic_error& error) {
    throw InternalError(fmt::format("{}, while planning {}", error.what(), to_text(json)));
  }
}

class Drawer : public Dice {
 public:
  using Dice::Dice;

  std::optional<Json> draw(const OpInfo& op, bool chain, bool hard) {
    // A few cases are large enough for the libraries' kernels and the vectorised loops.
    large_ = !chain && chance(2);
    json_ = Json::object();
    if (!add_step(op, chain)) return std::nullopt;
    Index more = chain ? between(1, 3) : 0;
    for (int tries = 0; more > 0 && tries < 30; ++tries) {
      const OpInfo& next = pick(all_ops());
      if (next.is_collective() == op.is_collective() && add_step(next, true)) --more;
    }
    draw_dtypes(op, chain);
    json_["seed"] = between(0, 1 << 20);
    if (!op.is_collective()) add_layouts();
    const std::unique_ptr<Planned> planned = plan();
    if (!planned) return std::nullopt;
    const std::vector<FillKind> fills = hard_fills_for(planned->plan);
    const bool is_hard = chance(25) || hard;
    return is_hard && !fills.empty() ? with_hard_fill(json_, planned->plan, pick(fills)) : json_;
  }

 private:
  std::unique_ptr<Planned> plan() const { return try_plan(json_, large_ ? 200000 : 1500); }

  Dims draw_shape() {
    Dims shape;
    const Index ndim = chance(3) ? 0 : between(1, 5);
    constexpr std::array<Index, 6> large_extents = {0, 5000, 200, 70, 26, 13};
    while (shape.size() < ndim) {
      const bool leading = shape.size() < 2 && ndim > 2;
      shape.push_back(large_ ? between(shape.empty() ? 1 : 6, large_extents[ndim])
                             : between(1, leading ? 4 : 15 - 2 * ndim + 2));
    }
    return shape;
  }

  Index draw_extent() {
    if (large_) return between(1, 40);
    return between(1, chance(30) ? 12 : 4);
  }

  Json draw_element(const ParamInfo& param, int ndim) {
    const auto least = static_cast<Index>(std::max(param.least, -1.0));
    const auto small = [&] { return least + (chance(40) ? 0 : between(0, chance(15) ? 5 : 2)); };
    switch (param.kind) {
      case ParamKind::flag: return chance(50);
      case ParamKind::integer:
        if (param.least < 0) return between(-6, 8);
        return large_ && param.fallback.empty() ? between(8, 40) : small();
      case ParamKind::real: return pick(std::array{0.001, 0.1, 0.5});
      case ParamKind::reals:
        return pick(std::array{0.4, 0.75, 1.0, 1.1, 1.3, 1.5, 2.0, 2.0, 2.1, 3.0});
      case ParamKind::axis:
      case ParamKind::mesh_axes:
      case ParamKind::axes: return between(-ndim, std::max(ndim - 1, 0));
      case ParamKind::choices:
      case ParamKind::choice: return pick(param.choices);
      case ParamKind::widths: return {small(), small()};
      case ParamKind::padding: return chance(30) ? Json{small(), small()} : Json(small());
      case ParamKind::lengths:
      case ParamKind::integers: return small();
      case ParamKind::text: return "";
    }
    DISTOP_UNREACHABLE();
  }

  Json draw_param(const ParamInfo& param, int ndim) {
    if (param.kind == ParamKind::padding && chance(12)) return pick(param.choices);
    if ((param.kind == ParamKind::axes || param.kind == ParamKind::mesh_axes) && chance(60)) {
      std::vector<Index> axes = shuffled(ndim);
      if (chance(60)) axes.resize(between(std::min(ndim, 1), ndim));
      return axes;
    }
    const bool per_dim = param.kind == ParamKind::integers || param.kind == ParamKind::reals ||
                         param.kind == ParamKind::padding || param.kind == ParamKind::choices;
    if (param.kind != ParamKind::widths && !(per_dim && chance(50))) {
      const Json entry = draw_element(param, ndim);
      return entry.is_array() ? entry[0] : entry;
    }
    Json list = Json::array();
    for (Index count = per_dim ? ndim - 2 : between(0, ndim); count > 0; --count)
      list.push_back(draw_element(param, ndim));
    return list;
  }

  // Something that may fit `shape`: broadcast against it, join it, or multiply it.
  Dims related(Dims shape) {
    if (!shape.empty() && chance(50)) shape[between(0, shape.size() - 1)] = between(1, 5);
    if (shape.size() >= 2 && chance(40))
      std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
    if (chance(30)) shape = shape.from(static_cast<int>(between(0, shape.size())));
    for (int d = 0; d < shape.size(); ++d) shape[d] = chance(12) ? 1 : shape[d];
    return shape;
  }

  // Returns the shapes of the inputs, as far as the op has a say in them.
  std::vector<Dims> let_op_draw(const OpInfo& op, const Dims& first, Json& params) {
    if (!op.draw) return {};
    Drawing drawing{.between = [this](Index least, Index most) { return between(least, most); },
                    .extent = [this] { return draw_extent(); },
                    .shapes = {first}};
    op.draw(drawing);
    for (const auto& [name, value] : drawing.params) {
      params.erase(name);
      if (!value.empty()) params[name] = Json::parse(value);
    }
    return drawing.shapes;
  }

  // Adds the step if it gives a valid case. A chain's step reads the newest result.
  bool add_step(const OpInfo& op, bool chain) {
    const Json before = json_;
    const std::unique_ptr<Planned> so_far = json_.empty() ? nullptr : plan();
    const Tensor* newest =
        so_far ? &so_far->plan.tensors[so_far->plan.steps.back().outputs[0].tensor] : nullptr;
    const Dims shape = newest != nullptr ? newest->layout->shape : draw_shape();
    Json step{{"op", op.name}, {"params", Json::object()}};
    for (const ParamInfo& param : op.params) {
      if (chance(param.fallback.empty() ? 75 : 50))
        step["params"][param.name] = draw_param(param, shape.size());
    }
    const std::vector<Dims> own_shapes = let_op_draw(op, shape, step["params"]);
    Signature names;
    try {
      names = signature_of(op, read_params(op, Node(step["params"], "")),
                           own_shapes.empty() ? between(1, 3) : std::ssize(own_shapes));
    } catch (const Error&) {
      return false;
    }
    const std::string suffix = chain ? "_" + std::to_string(json_["steps"].size()) : "";
    for (std::size_t i = 0; i < names.inputs.size(); ++i) {
      std::string& name = names.inputs[i];
      if (so_far && (i == 0 || chance(25))) {
        name = i == 0 ? newest->name : pick(so_far->plan.tensors).name;
        continue;
      }
      name += suffix;
      Json input = op.is_collective() ? draw_rank_grid(*this) : Json::object();
      const char* key = op.is_collective() ? "local_shape" : "shape";
      if (i < own_shapes.size()) {
        input[key] = list_of(own_shapes[i]);
      } else if (i == 0) {
        input[key] = list_of(shape);
      } else if (chance(50)) {
        input[key] = list_of(related(shape));
      }
      json_["inputs"][name] = input;
    }
    for (std::string& name : names.outputs) name += suffix;
    if (op.is_collective() && chance(30))
      json_[chain ? "tensors" : "outputs"][names.outputs[0]] = draw_rank_grid(*this);
    step["in"] = names.inputs;
    step["out"] = names.outputs;
    if (chain) {
      json_["steps"].push_back(step);
    } else {
      json_["op"] = op.name;
      json_["params"] = step["params"];
    }
    if (plan()) return true;
    json_ = before;
    return false;
  }

  Json draw_values(const Dims& shape) {
    if (shape.empty()) return static_cast<double>(between(-300, 300)) / 100;
    Json list = Json::array();
    while (std::ssize(list) < shape[0]) list.push_back(draw_values(shape.from(1)));
    return list;
  }

  void draw_dtypes(const OpInfo& op, bool chain) {
    // A cast has fixed the dtypes of what follows it, so another one may not fit.
    const Json before = json_;
    std::string dtype = chance(45) ? "float32" : pick(float_names);
    if (!chain && op.takes != Takes::floats && chance(15))
      dtype = pick(Words{"int32", "int64", "bool"});
    json_["dtype"] = dtype;
    if (chance(15)) {
      for (Json& input : json_["inputs"]) input["dtype"] = dtype;
      json_["dtype"] = pick(float_names);
    }
    if (!plan()) json_ = before;
  }

  // Each addition stays only if the case is still valid with it.
  void offer(const std::string& path, const Json& addition) {
    const Json before = json_;
    for (const auto& member : addition.items())
      set_path(json_, path + "." + member.key(), member.value());
    if (!plan()) json_ = before;
  }

  void add_layouts() {
    const std::unique_ptr<Planned> planned = plan();
    if (!planned) return;
    json_["mesh"] = draw_mesh(*this);
    const bool backwards = chance(8);
    for (const Tensor& tensor : planned->plan.tensors) {
      const Dims& shape = tensor.layout->shape;
      const bool is_input = tensor.role == Tensor::Role::input;
      const bool is_first = &tensor == planned->plan.tensors.data();
      // A loss's inputs keep to its domain; other reductions' summands would leave it by rounding.
      const bool is_real = tensor.fill.kind == FillKind::normal;
      const Words reductions = is_real ? words_of(reduce_names) : Words{"sum"};
      Json addition = Json::object();
      if (is_input ? !backwards && (is_first || chance(45)) : backwards || chance(35))
        addition = draw_layout(*this, shape, json_["mesh"], reductions);
      if (is_input && chance(6))
        addition["grad"] = draw_layout(*this, shape, json_["mesh"], {"sum", "avg"});
      if (is_input && chance(8)) addition["grad"]["dtype"] = pick(float_names);
      if (is_input && tensor.domain.kind == Domain::index && chance(20))
        addition["dtype"] = "int32";
      if (is_input && !is_first && chance(5)) addition["requires_grad"] = false;
      if (tensor.role != Tensor::Role::intermediate && is_real && !planned->source.chain) {
        if (chance(15)) {
          addition["fill"] = pick(Json{"integer", "integer", "uniform", "rank", 1, 0.1});
        } else if (volume(shape) <= 24 && chance(8)) {
          addition["values"] = draw_values(shape);
        }
      }
      const char* results = planned->source.chain ? "tensors." : "outputs.";
      if (!addition.empty()) offer((is_input ? "inputs." : results) + tensor.name, addition);
    }
    if (!planned->source.chain && chance(30)) {
      Json work = draw_partition(*this, joined(planned->plan.tensors[0].layout->shape, {1}));
      work.erase("sizes");
      offer("work", work);
    }
  }

  Json json_;
  bool large_ = false;
};

}  // namespace

Json draw_case(std::uint64_t seed, Index number, const OpInfo* op, bool hard) {
  Drawer drawer(stable_hash(fmt::format("{}:{}", seed, number)));
  std::vector<const OpInfo*> favourites;
  for (const OpInfo& each : all_ops()) favourites.insert(favourites.end(), each.extra_draws, &each);
  const bool chain = op == nullptr && drawer.chance(15);
  if (op == nullptr) op = drawer.chance(25) ? drawer.pick(favourites) : &drawer.pick(all_ops());
  for (int attempt = 0; attempt < 20000; ++attempt) {
    if (std::optional<Json> json = drawer.draw(*op, chain, hard)) return *json;
  }
  fail(Code::unsupported, "", "no valid case of {} was found by chance.", op->name);
}

Entry draw_entry(std::string name, std::uint64_t seed, Index number, const OpInfo* op, bool hard) {
  Entry entry{.name = std::move(name), .file = "", .json = {}, .error = {}};
  try {
    entry.json = draw_case(seed, number, op, hard);
  } catch (...) {
    entry.json = {{"name", entry.name}};
    entry.error = current_error();
  }
  return entry;
}

}  // namespace distop
