#include "support.hpp"

#include "fuzz/draw.hpp"
#include "kernels/cpu/cpu.hpp"
#include "scenario/read.hpp"

namespace distop {

Planned::Planned(const std::string& json)
    : source(read_case(parse_json(json), "", 0)), plan(make_plan(source)) {}

Planned::Planned(const std::string& json, const OpInfo& op)
    : source(read_case(parse_json(json), "", 0)) {
  source.steps[0].op = &op;
  plan = make_plan(source);
}

const Tensor& Planned::tensor(const std::string& name) const {
  return plan.tensors.at(std::ranges::find(plan.tensors, name, &Tensor::name) -
                         plan.tensors.begin());
}

std::vector<Box> Planned::blocks(const std::string& name) const {
  const Layout& layout = *tensor(name).layout;
  std::vector<Box> boxes(layout.mesh.size());
  for (Index position = 0; position < layout.mesh.size(); ++position)
    boxes[position] = layout.held_at(position).box();
  return boxes;
}

std::string Planned::blocks_text(const std::string& name) const {
  const Layout& layout = *tensor(name).layout;
  Words blocks;
  for (Index position = 0; position < layout.mesh.size(); ++position)
    blocks.push_back(to_text(layout.held_at(position)));
  return join(blocks, " ");
}

Verdict Planned::run(const RunOptions& options) const {
  World world;
  return run_case(plan, cpu_backend(), world, options);
}

Backend& cpu_backend() {
  static const std::unique_ptr<Backend> backend = make_cpu_backend(2);
  return *backend;
}

std::string fuzzed_case(std::uint64_t seed, Index number, std::string_view op) {
  return to_text(draw_case(seed, number, find_op(op)));
}

std::vector<Box> line(std::initializer_list<Range> ranges) {
  std::vector<Box> boxes;
  for (const Range range : ranges) boxes.emplace_back().push_back(range);
  return boxes;
}

std::string reshard(const std::string& x, const std::string& y) {
  return fmt::format(
      R"({{"op": "repartition", "inputs": {{"x": {{{}}}}}, "outputs": {{"y": {{{}}}}}}})", x, y);
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return fmt::format("{} at {}: {}", name_of(error.code()), error.path(), error.what());
  }
  return "no refusal";
}

std::string failures(const Verdict& verdict) {
  Words failed;
  for (const Check& check : verdict.checks) {
    if (!check.passed) failed.push_back(std::string(name_of(check.kind)) + " " + check.tensor);
  }
  return join(failed, "; ");
}

}  // namespace distop
