#include "scenario/chain.hpp"

#include <map>
#include <set>

#include "scenario/read.hpp"

namespace distop {
namespace {

using NameSet = std::set<std::string, std::less<>>;

std::vector<Node> name_nodes(const Node& step, const char* key) {
  const auto node = step.find(key);
  if (!node) return {};
  return node->json().is_string() ? std::vector{*node} : node->elements();
}

void require_count(const std::string& path, const Words& given, const Words& wanted,
                   const OpInfo& op) {
  if (given.size() == wanted.size()) return;
  fail(Code::bad_value, path, "lists {}, but with these parameters {} has {} ({}).",
       counted(std::ssize(given), "name"), op.name, wanted.size(), join(wanted));
}

// What the tensors that are made for a step are named after. There is room for a suffix.
std::string stem_of(const std::string& name) {
  std::string stem = name.substr(0, 100);
  for (char& c : stem) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  return stem;
}

class Connector {
 public:
  Connector(const std::vector<Node>& nodes, Case& chain) : nodes_(nodes), chain_(chain) {}

  void connect() {
    for (const TensorRequest& input : chain_.inputs) inputs_.insert(input.name);
    unread_ = inputs_;
    for (const Node& node : nodes_) {
      for (const Node& name : name_nodes(node, "in")) unread_.erase(name.text());
      for (const Node& name : name_nodes(node, "out")) results_.insert(name.text());
      if (node.find("name") && !node.find("out")) results_.insert(stem_of(node.at("name").text()));
    }
    for (std::size_t s = 0; s < nodes_.size(); ++s) connect_step(s);
    // A name that is not listed may be a slip for one that is, and is then refused as unknown.
    if (unread_.empty()) {
      for (const std::string& name : unlisted_weights_) make_input(name);
    }
    if (!has_made_weights_) return;
    for (const std::string& name : unread_) {
      chain_.warnings.push_back(fmt::format(
          "inputs.{}: no step reads it. The weights of a step named n are n_w and n_b.", name));
    }
  }

 private:
  void connect_step(std::size_t s) {
    const Node& node = nodes_[s];
    StepRequest& step = chain_.steps[s];
    if (const auto name = node.find("name")) {
      step.name = name->text();
      if (step.name.empty()) name->refuse("a name");
      if (by_name_.contains(step.name))
        fail(Code::bad_value, name->path(), "there is already a step named \"{}\".", step.name);
    }
    for (const Node& name : name_nodes(node, "out"))
      step.out.push_back(checked_name(name.text(), name.path()));
    std::string stem = fmt::format("{}_{}", step.op->name, s);
    if (!step.out.empty()) stem = step.out[0];
    stem = stem_of(step.name.empty() ? stem : step.name);

    for (const Node& name : name_nodes(node, "in")) step.in.push_back(tensor_named(name));
    if (!node.find("in")) step.in = {s == 0 ? first_operand(step) : chain_.steps[s - 1].out[0]};
    const Signature signature = signature_of(*step.op, step.params, std::ssize(step.in));
    if (!step.in.empty()) complete_inputs(signature, stem, step);
    const Words wanted = signature_of(*step.op, step.params, std::ssize(step.in)).inputs;
    require_count(node.path_of("in"), step.in, wanted, *step.op);

    if (!node.find("out")) name_results(signature, stem, s);
    require_count(node.path_of("out"), step.out, signature.outputs, *step.op);
    if (!step.name.empty()) by_name_[step.name] = step.out[0];
  }

  // A step's name stands for its first result.
  std::string tensor_named(const Node& name) const {
    const auto step = by_name_.find(name.text());
    if (step != by_name_.end() && !is_taken(name.text())) return step->second;
    return checked_name(name.text(), name.path());
  }

  bool is_taken(const std::string& name) const {
    return inputs_.contains(name) || results_.contains(name);
  }

  std::string first_operand(const StepRequest& step) {
    if (chain_.inputs.empty()) fail(Code::missing_key, "inputs", "a chain needs \"inputs\".");
    std::string name = step.op->signature(step.params, 1).inputs.at(0);
    if (!inputs_.contains(name)) name = inputs_.contains("x") ? "x" : chain_.inputs[0].name;
    unread_.erase(name);
    return name;
  }

  // An operand that a step leaves out is the input STEP_OPERAND, or else an input OPERAND that
  // nothing else reads.
  std::optional<std::string> listed_input(const std::string& stem, const std::string& operand) {
    const std::string own = stem + "_" + operand;
    if (!inputs_.contains(own) && !unread_.contains(operand)) return std::nullopt;
    const std::string& name = inputs_.contains(own) ? own : operand;
    unread_.erase(name);
    return name;
  }

  void complete_inputs(const Signature& signature, const std::string& stem, StepRequest& step) {
    for (std::size_t i = 1; i < step.in.size() && signature.has_weights; ++i) {
      if (!is_taken(step.in[i])) unlisted_weights_.push_back(step.in[i]);
    }
    for (std::size_t i = step.in.size(); i < signature.inputs.size(); ++i) {
      const std::optional<std::string> listed = listed_input(stem, signature.inputs[i]);
      if (!listed && !signature.has_weights) return;
      step.in.push_back(listed.value_or(stem + "_" + signature.inputs[i]));
      if (!listed) make_input(step.in.back());
    }
    // A step that lists its operands in full has said that it wants no more.
    if (signature.optional_input.empty() || nodes_[&step - chain_.steps.data()].find("in")) return;
    if (const auto listed = listed_input(stem, signature.optional_input))
      step.in.push_back(*listed);
  }

  void make_input(const std::string& name) {
    if (!inputs_.insert(name).second) return;
    TensorRequest& input = chain_.inputs.emplace_back();
    input.name = name;
    input.path = "inputs." + name;
    has_made_weights_ = true;
  }

  // The last result is y, as that of one op is.
  void name_results(const Signature& signature, const std::string& stem, std::size_t s) {
    StepRequest& step = chain_.steps[s];
    const bool is_y = s + 1 == nodes_.size() && step.name.empty() && !is_taken("y");
    step.out = {is_y ? "y" : stem};
    for (std::size_t i = 1; i < signature.outputs.size(); ++i)
      step.out.push_back(stem + "_" + signature.outputs[i]);
    results_.insert(step.out.begin(), step.out.end());
  }

  const std::vector<Node>& nodes_;
  Case& chain_;
  NameSet inputs_;
  NameSet unread_;  // of the inputs that the scenario lists
  NameSet results_;
  std::map<std::string, std::string> by_name_;  // the first result of each step so far
  Words unlisted_weights_;                      // which a step's `in` names
  bool has_made_weights_ = false;
};

// With no `outputs`, every result that no step reads is one.
void add_loose_ends(Case& chain) {
  std::set<std::string_view> read;
  for (const StepRequest& step : chain.steps) read.insert(step.in.begin(), step.in.end());
  std::map<std::string, const TensorRequest*> pins;
  for (const TensorRequest& pin : chain.pinned) pins.emplace(pin.name, &pin);
  for (const StepRequest& step : chain.steps) {
    for (const std::string& name : step.out) {
      if (read.contains(name)) continue;
      const auto pin = pins.extract(name);
      chain.outputs.push_back(pin ? *pin.mapped() : TensorRequest());
      chain.outputs.back().name = name;
      if (!pin) chain.outputs.back().path = "outputs." + name;
    }
  }
  std::erase_if(chain.pinned, [&](const TensorRequest& pin) { return !pins.contains(pin.name); });
}

void add_shared_params(const Node& all, const OpInfo& op, Json& step) {
  for (const auto& [name, shared] : all.members()) {
    if (&read_op(Node(Json(name), ""), shared) != &op) continue;
    Json& params = step["params"];
    if (params.is_null()) params = Json::object();
    std::set<const ParamInfo*> stated;
    for (const auto& member : Node(params, "").members())
      stated.insert(find_param(op, member.first));
    for (const auto& [key, value] : shared.members()) {
      if (!stated.contains(find_param(op, key))) params[key] = value.json();
    }
  }
}

}  // namespace

void connect_steps(const std::vector<Node>& nodes, Case& chain) {
  Connector(nodes, chain).connect();
  if (chain.outputs.empty()) add_loose_ends(chain);
}

void spell_out_steps(Json& json, const Case& chain) {
  const Json shared = json.value("shared_params", Json());
  json.erase("shared_params");
  for (std::size_t s = 0; s < chain.steps.size(); ++s) {
    Json& step = json["steps"][s];
    step["in"] = chain.steps[s].in;
    step["out"] = chain.steps[s].out;
    if (shared.is_object()) add_shared_params(Node(shared, ""), *chain.steps[s].op, step);
  }
  Json& inputs = json["inputs"];
  for (const TensorRequest& input : chain.inputs) {
    if (inputs[input.name].is_null()) inputs[input.name] = Json::object();
  }
}

}  // namespace distop
