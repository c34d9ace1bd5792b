#include "scenario/manual.hpp"

#include "scenario/read.hpp"

namespace distop {
namespace {

std::string kind_text(const ParamInfo& param) {
  switch (param.kind) {
    case ParamKind::flag: return "true or false";
    case ParamKind::integer: return "integer";
    case ParamKind::real: return "number";
    case ParamKind::axis: return "axis";
    case ParamKind::axes: return "axis or list";
    case ParamKind::mesh_axes: return "mesh axis or list, by number or name";
    case ParamKind::integers: return "integer or list";
    case ParamKind::reals: return "number or list";
    case ParamKind::lengths: return "list of lengths";
    case ParamKind::widths: return "[before, after] list";
    case ParamKind::padding: return "integer, list, [before, after] list, " + join(param.choices);
    case ParamKind::choice: return join(param.choices, " | ");
    case ParamKind::choices: return join(param.choices, " | ") + ", or a list of those";
    case ParamKind::text: return "string";
  }
  DISTOP_UNREACHABLE();
}

Json ref(const char* name) { return {{"$ref", std::string("#/$defs/") + name}}; }
Json list_of(const Json& item) { return {{"type", "array"}, {"items", item}}; }
Json any_of(const std::vector<Json>& options) { return {{"anyOf", options}}; }
Json typed(const char* type) { return {{"type", type}}; }
Json one_or_list(const Json& item) { return any_of({item, list_of(item)}); }
Json integer_from(Index least) { return {{"type", "integer"}, {"minimum", least}}; }

// Editors offer the listed spelling; the parser takes others too.
Json word_of(const Words& words) { return any_of({{{"enum", words}}, typed("string")}); }

// Any member may be null, which removes a default.
Json object_of(const Words& keys, const Json& types) {
  Json properties = Json::object();
  for (const std::string& key : keys) properties[key] = any_of({types.at(key), typed("null")});
  return {{"type", "object"}, {"properties", properties}, {"additionalProperties", false}};
}

Json param_schema(const ParamInfo& param) {
  Json number = param.least < 0 || param.kind == ParamKind::axis || param.kind == ParamKind::axes ||
                        param.kind == ParamKind::mesh_axes
                    ? typed("integer")
                    : integer_from(static_cast<Index>(param.least));
  switch (param.kind) {
    case ParamKind::flag: return typed("boolean");
    case ParamKind::text: return typed("string");
    case ParamKind::integer:
    case ParamKind::axis: return number;
    case ParamKind::real: return any_of({typed("number"), {{"enum", {"inf", "-inf", "nan"}}}});
    case ParamKind::reals: return one_or_list(typed("number"));
    case ParamKind::lengths: return list_of(number);
    case ParamKind::widths: return any_of({number, list_of(list_of(number))});
    case ParamKind::padding:
      return any_of({one_or_list(one_or_list(number)), word_of(param.choices)});
    case ParamKind::choice: return word_of(param.choices);
    case ParamKind::choices: return one_or_list(word_of(param.choices));
    case ParamKind::mesh_axes: return one_or_list(any_of({number, typed("string")}));
    case ParamKind::axes:
    case ParamKind::integers: return one_or_list(number);
  }
  DISTOP_UNREACHABLE();
}

Json params_by_op() {
  Json rules = Json::array();
  for (const OpInfo& op : all_ops()) {
    Words keys;
    Json types = Json::object();
    for (const ParamInfo& param : op.params) {
      Json type = param_schema(param);
      type["description"] = param.help;
      if (!param.fallback.empty()) type["default"] = Json::parse(param.fallback);
      keys.push_back(param.name);
      types[param.name] = type;
      for (const std::string& spelling : other_spellings(param)) {
        keys.push_back(spelling);
        types[spelling] = param_schema(param);
      }
    }
    rules.push_back(
        {{"if", {{"properties", {{"op", {{"const", op.name}}}}}, {"required", {"op"}}}},
         {"then",
          {{"properties", {{"params", any_of({object_of(keys, types), typed("null")})}}}}}});
  }
  return rules;
}

}  // namespace

Json example_of(const OpInfo& op) {
  return Json::parse(fmt::format(R"({{"op": "{}", {}}})", op.name, op.example));
}

std::string ops_overview() {
  std::string text;
  for (const OpInfo& op : all_ops()) {
    text += fmt::format("{:<21} {}\n", op.name, op.summary);
    Words params;
    for (const ParamInfo& param : op.params)
      params.push_back(param.name + (param.fallback.empty() ? "" : "=" + param.fallback));
    if (!params.empty()) text += fmt::format("{:<21}   {}\n", "", join(params));
  }
  return text + "\n`distop ops NAME` explains an op's parameters and gives an example.\n";
}

std::string op_details(const OpInfo& op) {
  const Json example = example_of(op);
  const Case parsed = read_case(example, "", 0);
  const StepRequest& step = parsed.steps[0];
  const std::string optional = op.signature(step.params, std::ssize(step.in)).optional_input;
  std::string inputs = join(step.in);
  if (!optional.empty()) inputs += fmt::format(", and {} if it is listed", optional);
  std::string text = fmt::format("{}: {}\n\ninputs:  {}\noutputs: {}\n", op.name, op.summary,
                                 inputs, join(step.out));
  if (!op.params.empty()) text += "\nparameters:\n";
  for (const ParamInfo& param : op.params) {
    text += fmt::format("  {:<18} {} ({}{})\n", param.name, param.help, kind_text(param),
                        param.fallback.empty() ? "" : "; default " + param.fallback);
  }
  return text + "\nexample:\n" + to_text(example) + "\n";
}

Json scenario_schema() {
  Words ops;
  for (const OpInfo& op : all_ops()) ops.push_back(op.name);
  const Json text = typed("string");
  const Json shape = {{"type", "array"}, {"items", integer_from(0)}, {"maxItems", max_tensor_dims}};
  const Json number = {{"type", "number"}, {"minimum", 0}};
  const auto by_name = [](const char* kind) {
    return Json{{"type", "object"}, {"additionalProperties", any_of({ref(kind), typed("null")})}};
  };
  const Json named_axes = {{"type", "object"},
                           {"additionalProperties", any_of({integer_from(1), typed("null")})}};
  const Json axis = any_of({integer_from(0), text});
  const Json axes_by_dim = list_of(any_of({one_or_list(axis), {{"enum", {-1, nullptr}}}}));
  const Json split = word_of({"balanced", "chunk", "zigzag", "cyclic", "cyclic(2)", "strided(2)"});
  const Json types = {
      {"partition", list_of(integer_from(1))},
      {"mesh", any_of({list_of(integer_from(1)), named_axes})},
      {"ranks",
       any_of({list_of(integer_from(0)), object_of({"start"}, {{"start", integer_from(0)}})})},
      {"dims_mapping", axes_by_dim},
      {"spec", any_of({axes_by_dim, text})},
      {"partial", one_or_list(axis)},
      {"placements", one_or_list(text)},
      {"reduce", word_of(words_of(reduce_names))},
      {"split", any_of({split, list_of(any_of({split, typed("null")}))})},
      {"sizes", list_of(any_of({list_of(integer_from(0)), typed("null")}))},
      {"allow_empty", typed("boolean")},
      {"shape", shape},
      {"local_shape", shape},
      {"fill", any_of({typed("number"), typed("boolean"), word_of(words_of(fill_names))})},
      {"file", text},
      {"values", ref("values")},
      {"grad", ref("grad")},
      {"requires_grad", typed("boolean")},
      {"name", text},
      {"op", word_of(ops)},
      {"params", typed("object")},
      {"work", ref("layout")},
      {"steps", list_of(ref("step"))},
      {"in", one_or_list(text)},
      {"out", one_or_list(text)},
      {"inputs", by_name("input")},
      {"outputs", by_name("output")},
      {"tensors", by_name("output")},
      {"dtype", word_of(words_of(dtype_names))},
      {"backward", typed("boolean")},
      {"seed", integer_from(0)},
      {"tolerance",
       object_of(tolerance_keys, {{"atol", number}, {"rtol", number}, {"adjoint", number}})},
      {"sweep",
       {{"type", "object"}, {"additionalProperties", any_of({typed("array"), typed("null")})}}},
      {"shared_params",
       {{"type", "object"}, {"additionalProperties", any_of({typed("object"), typed("null")})}}},
      {"exclude", list_of(typed("object"))},
      {"xfail", any_of({text, typed("boolean")})},
      {"skip", any_of({text, typed("boolean")})},
      {"timeout", {{"type", "number"}, {"exclusiveMinimum", 0}}},
      {"skip_invalid", typed("boolean")},
      {"expect", typed("object")},
      {"description", Json::object()},
      {"version", {{"const", 1}}},
      {"$schema", text},
      {"defaults", ref("case")},
      {"cases", list_of(ref("case"))}};

  Json definitions = {
      {"layout", object_of(layout_keys, types)}, {"input", object_of(input_keys, types)},
      {"output", object_of(output_keys, types)}, {"params_by_op", {{"allOf", params_by_op()}}},
      {"step", object_of(step_keys, types)},     {"valid_case", object_of(case_keys, types)}};
  definitions["grad"] = object_of(grad_keys, types);
  definitions["values"] = any_of({typed("number"),
                                  typed("boolean"),
                                  {{"enum", {"inf", "-inf", "nan"}}},
                                  list_of(ref("values"))});
  for (const char* name : {"step", "valid_case"})
    definitions[name]["allOf"] = Json::array({ref("params_by_op")});
  // A case that expects to be refused is wrong on purpose.
  const Json expects_error = {
      {"type", "object"},
      {"required", {"expect"}},
      {"properties", {{"expect", {{"type", "object"}, {"required", {"error"}}}}}}};
  definitions["case"] = any_of({ref("valid_case"), expects_error});
  Json file = object_of({"cases", "defaults", "description", "version", "$schema"}, types);
  file["required"] = {"cases"};
  return {{"$schema", "https://json-schema.org/draft/2020-12/schema"},
          {"title", "distop scenario"},
          {"anyOf", {ref("case"), list_of(ref("case")), file}},
          {"$defs", definitions}};
}

}  // namespace distop
