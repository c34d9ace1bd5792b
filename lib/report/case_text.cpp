#include "report/case_text.hpp"

#include <set>

#include "plan/op_info.hpp"

namespace distop {
namespace {

void add_check(const Check& check, Words& lines) {
  const std::string what = check.tensor.empty()
                               ? fmt::format("{} in {}", name_of(check.kind), check.aspect)
                               : fmt::format("{} {}{}", name_of(check.kind), check.tensor,
                                             check.aspect.empty() ? "" : " (" + check.aspect + ")");
  const bool is_told_by_diagnosis = !check.aspect.empty() && !check.diagnosis.empty();
  if (check.kind == Check::Kind::adjoint) {
    lines.push_back(fmt::format("{}: residual {:.2e}, tolerance {:.2e}", what, check.residual,
                                check.tolerance));
  } else if (check.whole && check.mismatches == 0) {
    const auto [size, bias] = *check.whole;
    lines.push_back(what + ": each element is within its bound, but the tensor as a whole is not");
    lines.push_back(
        fmt::format("  of its norm, the error is {:.2g} (tolerance {:.2g}), and the bias {:+.2g} "
                    "(tolerance {:.2g})",
                    size.value, size.tolerance, bias.value, bias.tolerance));
  } else if (const auto& worst = check.worst; worst && !is_told_by_diagnosis) {
    lines.push_back(fmt::format("{}: {} of {} wrong, in the region {}", what, check.mismatches,
                                counted(check.elements, "element"), to_text(check.region)));
    lines.push_back(
        fmt::format("  worst on rank {} at {}: got {:.9g}, want {:.9g} (tolerance {:.2g})",
                    worst->rank, to_text(worst->index), worst->got, worst->want, worst->tolerance));
  } else {
    lines.push_back(what + ":");
  }
  const bool has_lines = check.kind != Check::Kind::allclose;  // and no file's name
  for (const std::string& line : has_lines ? split(check.note, '\n') : Words{check.note}) {
    if (!line.empty()) lines.push_back("  " + printable(line));
  }
  if (!check.diagnosis.empty()) lines.push_back("  " + check.diagnosis);
}

Words lines_of_failed(const Outcome& outcome, const std::vector<Check>& checks) {
  Words lines;
  const auto first = std::ranges::find(checks, false, &Check::passed);
  if (const std::optional<int> index = outcome.first_failed_step()) {
    const StepRequest& step = outcome.source->steps[*index];
    lines.push_back(fmt::format("first wrong at step {}: {} = {}({})", *index, join(step.out),
                                step.op->name, join(step.in)));
  } else if (first != checks.end() && first->worst && outcome.source->chain) {
    lines.emplace_back(
        "the step at fault is not known: to find it, also write the values between steps");
  }
  for (const Check& check : checks) {
    if (!check.passed) add_check(check, lines);
  }
  return lines;
}

std::string error_text(const std::vector<Check>& checks) {
  double share = 0;
  double resolution = 0;
  Index finite = 0;
  for (const Check& check : checks) {
    share = std::max(share, check.share);
    if (check.aspect.empty()) resolution = std::max(resolution, check.resolution);
    finite += check.sensitivity.finite;
  }
  if (std::isinf(share)) return "  error beyond any tolerance";
  if (share > 1) return fmt::format("  error {:.2g} times its tolerance", share);
  if (finite == 0) return "  nothing compared";
  if (share == 0 && resolution == 0) return "  exact";
  return fmt::format("  error {:.0f}% of tolerance  resolution {:.1e}", 100 * share, resolution);
}

std::string_view dtype_text(const Plan& plan) {
  std::set<DType> dtypes;
  for (const Step& step : plan.steps)
    dtypes.insert({step.dtype, plan.tensors[step.outputs[0].tensor].dtype});
  // Beside floats, indices and masks say nothing of the arithmetic.
  if (!std::ranges::all_of(dtypes, is_integer)) std::erase_if(dtypes, is_integer);
  if (dtypes.size() > 1) return "mixed";
  return name_of(dtypes.empty() ? plan.source->dtype : *dtypes.begin());
}

std::string adjoint_text(const std::vector<Check>& checks) {
  std::optional<double> residual;
  for (const Check& check : checks) {
    if (check.kind != Check::Kind::adjoint) continue;
    if (check.elements == 0 || std::isnan(residual.value_or(0))) continue;
    if (!(check.residual < residual.value_or(0))) residual = check.residual;
  }
  const auto is_not_made = [](const Check& check) {
    return check.kind == Check::Kind::adjoint && !check.inconclusive.empty();
  };
  if (residual.value_or(0) == 0 && std::ranges::any_of(checks, is_not_made))
    return "  adjoint not made";
  return residual ? fmt::format("  adjoint {:.0e}", *residual) : "";
}

std::string_view cut_text(CutKind kind) {
  switch (kind) {
    case CutKind::none: return "no cut";
    case CutKind::even: return "even cuts";
    case CutKind::uneven: return "an uneven cut";
    case CutKind::empty: return "an empty block";
    case CutKind::partial: return "a partial input";
  }
  DISTOP_UNREACHABLE();
}

void add_cuts(const Search& search, Words& lines) {
  for (const auto& [kind, ends] : search.cuts) {
    Words counts;
    for (const auto& [end, count] : ends) counts.push_back(fmt::format("{} {}", end, count));
    lines.push_back(fmt::format("with {}: {}", cut_text(kind), join(counts)));
  }
}

std::string search_text(const Search& search) {
  if (!search.smallest.is_null()) {
    const bool has_sizes = !search.smallest_text.empty();
    const std::string when =
        search.has_kept_going ? fmt::format("in {} of", search.failed) : "after";
    return fmt::format("{} {}{}{}", when, counted(search.tried, "case"),
                       has_sizes ? "; smallest: " : "", printable(search.smallest_text));
  }
  std::string text = fmt::format("{} of {} judged  error {:.0f}% of tolerance", search.judged,
                                 counted(search.tried, "case"), 100 * search.share);
  Words reasons;
  for (const auto& [why, count] : search.unjudged)
    reasons.push_back(fmt::format("in {} {}", count, why));
  for (const auto& [kind, ends] : search.cuts) {
    if (!ends.contains("passed"))
      reasons.push_back(fmt::format("none judged with {}", cut_text(kind)));
  }
  return reasons.empty() ? text : fmt::format("{}  ({})", text, join(reasons, "; "));
}

void add_search(const Search& search, Words& lines) {
  for (const std::string& note : search.notes) lines.push_back(printable(note));
  if (search.has_kept_going) add_cuts(search, lines);
  if (!search.data.empty()) lines.emplace_back("given:");
  for (const std::string& line : search.data) lines.push_back("  " + line);
  for (const std::string& line : search.output) lines.push_back(printable(line));
}

}  // namespace

std::string summary_text(const Outcome& outcome) {
  if (!outcome.skipped.empty()) return printable(outcome.skipped);
  if (outcome.status == Status::xfailed) return printable(outcome.marks.xfail);
  if (outcome.error) {
    return fmt::format("{}{}", name_of(outcome.error->code()),
                       outcome.status == Status::passed ? ", as expected" : "");
  }
  if (outcome.search) return search_text(*outcome.search);
  if (!outcome.plan) return "";
  std::string text = fmt::format("{:<14} {:<8} {:>8}", outcome.op_name(), dtype_text(*outcome.plan),
                                 counted(outcome.plan->world_size, "rank"));
  if (!outcome.verdict) return text;
  text += error_text(outcome.verdict->checks) + adjoint_text(outcome.verdict->checks);
  if (outcome.status == Status::passed && !outcome.failed_kinds().empty())
    text += "  fails as expected";
  return text;
}

Words failure_lines(const Outcome& outcome) {
  Words lines = outcome.verdict ? lines_of_failed(outcome, outcome.verdict->checks) : Words();
  if (outcome.search) add_search(*outcome.search, lines);
  for (const std::string& unmet : outcome.unmet) lines.push_back("expect " + printable(unmet));
  if (outcome.is_xpass)
    lines.push_back("it passes, but has xfail: " + printable(outcome.marks.xfail));
  return lines;
}

Words inconclusive_lines(const Outcome& outcome) {
  Words lines = by_reason(outcome.caveats());
  for (std::string& line : lines) line = "inconclusive for " + printable(line);
  return lines;
}

std::string timing_text(const Plan& plan, const Costs& costs, const Timing& timing) {
  std::string text =
      fmt::format("      step {:.4g} ms = forward {:.4g} + backward {:.4g} (median of {})\n",
                  timing.step_ms, timing.forward_ms, timing.backward_ms, timing.repeats);
  text += fmt::format("      {:>10} {:>9} {:>9} {:>14} {:>7}  stage\n", "compute ms", "pack ms",
                      "wait ms", "rate", "of peak");
  for (const StageCost& cost : timing.stages) {
    const Stage& stage = pass_of(plan, cost.direction)[cost.stage];
    const bool moves = std::holds_alternative<MoveStage>(stage.action);
    const double seconds = std::max(cost.busy + cost.waiting, 1e-9);
    const StageLoad& load = costs.by_stage[static_cast<int>(cost.direction)][cost.stage];
    const double flops = load.flops / seconds;
    const double bytes = load.bytes / seconds;
    // A stage is measured against the ceiling that it comes closer to.
    const bool computes = flops / timing.peak_flops > bytes / timing.peak_bytes;
    const auto ms = [](bool applies, double value) {
      return applies ? fmt::format("{:.3f}", 1e3 * value) : "";
    };
    text += fmt::format("      {:>10} {:>9} {:>9} {:>6.1f} {:<7} {:>6.0f}%  {}\n",
                        ms(!moves, cost.busy), ms(moves, cost.busy), ms(moves, cost.waiting),
                        (computes ? flops : bytes) / 1e9, computes ? "GFLOP/s" : "GB/s",
                        100 * (computes ? flops / timing.peak_flops : bytes / timing.peak_bytes),
                        stage.why);
  }
  return text + fmt::format("      peak per process: sgemm {:.0f} GFLOP/s, copy {:.1f} GB/s\n",
                            timing.peak_flops / 1e9, timing.peak_bytes / 1e9);
}

std::string blocks_text(const Snapshot& snapshot, std::optional<Index> only_rank) {
  const Mesh& mesh = snapshot.layout->mesh;
  std::string text;
  for (Index n = 0; n < mesh.size(); ++n) {
    const Index position = mesh.position_by_rank(n);
    if (only_rank && *only_rank != mesh.rank_at(position)) continue;
    const Array& block = (*snapshot.blocks)[position];
    text += fmt::format("{} on rank {}: {}\n", snapshot.name, mesh.rank_at(position),
                        to_text(snapshot.layout->held_at(position)));
    const Index row = block.shape.empty() ? 1 : block.shape.back();
    for (Index i = 0; i < block.size(); ++i) {
      const double value = block.values[i];
      text += value == std::floor(value) && std::abs(value) < 1e16
                  ? fmt::format(" {:>10.0f}", value)
                  : fmt::format(" {:>10.5g}", value);
      if ((i + 1) % row == 0) text += '\n';
    }
  }
  return text;
}

}  // namespace distop
