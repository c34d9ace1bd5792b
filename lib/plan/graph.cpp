#include "plan/graph.hpp"

#include <map>
#include <set>

#include "plan/infer.hpp"
#include "plan/op_info.hpp"

namespace distop {
namespace {

using Names = std::map<std::string, int, std::less<>>;

Words known(const Names& names) {
  Words words;
  for (const auto& entry : names) words.push_back(entry.first);
  return words;
}

int add_tensor(Plan& plan, Names& names, const std::string& name, const std::string& path,
               Tensor::Role role) {
  if (names.contains(name)) {
    fail(Code::bad_value, path, "there is already a tensor named \"{}\".", name);
  }
  const std::string other = names.contains("d" + name) ? "d" + name : name.substr(1);
  if (names.contains(other) && (other.size() > name.size() || name.starts_with('d'))) {
    const std::string& shorter = other.size() < name.size() ? other : name;
    fail(Code::bad_value, path, "\"d{0}\" is the name of the gradient of \"{0}\". Rename one.",
         shorter);
  }
  Tensor& tensor = plan.tensors.emplace_back();
  tensor.name = name;
  tensor.path = path;
  tensor.role = role;
  const int index = static_cast<int>(plan.tensors.size()) - 1;
  names[name] = index;
  return index;
}

void attach_results(Plan& plan, const Names& names, const std::vector<TensorRequest>& requests,
                    Tensor::Role role) {
  for (const TensorRequest& request : requests) {
    const auto found = names.find(request.name);
    if (found == names.end()) {
      fail(Code::unknown_key, request.path, "no step makes \"{}\". {}", request.name,
           suggestion(request.name, known(names)));
    }
    Tensor& tensor = plan.tensors[found->second];
    if (tensor.role == Tensor::Role::input || tensor.request != nullptr) {
      fail(Code::bad_value, request.path, "\"{}\" is already described at {}.", request.name,
           tensor.path);
    }
    tensor.request = &request;
    tensor.path = request.path;
    tensor.role = role;
  }
}

void connect(Plan& plan) {
  const Case& source = *plan.source;
  Names names;
  for (const TensorRequest& input : source.inputs) {
    add_tensor(plan, names, input.name, input.path, Tensor::Role::input);
    plan.tensors.back().request = &input;
  }
  for (const StepRequest& request : source.steps) {
    Step& step = plan.steps.emplace_back();
    step.request = &request;
    for (const std::string& name : request.in) {
      if (!names.contains(name)) {
        fail(Code::missing_key, fmt::format("{}in[{}]", request.path, step.inputs.size()),
             "\"{}\" is neither an input nor the result of an earlier step. {}", name,
             suggestion(name, known(names)));
      }
      plan.tensors[names[name]].readings.push_back(
          {static_cast<int>(plan.steps.size()) - 1, static_cast<int>(step.inputs.size())});
      step.inputs.push_back({names[name]});
    }
    for (const std::string& name : request.out) {
      const auto path = fmt::format("{}out[{}]", request.path, step.outputs.size());
      step.outputs.push_back({add_tensor(plan, names, name, path, Tensor::Role::intermediate)});
    }
  }
  attach_results(plan, names, source.outputs, Tensor::Role::output);
  attach_results(plan, names, source.pinned, Tensor::Role::intermediate);
}

// Shapes are held to their limit before any arithmetic on them, and so before dtypes are settled.
// Until then a result counts as having the smallest.
DType stated_dtype(const Plan& plan, const Tensor& tensor) {
  const DType otherwise = tensor.role == Tensor::Role::input ? plan.source->dtype : DType::boolean;
  return tensor.request == nullptr ? otherwise : tensor.request->dtype.value_or(otherwise);
}

void settle_shape(Tensor& tensor, const Dims& shape, const Plan& plan, const std::string& op) {
  require_fits(shape, stated_dtype(plan, tensor), tensor.path + ".shape");
  if (tensor.shape && *tensor.shape != shape) {
    fail(Code::shape_mismatch, tensor.path + ".shape", "{} has shape {}, but for this {} it is {}.",
         tensor.name, to_text(*tensor.shape), op, to_text(shape));
  }
  tensor.shape = shape;
}

// An index that several operands read must suit them all. Of other domains, the last one holds.
void narrow(Domain& domain, Domain other) {
  if (domain.kind == Domain::index && other.kind == Domain::index) {
    if (other.is_open && !domain.is_open) return;
    if (other.is_open == domain.is_open) other.limit = std::min(other.limit, domain.limit);
    if (other.ignored != domain.ignored && !domain.is_open) other.ignored.reset();
  }
  if (other.kind != Domain::real) domain = other;
}

Op describe(Plan& plan, Step& step) {
  const OpInfo& info = *step.request->op;
  OpRequest request{step.request->params, {}};
  for (const Use& use : step.inputs) {
    const Tensor& tensor = plan.tensors[use.tensor];
    request.inputs.push_back({tensor.name, tensor.path, tensor.shape});
  }
  Op op = info.describe(request);
  DISTOP_ASSERT(op.operands.size() >= step.inputs.size() + step.outputs.size(),
                info.name + " describes fewer operands than its signature names");
  step.added = op.added;
  const Operand* operand = op.operands.data();
  for (auto* uses : {&step.inputs, &step.outputs}) {
    for (Use& use : *uses) {
      Tensor& tensor = plan.tensors[use.tensor];
      settle_shape(tensor, operand->shape, plan, info.name);
      if (uses == &step.inputs) narrow(tensor.domain, operand->domain);
      use.differentiable = operand->differentiable && operand->domain.is_numeric();
      ++operand;
    }
  }
  return op;
}

void require_indices_fit(const Step& step, const Tensor& indices, const Domain& made) {
  const Domain& needed = indices.domain;
  if (needed.kind != Domain::index || needed.is_open) return;
  const std::string path = step.request->path + "out";
  if (made.kind != Domain::index) {
    fail(
        Code::unsupported, path,
        "{} serves as indices below {}, and nothing keeps the results of {} in that range. Make it "
        "an input.",
        indices.name, needed.limit, step.request->op->name);
  }
  if (made.limit <= needed.limit) return;
  fail(Code::shape_mismatch, path, "{} may reach {}, but it serves as indices below {}.",
       indices.name, made.limit - 1, needed.limit);
}

// Indices and masks may be reshaped or sliced on their way to the op that needs them. The inputs
// that they come from must then be indices or masks too.
void carry_domains_back(Plan& plan, const std::vector<Placement>& placements) {
  for (Index s = std::ssize(plan.steps) - 1; s >= 0; --s) {
    const Step& step = plan.steps[s];
    if (step.outputs.empty()) continue;  // a user's function, before its results are known
    const std::vector<Operand>& operands = placements[s].op->operands;
    const Tensor& y = plan.tensors[step.outputs[0].tensor];
    const Operand& made = operands[step.inputs.size()];
    if (y.domain.is_numeric() || made.dtype) continue;
    if (step.request->op->takes != Takes::anything) {
      require_indices_fit(step, y, made.domain);
      continue;
    }
    const std::optional<double>& constant = placements[s].op->constant;
    if (constant && y.domain.kind == Domain::index && !y.domain.has_index(*constant)) {
      fail(Code::bad_value, step.request->path + "params",
           "{} serves as indices below {}, and cannot hold {}.", y.name, y.domain.limit, *constant);
    }
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (operands[i].domain.is_numeric())
        narrow(plan.tensors[step.inputs[i].tensor].domain, y.domain);
    }
  }
}

void resolve_stated_layout(Tensor& tensor) {
  if (tensor.request == nullptr) return;
  const Dims shape = OpRequest{{}, {{tensor.name, tensor.path, tensor.shape}}}.shape(0);
  if (const auto& layout = tensor.request->layout) {
    tensor.layout = share(resolve(*layout, shape, tensor.name));
  }
  if (const auto& layout = tensor.request->grad) {
    tensor.gradient_layout = share(resolve(*layout, shape, tensor.gradient_name()));
  }
}

std::vector<Claim> claims_of(const Plan& plan, const std::vector<Use>& uses,
                             const Operand* operands) {
  std::vector<Claim> claims;
  for (const Use& use : uses) {
    if (const LayoutPtr& layout = plan.tensors[use.tensor].layout) {
      claims.push_back({operands, layout.get()});
    }
    ++operands;
  }
  return claims;
}

// The inputs decide; if none has a layout yet, the outputs do.
std::vector<Claim> claims_of(const Plan& plan, const Step& step, const Op& op) {
  const std::vector<Claim> claims = claims_of(plan, step.inputs, op.operands.data());
  return claims.empty() ? claims_of(plan, step.outputs, &op.operands[step.inputs.size()]) : claims;
}

LayoutPtr place(Plan& plan, const Step& step, const Op& op) {
  const auto& stated = step.request->work;
  LayoutPtr work =
      share(stated ? stated_work(op, *stated) : infer_work(op, claims_of(plan, step, op)));
  int index = 0;
  for (const auto* uses : {&step.inputs, &step.outputs}) {
    for (const Use& use : *uses) {
      Layout layout = natural_layout(*work, op.operands[index]);
      const int written = op.operands[index].statistic.value_or(index);
      for (const Kernel& kernel : op.forward) {
        if (std::ranges::count(kernel.writes, written, &Slot::operand) > 0) {
          layout = as_written(layout, *work, op, kernel, written);
        }
      }
      Tensor& tensor = plan.tensors[use.tensor];
      tensor.in_op = share(std::move(layout));
      if (!tensor.layout) tensor.layout = tensor.in_op;
      ++index;
    }
  }
  return work;
}

// Layouts spread from the steps that have one to go by, forward and backward.
void spread_layouts(Plan& plan, std::vector<Placement>& placements) {
  const auto count = static_cast<int>(placements.size());
  std::vector<int> makers(plan.tensors.size(), -1);
  std::set<int> ready;
  for (int s = 0; s < count; ++s) {
    const Step& step = plan.steps[s];
    for (const Use& use : step.outputs) makers[use.tensor] = s;
    if (step.request->work || !claims_of(plan, step, *placements[s].op).empty()) ready.insert(s);
  }
  const auto wake = [&](int s) {
    if (s >= 0 && !placements[s].work) ready.insert(s);
  };
  for (int first = 0; first < count;) {
    const int next = ready.empty() ? first : ready.extract(ready.begin()).value();
    const Step& step = plan.steps[next];
    std::vector<int> placed_now;
    for (const auto* uses : {&step.inputs, &step.outputs}) {
      for (const Use& use : *uses) {
        if (!plan.tensors[use.tensor].layout) placed_now.push_back(use.tensor);
      }
    }
    placements[next].work =
        within_step(plan, step, [&] { return place(plan, step, *placements[next].op); });
    for (const int tensor : placed_now) {
      wake(makers[tensor]);
      for (const Reading& reading : plan.tensors[tensor].readings) wake(reading.step);
    }
    while (first < count && placements[first].work) ++first;
  }
}

void place_collective_input(Tensor& tensor, DType dtype) {
  const TensorRequest& request = *tensor.request;
  if (!request.local_shape) {
    fail(Code::missing_key, tensor.path + ".local_shape",
         "a collective's operand needs \"local_shape\": each rank holds a tensor of that shape.");
  }
  const Mesh grid = request.layout ? request.layout->mesh : Mesh();
  require_fits(joined({grid.size()}, *request.local_shape), dtype, tensor.path + ".local_shape");
  tensor.grid = grid;
  tensor.layout =
      share(rankwise_layout(grid, [&](Index) { return Block(whole_box(*request.local_shape)); }));
}

void require_right_keys(const Tensor& tensor, bool collective) {
  const TensorRequest& request = *tensor.request;
  if (!collective && request.local_shape) {
    fail(Code::unknown_key, tensor.path + ".local_shape",
         "only a collective's operand has \"local_shape\". Give the whole tensor's \"shape\".");
  }
  if (!collective) return;
  if (request.shape && (request.local_shape || tensor.role != Tensor::Role::input)) {
    fail(Code::unknown_key, tensor.path + ".shape",
         "a collective's tensors have no \"shape\": each rank's is its own.");
  }
  const auto& layout = request.layout;
  if (request.grad || (layout && (layout->sizes || !layout->partial.empty() ||
                                  (layout->key != "partition" && layout->key != "mesh")))) {
    fail(Code::bad_layout, tensor.path,
         "a collective's tensors take only \"partition\" or \"mesh\", and \"ranks\": a grid of "
         "ranks.");
  }
}

}  // namespace

Error in_step(const Plan& plan, const Step& step, const Error& error) {
  if (!plan.source->chain) return error;
  const StepRequest& request = *step.request;
  constexpr std::size_t most_listed = 8;
  Words operands;
  for (const Use& use : step.inputs) {
    const Tensor& tensor = plan.tensors[use.tensor];
    operands.push_back(tensor.shape ? tensor.name + " " + to_text(*tensor.shape) : tensor.name);
  }
  if (operands.size() > most_listed) {
    operands.resize(most_listed);
    operands.emplace_back("...");
  }
  const bool is_relative = error.path().starts_with("params") || error.path() == "op";
  const bool has_own_name = !request.name.empty() && request.name != request.out[0];
  return {error.code(), is_relative ? request.path + error.path() : error.path(),
          fmt::format("step {}{}, {} = {}({}): {}", &step - plan.steps.data(),
                      has_own_name ? " (" + request.name + ")" : "", join(request.out),
                      request.op->name, join(operands), error.what())};
}

void require_fits(const Dims& shape, DType dtype, const std::string& path) {
  Index room = (Index{1} << 62) / size_of(dtype);
  for (const Index extent : shape) room /= std::max<Index>(extent, 1);
  if (room == 0) {
    fail(Code::too_large, path, "shape {} is beyond the limit of 2^62 bytes.", to_text(shape));
  }
}

std::vector<Placement> place_steps(Plan& plan) {
  connect(plan);
  const bool collective = plan.steps[0].request->op->is_collective();
  for (const Step& step : plan.steps) {
    if (step.request->op->is_collective() != collective) {
      fail(Code::unsupported, step.request->path + "op",
           "collectives chain only with each other. Between other ops, use repartition.");
    }
  }
  for (Tensor& tensor : plan.tensors) {
    if (tensor.request == nullptr) continue;
    require_right_keys(tensor, collective);
    if (collective && tensor.role == Tensor::Role::input) {
      place_collective_input(tensor, stated_dtype(plan, tensor));
    } else if (const auto& shape = tensor.request->shape) {
      settle_shape(tensor, *shape, plan, "");
    }
  }
  std::vector<Placement> placements(plan.steps.size());
  if (collective) return placements;

  for (std::size_t s = 0; s < placements.size(); ++s) {
    Step& step = plan.steps[s];
    placements[s].op =
        std::make_shared<Op>(within_step(plan, step, [&] { return describe(plan, step); }));
  }
  carry_domains_back(plan, placements);
  for (Tensor& tensor : plan.tensors) resolve_stated_layout(tensor);
  // Only an input is drawn from its domain. An output's fill is that of its gradient.
  for (Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input) tensor.domain = {};
  }
  spread_layouts(plan, placements);
  for (Tensor& unused : plan.tensors) {
    if (!unused.layout) unused.layout = share(replicated(Mesh(), unused.shape.value_or(Dims{})));
  }
  return placements;
}

}  // namespace distop
