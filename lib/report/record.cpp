#include "report/record.hpp"

#include "plan/sound_start.hpp"
#include "report/case_text.hpp"

namespace distop {
namespace {

// The diagnosis, or else the little that is known.
std::string cause_of(const Outcome& outcome) {
  if (outcome.search) return "";  // each subject is a function of its own
  if (const auto& error = outcome.error)
    return printable(
        join({std::string(name_of(error->code())), error->path(), error->what()}, ": "));
  if (const Words causes = outcome.diagnosis(); !causes.empty())
    return printable(join(causes, " "));
  if (outcome.failed_kinds().empty())
    return outcome.unmet.empty() ? "" : printable("expect " + join(outcome.unmet, "; "));
  Words checks;
  for (const Check& check : outcome.verdict.value().checks) {
    if (!check.passed) checks.push_back(fmt::format("{} {}", name_of(check.kind), check.tensor));
  }
  return fmt::format("{} fails {}, and no likely cause was found", outcome.op_name(), join(checks));
}

// Of a chain that is refused.
std::string rows_so_far(const Outcome& outcome) {
  const bool is_refused = outcome.status == Status::error && outcome.source && !outcome.plan;
  if (!is_refused || outcome.exit_status() != 2 || outcome.error.value().code() == Code::too_large)
    return "";
  const std::optional<Case> start = sound_start_of(*outcome.source);
  return start ? chain_text(make_plan(*start), nullptr) : "";
}

bool is_brief(const ReportSettings& settings) {
  return settings.brief && (!settings.detail.planning || settings.detail.step.empty());
}

// A search shows its best case, and leaves the others to its table.
bool is_shown(const Outcome& outcome, const ReportSettings& settings, bool is_notable) {
  if (is_bad(outcome.status)) return true;
  const std::optional<Ranking>& ranking = outcome.entry.ranking;
  if (settings.detail.planning && ranking && ranking->place > 1) return false;
  return !settings.quiet && (!is_brief(settings) || is_notable);
}

void describe(const Outcome& outcome, const ReportSettings& settings, const std::string& command,
              Record& record) {
  const bool bad = is_bad(record.status);
  const bool timed = outcome.verdict && outcome.verdict->timing;
  const Words doubts = inconclusive_lines(outcome);
  // The fuzzer draws data that overflows on purpose, so there the count is enough.
  const bool is_notable = timed || outcome.is_xpass || (!doubts.empty() && command != "fuzz");
  if (!is_shown(outcome, settings, is_notable)) return;
  record.line = fmt::format("{:<36} {}", printable(record.name), summary_text(outcome));
  const Detail& detail = settings.detail;
  std::string& text = record.detail;
  if (detail.planning && !is_brief(settings)) {
    text += outcome.plan ? plan_text(*outcome.plan, outcome.costs(detail.rates), detail)
                         : rows_so_far(outcome);
  }
  if (timed && outcome.plan)
    text += timing_text(*outcome.plan, outcome.costs(detail.rates), *outcome.verdict->timing);
  Words lines = bad || outcome.is_xpass ? failure_lines(outcome) : Words();
  lines.insert(lines.end(), doubts.begin(), doubts.end());
  for (const std::string& line : lines) text += "      " + line + "\n";
  if (!bad) return;
  if (!outcome.repro.empty())
    record.rerun = fmt::format("      rerun: {}\n", printable(outcome.repro));
  // A search's rerun is part of what it has found.
  if (outcome.search) text += std::exchange(record.rerun, "");
  record.errors = outcome.error_lines();
  record.short_errors = record.errors;
  if (outcome.error && !outcome.search) record.short_errors = {outcome.error->with_path()};
  record.cause = cause_of(outcome);
}

void add_plan(const Plan& plan, const ReportSettings& settings, Record& record) {
  record.ranks = plan.world_size;
  record.steps = std::ssize(plan.steps);
  record.has_step = settings.detail.step == "all" || find_step(plan, settings.detail.step);
}

void add_summary(const Outcome& outcome, Record& record) {
  Detail no_blocks;
  no_blocks.blocks = false;
  record.summary = summary_of(Node(case_json(outcome, no_blocks), ""));
  const bool is_unread =
      outcome.error && (outcome.error->code() == Code::syntax || outcome.error->code() == Code::io);
  record.is_excusable = !is_unread && !outcome.lacks_results() && record.exit_status < 3;
}

}  // namespace

std::vector<ReportFile> report_files(const ReportSettings& settings) {
  std::vector<ReportFile> files{{settings.json, json_format(settings.detail, settings.brief)},
                                {settings.junit, junit_format()},
                                {settings.html, html_format(settings.detail)},
                                {settings.trace, trace_format()}};
  std::erase_if(files, [](const ReportFile& file) { return file.path.empty(); });
  return files;
}

Record record_of(const Outcome& outcome, const ReportSettings& settings,
                 const std::vector<ReportFile>& files, const Totals& before) {
  Record record;
  record.name = outcome.entry.name;
  record.status = outcome.status;
  record.is_xpass = outcome.is_xpass;
  record.exit_status = outcome.exit_status();
  record.is_inconclusive = outcome.failed_kinds().empty() && !outcome.caveats().empty();
  record.has_skip = !outcome.marks.skip.empty();
  if (!settings.baseline.empty()) add_summary(outcome, record);
  if (outcome.plan) add_plan(*outcome.plan, settings, record);
  const bool has_figures = settings.detail.planning || settings.is_timed || outcome.entry.ranking;
  if (has_figures && !settings.quiet && !outcome.entry.sweep.empty())
    record.compared = compared_case(outcome, settings.detail.rates);
  for (const ReportFile& file : files) record.pieces.push_back(file.format.piece(outcome, before));
  describe(outcome, settings, before.command, record);
  for (const std::string& warning : outcome.warnings) {
    record.warnings.emplace_back(
        outcome.entry.file + warning,
        fmt::format("distop: warning: case \"{}\": {}", outcome.entry.name, warning));
  }
  return record;
}

}  // namespace distop
