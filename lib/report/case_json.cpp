#include "report/case_json.hpp"

#include "report/json_parts.hpp"

namespace distop {
namespace {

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

void add_search(Json& json, const Search& search) {
  json["tried"] = search.tried;
  json["judged"] = search.judged;
  if (!search.unjudged.empty()) json["unjudged"] = search.unjudged;
  for (const auto& [kind, ends] : search.cuts) json["cuts"][name_of(kind)] = ends;
  if (!search.refusal.empty()) json["refusal"] = search.refusal;
  if (search.judged > 0 && search.smallest.is_null()) json["share"] = search.share;
  if (!search.smallest.is_null()) json["smallest"] = search.smallest;
  if (!search.output.empty()) json["output"] = search.output;
}

}  // namespace

Json case_json(const Outcome& outcome, const Detail& detail) {
  Json json = object_with_room(32);
  json["name"] = outcome.entry.name;
  json["op"] = outcome.op_name();
  if (!outcome.entry.file.empty()) json["file"] = outcome.entry.file;
  if (!outcome.entry.sweep.empty()) json["sweep"] = outcome.entry.sweep;
  if (outcome.source) json["dtype"] = name_of(outcome.source->dtype);
  if (outcome.source && !outcome.search) json["seed"] = outcome.source->seed;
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
  if (outcome.status == Status::xfailed || outcome.is_xpass) json["xfail"] = outcome.marks.xfail;
  if (outcome.is_xpass) json["xpassed"] = true;
  if (!outcome.unmet.empty()) json["unmet"] = outcome.unmet;
  if (!outcome.repro.empty()) json["repro"] = outcome.repro;
  if (!outcome.dump.empty()) json["dump"] = outcome.dump;
  if (!outcome.warnings.empty()) json["warnings"] = outcome.warnings;
  if (outcome.search) add_search(json, *outcome.search);
  if (const std::optional<Ranking>& ranking = outcome.entry.ranking) {
    json["search"] = {{"place", ranking->place},       {"tried", ranking->tried},
                      {"refused", ranking->refused},   {"beyond_memory", ranking->beyond_memory},
                      {"inferred", ranking->inferred}, {"scenario", outcome.entry.json}};
  }
  if (!outcome.plan) return json;

  const Plan& plan = *outcome.plan;
  json["tensors"] = tensors_json(plan, detail);
  if (outcome.search) {
    for (Json& tensor : json["tensors"]) tensor.erase("in_op");
  }
  // What a user's function sends is not known.
  if (!outcome.search) {
    json["traffic"] = {{"forward", json_of(traffic_of(plan, plan.forward))},
                       {"backward", json_of(traffic_of(plan, plan.backward))}};
    if (detail.pictures && plan.world_size <= detail.most_ranks)
      json["matrix"] = traffic_matrix(plan);
  }
  if (detail.planning || (detail.pictures && !outcome.search) || outcome.entry.ranking)
    add_costs(json, plan, outcome.costs(detail.rates), detail);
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
