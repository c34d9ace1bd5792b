#include "scenario/read.hpp"

#include <filesystem>

#include "ops/registry.hpp"

namespace distop {
namespace {

Words with(Words keys, const Words& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

constexpr std::size_t most_steps = 4096;

// A name becomes part of a file name in a dump.
std::string checked_name(const std::string& name, const std::string& path) {
  if (!is_identifier(name)) {
    fail(Code::bad_value, path, "a tensor's name is 1 to 128 letters, digits and _, not \"{}\".",
         name.substr(0, 200));
  }
  return name;
}

Words read_names(const Node& node) {
  Words names;
  const std::vector<Node> entries = node.json().is_string() ? std::vector{node} : node.elements();
  for (const Node& entry : entries) {
    names.push_back(checked_name(entry.text(), entry.path()));
  }
  return names;
}

void require_count(const std::string& path, const Words& given, const Words& wanted,
                   const OpInfo& op) {
  if (given.size() == wanted.size()) return;
  fail(Code::bad_value, path, "lists {}, but with these parameters {} has {} ({}).",
       counted(std::ssize(given), "name"), op.name, wanted.size(), join(wanted));
}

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
    case_.pinned = read_tensors("tensors", with({"shape"}, layout_keys));
    if (case_.chain) {
      read_chain();
    } else {
      complete_single_op();
    }
    return std::move(case_);
  }

 private:
  void read_settings(std::uint64_t seed) {
    if (const auto name = node_.find("name")) name->text();
    if (const auto expect = node_.find("expect")) expect->members();
    if (const auto dtype = node_.find("dtype"))
      case_.dtype = static_cast<DType>(dtype->choice(words_of(dtype_names)));
    const auto backward = node_.find("backward");
    case_.backward = backward ? backward->flag() : !is_integer(case_.dtype);
    if (case_.backward && is_integer(case_.dtype)) {
      fail(Code::unsupported, "backward", "integers have no gradient. Leave \"backward\" out.");
    }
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

  std::optional<LayoutRequest> read_layout_object(const Node& parent, const char* key) const {
    const auto node = parent.find(key);
    if (!node) return std::nullopt;
    node->allow_keys(layout_keys);
    auto layout = read_layout(*node, node_);
    if (!layout)
      fail(Code::missing_key, node->path_of("partition"),
           "needs \"partition\", \"dims_mapping\" or \"placements\".");
    return layout;
  }

  StepRequest read_step(const Node& node) const {
    const OpInfo& op = read_op(node.at("op"), node.find("params"));
    return {&op,
            node.path_of(""),
            read_params(op, node.find("params")),
            read_layout_object(node, "work"),
            {},
            {}};
  }

  std::optional<Fill> read_fill(const Node& node) const {
    const auto fill = node.find("fill");
    if (const auto file = node.find("file")) {
      if (fill) fail(Code::bad_value, fill->path(), "give either \"fill\" or \"file\".");
      return Fill{FillKind::file, 0, std::filesystem::path(folder_) / file->text()};
    }
    if (!fill) return std::nullopt;
    const std::string word = fill->json().is_string() ? lower_case(fill->text()) : "";
    if (!fill->json().is_number() && word != "inf" && word != "-inf" && word != "nan") {
      const auto kind = static_cast<FillKind>(fill->choice(words_of(fill_names)));
      if (is_integer(case_.dtype) && (kind == FillKind::small || kind == FillKind::masked)) {
        fail(Code::bad_value, fill->path(), "\"{}\" needs a floating-point dtype, not {}.",
             name_of(kind), name_of(case_.dtype));
      }
      return Fill{kind, 0, {}};
    }
    const double number = fill->real();
    if (is_integer(case_.dtype) &&
        (rounded_to(case_.dtype, number) != number || std::abs(number) >= 0x1p53)) {
      fill->refuse(
          fmt::format("a whole number that fits {} and lies below 2^53", name_of(case_.dtype)));
    }
    return Fill{FillKind::number, number, {}};
  }

  std::vector<TensorRequest> read_tensors(const char* key, const Words& keys) const {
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
      tensor.layout = read_layout(node, node_);
      tensor.grad = read_layout_object(node, "grad");
      tensor.fill = read_fill(node);
    }
    return tensors;
  }

  // Lists the tensors in the op's order, with those that the scenario leaves out.
  static void complete(std::vector<TensorRequest>& tensors, const Words& names,
                       const std::string& key, const OpInfo& op) {
    std::vector<TensorRequest> all(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      all[i].name = names[i];
      all[i].path = key + "." + names[i];
    }
    for (TensorRequest& tensor : tensors) {
      const auto found = std::ranges::find(names, tensor.name);
      if (found == names.end()) {
        fail(Code::unknown_key, tensor.path,
             "with these parameters, {} has no \"{}\" among its {}. {}", op.name, tensor.name, key,
             suggestion(tensor.name, names));
      }
      all[found - names.begin()] = std::move(tensor);
    }
    tensors = std::move(all);
  }

  void complete_single_op() {
    if (!case_.pinned.empty()) {
      fail(Code::unknown_key, "tensors",
           "\"tensors\" is for the results between \"steps\". Use \"inputs\" or \"outputs\".");
    }
    node_.at("inputs");
    StepRequest& step = case_.steps[0];
    const Signature signature = step.op->signature(step.params, std::ssize(case_.inputs));
    step.in = signature.inputs;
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
    for (const Node& node : steps) {
      node.allow_keys(step_keys);
      StepRequest& step = case_.steps.emplace_back(read_step(node));
      step.in = read_names(node.at("in"));
      step.out = read_names(node.at("out"));
      const Signature signature = step.op->signature(step.params, std::ssize(step.in));
      require_count(node.path_of("in"), step.in, signature.inputs, *step.op);
      require_count(node.path_of("out"), step.out, signature.outputs, *step.op);
    }
    if (case_.outputs.empty()) add_loose_ends();
  }

  // With no `outputs`, every result that no step reads is one.
  void add_loose_ends() {
    for (const StepRequest& step : case_.steps) {
      for (const std::string& name : step.out) {
        const auto reads = [&](const StepRequest& later) {
          return std::ranges::count(later.in, name) > 0;
        };
        if (std::ranges::any_of(case_.steps, reads)) continue;
        const auto pin = std::ranges::find(case_.pinned, name, &TensorRequest::name);
        TensorRequest& output =
            case_.outputs.emplace_back(pin == case_.pinned.end() ? TensorRequest{} : *pin);
        output.name = name;
        output.path = pin == case_.pinned.end() ? "outputs." + name : pin->path;
        if (pin != case_.pinned.end()) case_.pinned.erase(pin);
      }
    }
  }

  Node node_;
  const std::string& folder_;
  Case case_;
};

}  // namespace

const Words case_keys = {"name",         "op",       "params",      "work",      "steps",
                         "tensors",      "inputs",   "outputs",     "mesh",      "ranks",
                         "dtype",        "backward", "seed",        "tolerance", "sweep",
                         "skip_invalid", "expect",   "description", "version",   "$schema"};
const Words step_keys = {"op", "params", "work", "in", "out", "description"};
const Words layout_keys = {"partition",  "mesh",   "ranks", "dims_mapping", "partial",
                           "placements", "reduce", "split", "sizes",        "allow_empty"};
const Words output_keys = with({"shape", "local_shape", "fill", "file"}, layout_keys);
const Words input_keys = with(output_keys, {"grad", "requires_grad"});
const Words tolerance_keys = {"atol", "rtol", "adjoint"};

void require_known_version(const Node& object) {
  const auto version = object.find("version");
  if (version && version->integer(1) != 1) {
    fail(Code::unsupported, version->path(),
         "version {} needs a newer distop: this one reads version 1.", version->integer(1));
  }
}

Case read_case(const Json& json, const std::string& folder, std::uint64_t seed) {
  return CaseReader(json, folder).read(seed);
}

}  // namespace distop
