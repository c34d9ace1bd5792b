#include "report/earlier_run.hpp"

#include <set>

#include "core/files.hpp"

namespace distop {
namespace {

[[noreturn]] void refuse_report(const std::string& path, const Error& error) {
  fail(error.code(), "", "{} is not a report of distop's --json: {}{}", path,
       error.path().empty() ? "" : error.path() + ": ", error.what());
}

EarlierCase read_earlier_case(const Node& node) {
  EarlierCase earlier;
  earlier.status = static_cast<Status>(node.at("status").choice(words_of(status_names)));
  const auto traffic = node.find("traffic");
  if (!traffic) return earlier;
  Traffic& total = earlier.traffic.emplace();
  for (const char* key : {"forward", "backward"}) {
    const Node pass = traffic->at(key);
    total += {pass.at("messages").integer(0), pass.at("bytes").non_negative()};
  }
  return earlier;
}

}  // namespace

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
    std::set<std::string> files;
    for (const Node& node : report.at("cases").elements()) {
      run.cases[node.at("name").text()] = read_earlier_case(node);
      const auto file = node.find("file");
      if (file && files.insert(file->text()).second) run.files.push_back(file->text());
    }
  } catch (const Error& error) {
    refuse_report(path, error);
  }
  return run;
}

}  // namespace distop
