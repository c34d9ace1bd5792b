#include "report/case_json.hpp"

#include <map>
#include <set>

#include "plan/halos.hpp"
#include "plan/op_info.hpp"
#include "plan/warnings.hpp"

namespace distop {
namespace {

Json json_of(const Dims& dims) { return std::vector<Index>(dims.begin(), dims.end()); }
Json json_of(const Box& box) {
  return {{"start", json_of(box.start)}, {"shape", json_of(box.shape)}};
}
Json count_of(double count) { return count < 9e18 ? Json(static_cast<Index>(count)) : Json(count); }
Json json_of(const Traffic& traffic) {
  return {{"messages", traffic.messages}, {"bytes", count_of(traffic.bytes)}};
}

// JSON has no number for these.
Json number_of(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "nan";
  return value > 0 ? "inf" : "-inf";
}

Json json_of(const Measure& measure) {
  return {{"value", number_of(measure.value)}, {"tolerance", number_of(measure.tolerance)}};
}

std::string note_of(const Check& check) {
  const bool has_both = !check.note.empty() && !check.diagnosis.empty();
  return check.note + (has_both ? " " : "") + check.diagnosis;
}

Json pairs_of(const Dims& before, const Dims& after) {
  Json pairs = Json::array();
  for (int d = 0; d < before.size(); ++d) pairs.push_back({before[d], after[d]});
  return pairs;
}

void add_mapping(Json& json, const Layout& layout) {
  Json mapping = Json::array();
  for (const Cut& cut : layout.cuts) {
    mapping.push_back(cut.axes.size() > 1 ? json_of(cut.axes)
                                          : Json(cut.axes.empty() ? -1 : cut.axes[0]));
  }
  json["dims_mapping"] = std::move(mapping);
  json["partial"] = json_of(layout.partial);
  if (!layout.partial.empty()) json["reduce"] = name_of(layout.reduce);
}

// A box has a `start`, and any other block its `pieces`, or if those are too many their `patterns`.
void add_place(Json& json, const std::vector<Span>& spans, bool lists_pieces) {
  const bool is_box = std::ranges::all_of(spans, &Span::is_range);
  Json place = Json::array();
  Json shape = Json::array();
  for (const Span& span : spans) {
    shape.push_back(span.held());
    Json& entry = place.emplace_back(is_box ? Json(span.first()) : Json::array());
    if (is_box) continue;
    if (lists_pieces) {
      span.for_each_range([&](Range range) { entry.push_back({range.start, range.stop}); });
      continue;
    }
    for (const auto& [start, length, repeats, period] : span.patterns()) {
      entry.push_back(
          {{"start", start}, {"length", length}, {"repeats", repeats}, {"period", period}});
    }
  }
  const char* in_pieces = lists_pieces ? "pieces" : "patterns";
  json[is_box ? "start" : in_pieces] = std::move(place);
  json["shape"] = std::move(shape);
}

Json block_json(const Plan& plan, const Tensor& tensor, const Layout& layout, Index position,
                bool lists_pieces) {
  Json block = object_with_room(8);
  block["rank"] = layout.mesh.rank_at(position);
  if (plan.steps[0].request->op->is_collective() && tensor.rankwise()) {
    block["shape"] = json_of(layout.local_shape(position));
    return block;
  }
  add_place(block, layout.held_at(position).spans(), lists_pieces);
  if (!tensor.rankwise()) block["part"] = layout.summand_at(position);
  if (!tensor.reach || &layout != tensor.layout.get()) return block;
  const Halo halo = halo_at(layout, *tensor.reach, position);
  add_place(block["needs"], halo.needs.spans(), lists_pieces);
  block["halo"] = pairs_of(halo.before, halo.after);
  block["padding"] = pairs_of(halo.padding_before, halo.padding_after);
  Json sends = Json::array();
  for (const Send& send : sends_at(tensor, position))
    add_place(sends.emplace_back(Json{{"to", send.to}}), send.spans, lists_pieces);
  block["sends"] = std::move(sends);
  return block;
}

// Whether the blocks at `positions` have at most `most` pieces between them.
bool has_few_pieces(const Layout& layout, const std::vector<Index>& positions, Index most) {
  if (!layout.has_pieces()) return true;
  for (const Index position : positions) {
    for (const Span& span : layout.held_at(position).spans()) {
      most -= span.is_range() ? 0 : span.count_ranges();
      if (most < 0) return false;
    }
  }
  return true;
}

Json layout_json(const Plan& plan, const Tensor& tensor, const Layout& layout, DType dtype,
                 const Detail& detail) {
  Json json = object_with_room(10);
  const Mesh& grid = tensor.grid ? *tensor.grid : layout.mesh;
  if (tensor.grid) {
    json["rankwise"] = true;
  } else {
    json["shape"] = json_of(layout.shape);
  }
  json["dtype"] = name_of(dtype);
  json["mesh"] = json_of(grid.shape());
  if (!grid.names().empty()) json["mesh_names"] = grid.names();
  if (!tensor.grid) add_mapping(json, layout);
  if (!plan.source->chain && tensor.in_op && &layout == tensor.layout.get())
    add_mapping(json["in_op"], *tensor.in_op);
  const Mesh& mesh = layout.mesh;
  std::set<Index> ranks(detail.also_ranks.begin(), detail.also_ranks.end());
  const bool all = !detail.only_rank && plan.world_size <= detail.most_ranks;
  if (detail.only_rank) ranks.insert(*detail.only_rank);
  if (!detail.blocks || (!all && ranks.empty())) return json;
  std::vector<Index> positions;
  for (Index n = 0; all && n < mesh.size(); ++n) positions.push_back(mesh.position_by_rank(n));
  for (const Index rank : ranks) {
    const auto position = mesh.position_of(rank);
    if (position && !all) positions.push_back(*position);
  }
  const bool lists_pieces = has_few_pieces(layout, positions, detail.most_pieces);
  Json blocks = Json::array();
  for (const Index position : positions)
    blocks.push_back(block_json(plan, tensor, layout, position, lists_pieces));
  json["blocks"] = std::move(blocks);
  return json;
}

Json check_json(const Outcome& outcome, const Check& check, const Detail& detail) {
  Json json = object_with_room(10);
  json["kind"] = name_of(check.kind);
  json["tensor"] = check.tensor;
  json["passed"] = check.passed;
  json["elements"] = check.elements;
  if (!check.aspect.empty()) json["subject"] = check.aspect;
  if (outcome.source->chain) json["step"] = check.step;
  if (const std::string note = note_of(check); !note.empty()) json["note"] = note;
  if (!check.inconclusive.empty()) json["inconclusive"] = check.inconclusive;
  if (!check.ranks.empty()) json["ranks"] = check.ranks;
  if (check.kind != Check::Kind::adjoint && check.kind != Check::Kind::allclose) return json;
  if (check.kind == Check::Kind::adjoint) {
    json["residual"] = number_of(check.residual);
    json["tolerance"] = number_of(check.tolerance);
    return json;
  }
  json["max_abs_error"] = check.max_abs_error;
  json["share"] = number_of(check.share);
  json["resolution"] = number_of(check.resolution);
  if (check.whole)
    json["whole"] = {{"size", json_of(check.whole->size)}, {"bias", json_of(check.whole->bias)}};
  if (!check.worst) return json;
  json["mismatches"] = check.mismatches;
  json["region"] = json_of(check.region);
  json["worst"] = {{"rank", check.worst->rank},
                   {"index", json_of(check.worst->index)},
                   {"got", number_of(check.worst->got)},
                   {"want", number_of(check.worst->want)},
                   {"tolerance", number_of(check.worst->tolerance)}};
  if (!detail.pictures) return json;
  for (const Dims& index : check.samples) json["samples"].push_back(json_of(index));
  return json;
}

Json stage_json(const Plan& plan, const Stage& stage) {
  const bool moves = std::holds_alternative<MoveStage>(stage.action);
  Json json{{"kind", moves ? "move" : "kernel"}, {"why", stage.why}, {"step", stage.step}};
  if (stage.round > 0) json["round"] = stage.round;
  if (moves) json.update(json_of(traffic_of(plan, stage)));
  return json;
}

Json timing_json(const Plan& plan, const Timing& timing) {
  Json stages = Json::array();
  for (const StageCost& cost : timing.stages) {
    const bool forward = cost.direction == Direction::forward;
    const Stage& stage = (forward ? plan.forward : plan.backward)[cost.stage];
    Json json = stage_json(plan, stage);
    json["pass"] = forward ? "forward" : "backward";
    json[json["kind"] == "move" ? "pack_ms" : "compute_ms"] = 1e3 * cost.busy;
    json["wait_ms"] = 1e3 * cost.waiting;
    stages.push_back(std::move(json));
  }
  return {{"forward_ms", timing.forward_ms},
          {"backward_ms", timing.backward_ms},
          {"step_ms", timing.step_ms},
          {"repeats", timing.repeats},
          {"peak_gflops", timing.peak_flops / 1e9},
          {"peak_gb_per_s", timing.peak_bytes / 1e9},
          {"stages", stages}};
}

void add_planning(Json& json, const Plan& plan, const Rates& rates) {
  Json stages{{"forward", Json::array()}, {"backward", Json::array()}};
  for (const Stage& stage : plan.forward) stages["forward"].push_back(stage_json(plan, stage));
  for (const Stage& stage : plan.backward) stages["backward"].push_back(stage_json(plan, stage));
  json["stages"] = std::move(stages);
  const RankCosts costs = rank_costs_of(plan);
  const auto spread = [](const Spread& s) {
    return Json{{"max", s.most}, {"mean", s.mean}, {"imbalance", s.imbalance()}};
  };
  json["load"] = {{"bytes", spread(costs.memory)},
                  {"peak_bytes", spread(costs.peak)},
                  {"flops", spread(costs.flops)},
                  {"idle_ranks", costs.idle_ranks}};
  json["estimate"] = {{"forward_ms", 1e3 * estimated_seconds(plan, plan.forward, rates)},
                      {"backward_ms", 1e3 * estimated_seconds(plan, plan.backward, rates)}};
  Words warnings = plan.source->warnings;
  for (std::string& warning : warnings_of(plan, costs)) warnings.push_back(std::move(warning));
  json["warnings"] = warnings;
}

void add_search(Json& json, const Search& search) {
  json["tried"] = search.tried;
  json["judged"] = search.judged;
  if (!search.unjudged.empty()) json["unjudged"] = search.unjudged;
  if (search.judged > 0 && search.smallest.is_null()) json["share"] = search.share;
  if (!search.smallest.is_null()) json["smallest"] = search.smallest;
  if (!search.output.empty()) json["output"] = search.output;
}

// [from, to, bytes] for each pair of ranks, over both passes.
Json traffic_matrix(const Plan& plan) {
  std::map<std::pair<Index, Index>, Index> bytes;
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass) {
      const auto* moving = std::get_if<MoveStage>(&stage.action);
      if (moving == nullptr) continue;
      for (Index position = 0; position < moving->move.to().mesh.size(); ++position) {
        moving->move.for_each_incoming(position, [&](const Transfer& t) {
          if (t.from_rank != t.to_rank)
            bytes[{t.from_rank, t.to_rank}] +=
                t.elements() * size_of(plan.values[moving->from].dtype);
        });
      }
    }
  }
  Json cells = Json::array();
  for (const auto& [pair, count] : bytes) cells.push_back({pair.first, pair.second, count});
  return cells;
}

}  // namespace

Json case_json(const Outcome& outcome, const Detail& detail) {
  Json json = object_with_room(32);
  json["name"] = outcome.entry.name;
  json["op"] = outcome.op_name();
  if (!outcome.entry.file.empty()) json["file"] = outcome.entry.file;
  if (outcome.source) json["dtype"] = name_of(outcome.source->dtype);
  if (outcome.plan) json["world_size"] = outcome.plan->world_size;
  const bool ran = outcome.verdict && outcome.verdict->skipped.empty();
  if (ran) json["reference"] = outcome.verdict->reference;
  json["status"] = status_names[static_cast<int>(outcome.status)];
  json["failed"] = outcome.failed_kinds();
  if (ran) {
    json["inconclusive"] = outcome.inconclusive();
    json["diagnosis"] = outcome.diagnosis();
  }
  if (const Words why = by_reason(outcome.caveats()); !why.empty()) json["why_inconclusive"] = why;
  if (outcome.error) {
    json["error"] = {{"code", name_of(outcome.error->code())},
                     {"path", outcome.error->path()},
                     {"message", outcome.error_text()}};
  }
  if (!outcome.skipped.empty()) json["reason"] = outcome.skipped;
  if (!outcome.unmet.empty()) json["unmet"] = outcome.unmet;
  if (!outcome.repro.empty()) json["repro"] = outcome.repro;
  if (!outcome.dump.empty()) json["dump"] = outcome.dump;
  if (!outcome.warnings.empty()) json["warnings"] = outcome.warnings;
  if (outcome.search) add_search(json, *outcome.search);
  if (!outcome.plan) return json;

  const Plan& plan = *outcome.plan;
  Json tensors = object_with_room(plan.tensors.size());
  for (const Tensor& tensor : plan.tensors) {
    Json entry = layout_json(plan, tensor, *tensor.layout, tensor.dtype, detail);
    const TensorRequest* stated = tensor.request;
    const bool states_grad = stated != nullptr && (stated->grad || stated->grad_dtype);
    if (tensor.differentiable && (states_grad || tensor.gradient_dtype != tensor.dtype)) {
      entry["grad"] =
          layout_json(plan, tensor, *tensor.gradient_layout, tensor.gradient_dtype, detail);
    }
    if (outcome.search) entry.erase("in_op");
    add_new_member(tensors, tensor.name, std::move(entry));
  }
  json["tensors"] = std::move(tensors);
  // What a user's function sends is not known.
  if (!outcome.search) {
    json["traffic"] = {{"forward", json_of(traffic_of(plan, plan.forward))},
                       {"backward", json_of(traffic_of(plan, plan.backward))}};
    if (detail.pictures && plan.world_size <= detail.most_ranks)
      json["matrix"] = traffic_matrix(plan);
  }
  if (detail.planning) add_planning(json, plan, detail.rates);
  if (!ran) return json;

  Json checks = Json::array();
  for (const Check& check : outcome.verdict->checks) {
    checks.push_back(check_json(outcome, check, detail));
  }
  if (const std::optional<int> step = outcome.first_failed_step())
    json["first_failed_step"] = *step;
  json["checks"] = std::move(checks);
  if (outcome.verdict->in_place) json["checked_in_place"] = true;
  if (const Words& names = outcome.verdict->differing_replicas; !names.empty())
    json["differing_replicas"] = names;
  if (const auto& timing = outcome.verdict->timing) json["timing"] = timing_json(plan, *timing);
  return json;
}

}  // namespace distop
