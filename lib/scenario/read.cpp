#include "scenario/read.hpp"

#include <map>
#include <set>

#include "core/files.hpp"
#include "core/npy.hpp"
#include "ops/registry.hpp"
#include "scenario/chain.hpp"

namespace distop {
namespace {

Words with(Words keys, const Words& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

constexpr std::size_t most_steps = 4096;

class CaseReader {
 public:
  CaseReader(const Json& json, const std::string& folder) : node_(json, ""), folder_(folder) {}

  Case read(std::uint64_t seed) && {
    node_.allow_keys(case_keys);
    require_known_version(node_);
    read_settings(seed);
    case_.chain = node_.find("steps").has_value();
    if (!case_.chain && !node_.find("op"))
      fail(Code::missing_key, "op", "a case needs \"op\" or \"steps\".");
    if (!case_.chain) case_.steps.push_back(read_step(node_));
    case_.inputs = read_tensors("inputs", input_keys);
    case_.outputs = read_tensors("outputs", output_keys);
    case_.pinned = read_tensors("tensors", with({"shape", "dtype"}, layout_keys));
    if (case_.chain) {
      read_chain();
    } else {
      complete_single_op();
    }
    for (TensorRequest& input : case_.inputs) complete_input(input);
    warn_of_idle_transposes();
    number_mesh_axes();
    read_backward();
    return std::move(case_);
  }

 private:
  void read_settings(std::uint64_t seed) {
    if (const auto name = node_.find("name")) name->text();
    if (const auto expect = node_.find("expect")) expect->members();
    case_.dtype = read_dtype(node_).value_or(DType::float32);
    case_.seed = seed;
    if (const auto own = node_.find("seed")) {
      case_.seed =
          own->json().is_number_unsigned() ? own->json().get<std::uint64_t>() : own->integer(0);
    }
    const auto tolerance = node_.find("tolerance");
    if (!tolerance) return;
    tolerance->allow_keys(tolerance_keys);
    if (const auto atol = tolerance->find("atol")) case_.tolerance.atol = atol->non_negative();
    if (const auto rtol = tolerance->find("rtol")) case_.tolerance.rtol = rtol->non_negative();
    if (const auto adjoint = tolerance->find("adjoint"))
      case_.tolerance.adjoint = adjoint->non_negative();
  }

  std::optional<LayoutRequest> layout_of(const Node& node) {
    std::optional<LayoutRequest> layout = read_layout(node, node_);
    if (layout) std::ranges::copy(layout->warnings, std::back_inserter(case_.warnings));
    if (const auto split = node.find("split"); split && !layout) {
      case_.warnings.push_back(
          fmt::format("{} has no effect without a layout beside it.", split->path()));
    }
    return layout;
  }

  LayoutRequest required_layout_of(const Node& node) {
    std::optional<LayoutRequest> layout = layout_of(node);
    if (layout) return std::move(*layout);
    fail(Code::missing_key, node.path_of("partition"),
         R"(needs "partition", "dims_mapping", "placements" or "spec".)");
  }

  StepRequest read_step(const Node& node) {
    StepRequest step;
    step.op = &read_op(node.at("op"), node.find("params"));
    step.path = node.path_of("");
    if (step.op->name == "repartition" && plain_spelling(node.at("op").text()) == "transpose")
      transposes_.insert(step.path);
    const auto shared = shared_params_.find(step.op);
    step.params =
        read_params(*step.op, node.find("params"),
                    shared == shared_params_.end() ? std::nullopt : std::optional(shared->second));
    if (const auto work = node.find("work")) {
      work->allow_keys(layout_keys);
      step.work = required_layout_of(*work);
    }
    return step;
  }

  void read_backward() {
    const auto backward = node_.find("backward");
    const auto is_float = [&](const TensorRequest& input) {
      return !is_integer(input.dtype.value_or(case_.dtype));
    };
    const bool has_floats = std::ranges::any_of(case_.inputs, is_float);
    case_.backward = !backward || backward->flag();
    if (backward && case_.backward && !has_floats && !case_.inputs.empty())
      fail(Code::unsupported, "backward", "integers have no gradient. Leave \"backward\" out.");
  }

  void read_grad(const Node& node, TensorRequest& tensor) {
    const auto grad = node.find("grad");
    if (!grad) return;
    grad->allow_keys(grad_keys);
    tensor.grad_dtype = read_dtype(*grad);
    tensor.grad = tensor.grad_dtype ? layout_of(*grad) : required_layout_of(*grad);
  }

  std::vector<TensorRequest> read_tensors(const char* key, const Words& keys) {
    std::vector<TensorRequest> tensors;
    const auto group = node_.find(key);
    if (!group) return tensors;
    for (const auto& [name, node] : group->members()) {
      node.allow_keys(keys);
      TensorRequest& tensor = tensors.emplace_back();
      tensor.name = checked_name(name, node.path());
      tensor.path = node.path();
      if (const auto shape = node.find("shape")) tensor.shape = shape->dims(0);
      if (const auto shape = node.find("local_shape")) tensor.local_shape = shape->dims(0);
      if (const auto flag = node.find("requires_grad")) tensor.requires_grad = flag->flag();
      tensor.layout = layout_of(node);
      tensor.dtype = read_dtype(node);
      read_grad(node, tensor);
      tensor.fill = read_fill(node, folder_);
    }
    return tensors;
  }

  void complete_input(TensorRequest& input) const {
    if (input.local_shape) return name_grid(input);
    if (!input.shape && input.fill && input.fill->kind == FillKind::file)
      return take_shape_from_file(input);
    if (input.shape || !input.fill || !input.fill->values) return;
    input.shape = input.fill->values->shape;
    if (input.shape->size() > max_tensor_dims)
      fail(Code::too_large, input.path + ".values", "the limit is {} dimensions.", max_tensor_dims);
  }

  // A collective's operand is stored as [grid..., local...].
  void take_shape_from_file(TensorRequest& input) const {
    const std::string& file = input.fill.value().file;
    const std::string path = input.path + ".file";
    if (!is_replaceable(file)) return;  // a pipe or a device can be read only once
    Dims shape;
    try {
      shape = shape_of_npy(file);
    } catch (const Error& error) {
      input.why_no_shape = Error(error.code(), path, error.what());
      return;
    }
    const bool is_rankwise = case_.steps[0].op->is_collective();
    if (is_rankwise) name_grid(input);
    const int grid_dims = is_rankwise && input.layout ? input.layout->mesh.shape().size() : 0;
    shape = shape.from(std::min(grid_dims, shape.size()));
    if (shape.size() > max_tensor_dims)
      fail(Code::too_large, path, "the limit is {} dimensions.", max_tensor_dims);
    (is_rankwise ? input.local_shape : input.shape) = shape;
  }

  // In PyTorch and NumPy it swaps dimensions, and that is the likelier wish if nothing would move.
  void warn_of_idle_transposes() {
    if (transposes_.empty()) return;
    std::set<std::string_view> placed;
    for (const auto* tensors : {&case_.outputs, &case_.pinned}) {
      for (const TensorRequest& tensor : *tensors) {
        if (tensor.layout) placed.insert(tensor.name);
      }
    }
    for (const StepRequest& step : case_.steps) {
      if (!transposes_.contains(step.path) || step.work || placed.contains(step.out[0])) continue;
      case_.warnings.push_back(fmt::format(
          "{}op: \"transpose\" without \"perm\" is DistDL's name for repartition, and {} states no "
          "layout to move to. To swap dimensions, give \"perm\".",
          step.path, step.out[0]));
    }
  }

  // A case's mesh with names is the grid of a collective's operand that states none, and lends its
  // names to one of the same shape.
  void name_grid(TensorRequest& input) const {
    const auto stated = node_.find("mesh");
    if (!stated || !stated->json().is_object()) return;
    const Mesh mesh = read_mesh(*stated, node_.find("ranks"));
    if (!input.layout) {
      LayoutRequest& grid = input.layout.emplace();
      grid.path = input.path;
      grid.key = "mesh";
      grid.mesh = mesh;
    }
    Mesh& own = input.layout->mesh;
    if (own.names().empty() && own.shape() == mesh.shape()) own.set_names(mesh.names());
  }

  // A collective's result lies on its operand's grid, unless it states another.
  void number_mesh_axes() {
    const auto has_mesh_axes = [](const StepRequest& step) { return step.op->is_collective(); };
    if (std::ranges::none_of(case_.steps, has_mesh_axes)) return;
    std::map<std::string, Mesh> grids;
    for (const auto* tensors : {&case_.inputs, &case_.outputs, &case_.pinned}) {
      for (const TensorRequest& tensor : *tensors) {
        if (tensor.layout) grids.emplace(tensor.name, tensor.layout->mesh);
      }
    }
    for (StepRequest& step : case_.steps) {
      const Mesh grid = grids.try_emplace(step.in[0]).first->second;
      grids.emplace(step.out[0], grid);
      for (const ParamInfo& info : step.op->params) {
        if (info.kind != ParamKind::mesh_axes || !step.params.has(info.name)) continue;
        Param axes = step.params[info.name];
        for (int i = 0; i < axes.count(); ++i) {
          if (axes.words[i].empty()) continue;
          const Index axis = axis_named(grid, axes.words[i], step.path + "params." + info.name);
          axes.numbers[i] = static_cast<double>(axis);
        }
        step.params.set(info.name, axes);
      }
    }
  }

  // Lists the tensors in the op's order, with those that the scenario leaves out.
  static void complete(std::vector<TensorRequest>& tensors, const Words& names,
                       const std::string& key, const OpInfo& op) {
    std::vector<TensorRequest> all(names.size());
    std::map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < names.size(); ++i) {
      places.emplace(names[i], i);
      all[i].name = names[i];
      all[i].path = key + "." + names[i];
    }
    for (TensorRequest& tensor : tensors) {
      const auto found = places.find(tensor.name);
      if (found == places.end()) {
        fail(Code::unknown_key, tensor.path,
             "with these parameters, {} has no \"{}\" among its {}. {}", op.name, tensor.name, key,
             suggestion(tensor.name, names));
      }
      all[found->second] = std::move(tensor);
    }
    tensors = std::move(all);
  }

  void complete_single_op() {
    if (!case_.pinned.empty()) {
      fail(Code::unknown_key, "tensors",
           "\"tensors\" is for the results between \"steps\". Use \"inputs\" or \"outputs\".");
    }
    if (node_.find("shared_params"))
      fail(Code::unknown_key, "shared_params", R"("shared_params" is for "steps". Use "params".)");
    node_.at("inputs");
    StepRequest& step = case_.steps[0];
    const Signature signature = step.op->signature(step.params, std::ssize(case_.inputs));
    step.in = signature.inputs;
    if (std::ranges::count(case_.inputs, signature.optional_input, &TensorRequest::name) > 0)
      step.in.push_back(signature.optional_input);
    step.out = signature.outputs;
    complete(case_.inputs, step.in, "inputs", *step.op);
    complete(case_.outputs, step.out, "outputs", *step.op);
  }

  void read_chain() {
    for (const char* key : {"op", "params", "work"}) {
      if (node_.find(key))
        fail(Code::bad_value, key, "a case with \"steps\" has \"{}\" in each step, not here.", key);
    }
    const std::vector<Node> steps = node_.at("steps").elements();
    if (steps.empty()) node_.at("steps").refuse("a list of at least one step");
    if (steps.size() > most_steps)
      fail(Code::too_large, "steps", "a chain has at most {} steps.", most_steps);
    read_shared_params();
    for (const Node& node : steps) {
      node.allow_keys(step_keys);
      case_.steps.push_back(read_step(node));
    }
    connect_steps(steps, case_);
  }

  void read_shared_params() {
    const auto all = node_.find("shared_params");
    if (!all) return;
    for (const auto& [name, params] : all->members()) {
      const OpInfo& op = read_op(Node(Json(name), params.path()), params);
      read_params(op, params);  // also where no step has this op
      if (!shared_params_.emplace(&op, params).second)
        fail(Code::bad_value, params.path(), "{} is given twice, in two spellings.", op.name);
    }
  }

  Node node_;
  const std::string& folder_;
  Case case_;
  std::map<const OpInfo*, Node> shared_params_;
  std::set<std::string> transposes_;  // the paths of the steps that call repartition so
};

}  // namespace

const Words case_keys = {"name",          "op",      "params",       "work",    "steps",
                         "shared_params", "tensors", "inputs",       "outputs", "mesh",
                         "ranks",         "dtype",   "backward",     "seed",    "tolerance",
                         "sweep",         "exclude", "skip_invalid", "expect",  "xfail",
                         "skip",          "timeout", "description",  "version", "$schema"};
const Words step_keys = {"name", "op", "params", "work", "in", "out", "description"};
const Words layout_keys = {"partition", "mesh",       "ranks",      "dims_mapping",
                           "partial",   "placements", "spec",       "reduce",
                           "split",     "sizes",      "allow_empty"};
const Words grad_keys = with(layout_keys, {"dtype"});
const Words output_keys =
    with({"shape", "local_shape", "dtype", "fill", "file", "values"}, layout_keys);
const Words input_keys = with(output_keys, {"grad", "requires_grad"});
const Words tolerance_keys = {"atol", "rtol", "adjoint"};

// A name becomes part of a file name in a dump.
std::string checked_name(const std::string& name, const std::string& path) {
  if (!is_identifier(name)) {
    fail(Code::bad_value, path, "a tensor's name is 1 to 128 letters, digits and _, not \"{}\".",
         name.substr(0, 200));
  }
  return name;
}

void require_known_version(const Node& object) {
  const auto version = object.find("version");
  if (version && version->integer(1) != 1) {
    fail(Code::unsupported, version->path(),
         "version {} needs a newer distop: this one reads version 1.", version->integer(1));
  }
}

bool names_file_without_shape(const Json& json) {
  return json.contains("inputs") && std::ranges::any_of(json["inputs"], [](const Json& input) {
           return input.contains("file") && !input.contains("shape") &&
                  !input.contains("local_shape");
         });
}

void state_shapes_of_files(Json& json, const Case& source) {
  for (const TensorRequest& input : source.inputs) {
    if (!input.fill || input.fill->kind != FillKind::file) continue;
    for (const auto& [key, shape] :
         {std::pair{".shape", input.shape}, {".local_shape", input.local_shape}}) {
      if (shape) set_path(json, input.path + key, std::vector(shape->begin(), shape->end()));
    }
  }
}

Case read_case(const Json& json, const std::string& folder, std::uint64_t seed) {
  return CaseReader(json, folder).read(seed);
}

}  // namespace distop
