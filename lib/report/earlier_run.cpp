#include "report/earlier_run.hpp"

#include "core/files.hpp"

namespace distop {
namespace {

[[noreturn]] void refuse_report(const std::string& path, const Error& error) {
  fail(error.code(), "", "{} is not a report of distop's --json: {}", path, error.with_path());
}

}  // namespace

CaseSummary summary_of(const Node& report) {
  CaseSummary summary;
  summary.status = static_cast<Status>(report.at("status").choice(words_of(status_names)));
  for (const Node& kind : report.at("failed").elements()) summary.faults.push_back(kind.text());
  if (report.find("unmet")) summary.faults.emplace_back("expect");
  if (const auto error = report.find("error"))
    summary.faults.push_back(error->at("code").text() + " at " + error->at("path").text());
  if (summary.faults.empty()) summary.faults.emplace_back("strict");
  std::ranges::sort(summary.faults);
  const auto traffic = report.find("traffic");
  if (!traffic) return summary;
  summary.messages = 0;
  for (const char* pass : {"forward", "backward"}) {
    summary.messages += traffic->at(pass).at("messages").integer(0, Index{1} << 61);
    summary.bytes += traffic->at(pass).at("bytes").non_negative();
  }
  return summary;
}

std::string load_report(const std::string& path) {
  const std::string bytes = read_file(path, std::numeric_limits<Index>::max());
  try {
    return to_text(parse_json(bytes, {"tensors", "checks", "stages", "steps", "timing", "search"}));
  } catch (const Error& error) {
    refuse_report(path, error);
  }
}

EarlierRun read_earlier_run(const std::string& path, const std::string& loaded) {
  EarlierRun run;
  try {
    const Json json = parse_json(loaded);
    const Node report(json, "");
    report.at("summary");
    run.command = report.at("command").text();
    run.is_complete = report.at("complete").flag();
    if (const auto against = report.find("against")) run.against = against->text();
    if (const auto scenarios = report.find("scenarios")) {
      for (const Node& node : scenarios->elements()) run.scenarios.push_back(node.text());
    }
    for (const Node& node : report.at("cases").elements())
      run.cases[node.at("name").text()] = summary_of(node);
  } catch (const Error& error) {
    refuse_report(path, error);
  }
  return run;
}

}  // namespace distop
