#include <map>

#include "plan/halos.hpp"
#include "plan/op_info.hpp"
#include "plan/warnings.hpp"
#include "report/json_parts.hpp"

namespace distop {
namespace {

Json estimate_json(const Cost& cost) {
  return {{"forward_ms", 1e3 * cost.forward.seconds},
          {"backward_ms", 1e3 * cost.backward.seconds},
          {"step_ms", 1e3 * cost.seconds()},
          {"imbalance", cost.imbalance()}};
}

Json spread_json(const Spread& spread) {
  return {{"max", spread.most}, {"mean", spread.mean}, {"imbalance", spread.imbalance()}};
}

// The inputs that the step reads through a window. One that an earlier step has read so too is
// given anew, since `tensors` has that step's halos.
Json windows_json(const Plan& plan, const Step& step, const Detail& detail) {
  Json windows = Json::object();
  for (const Use& use : step.inputs) {
    if (!use.reach || step.request->op->only_shifts) continue;
    const Tensor& tensor = plan.tensors[use.tensor];
    windows[tensor.name] =
        use.reach == tensor.reach ? Json() : tensor_json(plan, as_read(plan, use), detail);
  }
  return windows;
}

Json step_json(const Plan& plan, const Step& step, const Cost& cost, const Detail& detail) {
  const StepRequest& request = *step.request;
  Json json = object_with_room(10);
  if (!request.name.empty()) json["name"] = request.name;
  json["op"] = request.op->name;
  json["in"] = request.in;
  json["out"] = request.out;
  if (const Dims halo = halo_of(plan, step); !halo.empty()) json["halo"] = json_of(halo);
  json["traffic"] = {{"forward", json_of(cost.forward.traffic)},
                     {"backward", json_of(cost.backward.traffic)}};
  json["peak_bytes"] = cost.peak_bytes;
  json["estimate"] = estimate_json(cost);
  if (detail.pictures) json["windows"] = windows_json(plan, step, detail);
  return json;
}

}  // namespace

Json stage_json(const Plan& plan, const Stage& stage) {
  const bool moves = std::holds_alternative<MoveStage>(stage.action);
  Json json{{"kind", moves ? "move" : "kernel"}, {"why", stage.why}, {"step", stage.step}};
  if (stage.round > 0) json["round"] = stage.round;
  if (moves) json.update(json_of(traffic_of(plan, stage)));
  return json;
}

void add_costs(Json& json, const Plan& plan, const Costs& costs, const Detail& detail) {
  Json stages{{"forward", Json::array()}, {"backward", Json::array()}};
  for (const Stage& stage : plan.forward) stages["forward"].push_back(stage_json(plan, stage));
  for (const Stage& stage : plan.backward) stages["backward"].push_back(stage_json(plan, stage));
  json["stages"] = std::move(stages);
  if (plan.source->chain || detail.pictures) {
    Json steps = Json::array();
    for (std::size_t s = 0; s < plan.steps.size(); ++s)
      steps.push_back(step_json(plan, plan.steps[s], costs.by_step[s], detail));
    json["steps"] = std::move(steps);
  }
  json["load"] = {{"bytes", spread_json(costs.memory)},
                  {"peak_bytes", spread_json(costs.peak)},
                  {"flops", spread_json(costs.flops)},
                  {"idle_ranks", costs.idle_ranks}};
  json["estimate"] = estimate_json(costs.whole);
  Words warnings = plan.source->warnings;
  for (std::string& warning : warnings_of(plan, costs)) warnings.push_back(std::move(warning));
  json["warnings"] = warnings;
}

Json traffic_matrix(const Plan& plan) {
  std::map<std::pair<Index, Index>, Index> bytes;
  for_each_stage(plan, [&](const Stage& stage, Index) {
    const auto* moving = std::get_if<MoveStage>(&stage.action);
    if (moving == nullptr) return;
    const Index element_size = size_of(plan.values[moving->from].dtype);
    for (Index position = 0; position < moving->move.to().mesh.size(); ++position) {
      moving->move.for_each_incoming(position, [&](const Transfer& t) {
        if (t.from_rank != t.to_rank)
          bytes[{t.from_rank, t.to_rank}] += t.elements() * element_size;
      });
    }
  });
  Json cells = Json::array();
  for (const auto& [pair, count] : bytes) cells.push_back({pair.first, pair.second, count});
  return cells;
}

}  // namespace distop
