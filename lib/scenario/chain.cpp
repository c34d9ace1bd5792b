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

// What the tensors that are made for each step are named after. There is room for a suffix.
Words stems_of(const std::vector<Node>& nodes, const Case& chain) {
  Words stems;
  NameSet taken;
  for (std::size_t s = 0; s < nodes.size(); ++s) {
    std::string stem = fmt::format("{}_{}", chain.steps[s].op->name, s);
    if (const std::vector<Node> out = name_nodes(nodes[s], "out"); !out.empty())
      stem = out[0].text();
    if (const auto name = nodes[s].find("name")) stem = name->text();
    stem = with_underscores(stem.substr(0, 100));
    // Or two steps would share their weights.
    while (!taken.insert(stem).second) stem += fmt::format("_{}", s);
    stems.push_back(stem);
  }
  return stems;
}

class Connector {
 public:
  Connector(const std::vector<Node>& nodes, Case& chain)
      : nodes_(nodes), chain_(chain), stems_(stems_of(nodes, chain)) {}

  void connect() {
    for (const TensorRequest& input : chain_.inputs) inputs_.insert(input.name);
    unread_ = inputs_;
    for (std::size_t s = 0; s < nodes_.size(); ++s) {
      for (const Node& name : name_nodes(nodes_[s], "in")) unread_.erase(name.text());
      for (const Node& name : name_nodes(nodes_[s], "out")) results_.insert(name.text());
      if (nodes_[s].find("name") && !nodes_[s].find("out")) results_.insert(stems_[s]);
    }
    for (std::size_t s = 0; s < nodes_.size(); ++s) {
      read_name(s);
      name_operands(s);
      name_results(s);
    }
    make_unlisted_weights();
    if (!has_guessed_) return;
    for (const std::string& name : unread_) {
      chain_.warnings.push_back(fmt::format(
          "inputs.{}: no step reads it. The weights of a step named n are n_w and n_b.", name));
    }
  }

 private:
  bool is_taken(const std::string& name) const {
    return inputs_.contains(name) || results_.contains(name);
  }

  void read_name(std::size_t s) {
    const auto node = nodes_[s].find("name");
    if (!node) return;
    const std::string& name = chain_.steps[s].name = node->text();
    if (name.empty()) node->refuse("a name");
    if (by_name_.contains(name))
      fail(Code::bad_value, node->path(), "there is already a step named \"{}\".", name);
    const std::vector<Node> out = name_nodes(nodes_[s], "out");
    if (inputs_.contains(name) ||
        (!out.empty() && out[0].text() != name && results_.contains(name)))
      fail(Code::bad_value, node->path(), "there is already a tensor named \"{}\".", name);
  }

  void name_operands(std::size_t s) {
    StepRequest& step = chain_.steps[s];
    const bool is_stated = nodes_[s].find("in").has_value();
    for (const Node& name : name_nodes(nodes_[s], "in")) {
      const auto earlier = by_name_.find(name.text());
      step.in.push_back(earlier != by_name_.end() ? earlier->second
                                                  : checked_name(name.text(), name.path()));
    }
    if (!is_stated) step.in = {s == 0 ? first_operand() : chain_.steps[s - 1].out[0]};
    has_guessed_ |= !is_stated;
    if (!step.in.empty()) complete_operands(s);
    const Words wanted = signature_of(*step.op, step.params, std::ssize(step.in)).inputs;
    const bool takes_any_number = step.op->signature(step.params, 2).inputs.size() !=
                                  step.op->signature(step.params, 1).inputs.size();
    if (!is_stated && (takes_any_number || step.in.size() != wanted.size())) {
      fail(Code::missing_key, nodes_[s].path_of("in"),
           "{} has several operands, so \"in\" must name them.", step.op->name);
    }
    require_count(nodes_[s].path_of("in"), step.in, wanted, *step.op);
  }

  // The input with the operand's own name, or else the first that is not named as a weight is.
  std::string first_operand() {
    const StepRequest& step = chain_.steps[0];
    const Words operands = step.op->signature(step.params, 1).inputs;
    const NameSet stems(stems_.begin(), stems_.end());
    Words candidates{operands.at(0), "x"};
    for (const TensorRequest& input : chain_.inputs) {
      const std::size_t mark = input.name.rfind('_');
      const bool is_weight =
          std::ranges::count(operands, input.name) > 0 ||
          (mark != std::string::npos && stems.contains(input.name.substr(0, mark)));
      if (!is_weight) candidates.push_back(input.name);
    }
    for (const std::string& name : candidates) {
      if (!inputs_.contains(name)) continue;
      unread_.erase(name);
      return name;
    }
    fail(Code::missing_key, "inputs.x",
         "the first step has no \"in\", so it needs an input to read.");
  }

  // An operand that a step leaves out is the input STEP_OPERAND, or else an input OPERAND that
  // nothing else reads.
  std::optional<std::string> listed_input(std::size_t s, const std::string& operand) {
    const std::string own = stems_[s] + "_" + operand;
    if (!inputs_.contains(own) && !unread_.contains(operand)) return std::nullopt;
    const std::string& name = inputs_.contains(own) ? own : operand;
    unread_.erase(name);
    return name;
  }

  void complete_operands(std::size_t s) {
    StepRequest& step = chain_.steps[s];
    const Signature signature = signature_of(*step.op, step.params, std::ssize(step.in));
    for (std::size_t i = 1; i < step.in.size() && signature.rest == Rest::weights; ++i) {
      if (!is_taken(step.in[i])) unlisted_weights_.push_back(step.in[i]);
    }
    for (std::size_t i = step.in.size(); i < signature.inputs.size(); ++i) {
      const std::optional<std::string> listed = listed_input(s, signature.inputs[i]);
      if (!listed && signature.rest == Rest::operands) return;
      step.in.push_back(listed.value_or(stems_[s] + "_" + signature.inputs[i]));
      if (!listed) make_input(step.in.back());
    }
    // A step with neither of these is written out in full, and wants no more.
    const bool is_short = !step.name.empty() || !nodes_[s].find("in");
    if (!is_short || signature.optional_input.empty() ||
        signature.inputs.back() == signature.optional_input)
      return;
    if (const auto listed = listed_input(s, signature.optional_input)) step.in.push_back(*listed);
  }

  void make_input(const std::string& name) {
    if (!inputs_.insert(name).second) return;
    TensorRequest& input = chain_.inputs.emplace_back();
    input.name = name;
    input.path = "inputs." + name;
    has_guessed_ = true;
  }

  // One that may be a slip for another name is left to be refused as unknown.
  void make_unlisted_weights() {
    if (!unread_.empty() || unlisted_weights_.empty()) return;
    NameSet in_any_case;
    for (const std::string& name : inputs_) in_any_case.insert(lower_case(name));
    for (const std::string& name : unlisted_weights_) {
      if (!is_taken(name) && !in_any_case.contains(lower_case(name))) make_input(name);
    }
  }

  // The last result is y, as that of one op is.
  void name_results(std::size_t s) {
    StepRequest& step = chain_.steps[s];
    const Words wanted = signature_of(*step.op, step.params, std::ssize(step.in)).outputs;
    for (const Node& name : name_nodes(nodes_[s], "out"))
      step.out.push_back(checked_name(name.text(), name.path()));
    if (!nodes_[s].find("out")) {
      const bool is_y = s + 1 == nodes_.size() && step.name.empty() && !is_taken("y");
      step.out = {is_y ? "y" : stems_[s]};
      for (std::size_t i = 1; i < wanted.size(); ++i)
        step.out.push_back(stems_[s] + "_" + wanted[i]);
      results_.insert(step.out.begin(), step.out.end());
    }
    require_count(nodes_[s].path_of("out"), step.out, wanted, *step.op);
    if (!step.name.empty()) by_name_[step.name] = step.out[0];
  }

  const std::vector<Node>& nodes_;
  Case& chain_;
  Words stems_;
  NameSet inputs_;
  NameSet unread_;  // of the inputs that the scenario lists
  NameSet results_;
  std::map<std::string, std::string> by_name_;  // the first result of each step so far
  Words unlisted_weights_;                      // which a step's `in` names
  bool has_guessed_ = false;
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
