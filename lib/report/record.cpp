#include "report/record.hpp"

#include "report/case_text.hpp"

namespace distop {
namespace {

void describe(const Outcome& outcome, const ReportSettings& settings, const std::string& command,
              Record& record) {
  const bool bad = record.is_bad();
  const bool timed = outcome.verdict && outcome.verdict->timing;
  const Words doubts = inconclusive_lines(outcome);
  // The fuzzer draws data that overflows on purpose, so there the count is enough.
  const bool is_notable = timed || (!doubts.empty() && command != "fuzz");
  if (!bad && (settings.quiet || (settings.brief && !is_notable))) return;
  const std::string name = printable(outcome.entry.name);
  std::string text = fmt::format("{:<36} {}\n", name, summary_text(outcome));
  if (outcome.plan && settings.detail.planning && !settings.brief)
    text += plan_text(*outcome.plan, settings.detail);
  if (timed && outcome.plan) text += timing_text(*outcome.plan, *outcome.verdict->timing);
  Words lines = bad ? failure_lines(outcome) : Words();
  lines.insert(lines.end(), doubts.begin(), doubts.end());
  for (const std::string& line : lines) text += "      " + line + "\n";
  std::string rerun;
  if (!outcome.repro.empty()) rerun = fmt::format("      rerun: {}\n", printable(outcome.repro));
  // A search's rerun is part of what it has found.
  if (outcome.search) text += std::exchange(rerun, "");
  record.text = std::move(text);
  if (!bad) return;
  record.errors = outcome.error_lines();
  record.recap = name + "\n" + rerun;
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
  record.status = outcome.status;
  record.exit_status = outcome.exit_status();
  record.is_inconclusive = outcome.failed_kinds().empty() && !outcome.caveats().empty();
  if (outcome.plan) record.ranks = outcome.plan->world_size;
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
