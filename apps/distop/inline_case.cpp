#include "inline_case.hpp"

#include "scenario/read.hpp"

namespace distop {
namespace {

Json list_of(const char* flag, const std::string& text) {
  std::string numbers = text;
  std::erase_if(numbers,
                [](char c) { return c == '[' || c == ']' || c == '(' || c == ')' || c == ' '; });
  std::ranges::replace(numbers, 'x', ',');
  try {
    return parse_json("[" + numbers + "]");
  } catch (const Error&) {
    fail(Code::bad_value, "", "{} takes numbers with commas between them, not \"{}\".", flag, text);
  }
}

}  // namespace

Json mesh_of_flag(const std::string& text) {
  if (text.find('=') == std::string::npos) return list_of("--mesh", text);
  Json mesh = Json::object();
  for (std::string axis : split(text, ',')) {
    std::erase(axis, ' ');
    const Words sides = split(axis, '=');
    const Json lengths = sides.size() == 2 ? list_of("--mesh", sides[1]) : Json();
    if (lengths.size() != 1 || mesh.contains(sides[0])) {
      fail(Code::bad_value, "", "--mesh takes 2,4 or dp=2,tp=4, with each name once, not \"{}\".",
           text);
    }
    mesh[sides[0]] = lengths[0];
  }
  return mesh;
}

Document inline_case(const Settings& settings) {
  Json json{{"name", settings.op}, {"op", settings.op}};
  Signature names{{"x"}};
  const char* shape_key = "shape";
  try {
    const OpInfo& op = read_op(Node(json["op"], ""));
    names = op.signature(read_params(op, {}), 1);
    if (op.is_collective()) shape_key = "local_shape";
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The case is refused with this same error once it is read.
  }
  Json& input = json["inputs"][names.inputs[0]];
  input = Json::object();
  if (!settings.shape.empty()) input[shape_key] = list_of("--shape", settings.shape);
  if (!settings.partition.empty()) input["partition"] = list_of("--partition", settings.partition);
  if (!settings.placements.empty()) input["placements"] = settings.placements;
  // With no placements it is replicated on the mesh, and a collective's operand has it as its grid.
  if (!settings.mesh.empty() && settings.partition.empty())
    input["mesh"] = mesh_of_flag(settings.mesh);
  if (!settings.to.empty()) {
    Json& output = json["outputs"][names.outputs[0]];
    if (settings.to.find_first_of("SRPsrp") != std::string::npos) {
      output["placements"] = settings.to;
    } else {
      output["partition"] = list_of("--to", settings.to);
    }
  }
  return {"", to_text(json), {}};
}

}  // namespace distop
