#include "report/formats.hpp"

#include "report/case_text.hpp"
#include "report_page.hpp"

namespace distop {
namespace {

constexpr std::string_view trace_start = R"({"displayTimeUnit":"ms","traceEvents":[)";

// Without its closing brace, so that the cases can follow.
std::string open_report(const Totals& totals) {
  Json head{{"version", 1},
            {"command", totals.command},
            {"distop_version", totals.program_version},
            {"date", totals.date + "Z"},
            {"seed", totals.seed},
            {"backend", totals.backend},
            {"device", totals.device},
            {"processes", totals.processes},
            {"complete", totals.incomplete.empty()},
            {"seconds", totals.seconds},
            {"summary",
             {{"passed", totals.count(Status::passed)},
              {"failed", totals.count(Status::failed)},
              {"errors", totals.count(Status::error)},
              {"skipped", totals.count(Status::skipped)}}}};
  if (const Index count = totals.count(Status::xfailed)) head["summary"]["xfailed"] = count;
  if (totals.xpassed > 0) head["summary"]["xpassed"] = totals.xpassed;
  if (!totals.scenarios.empty()) head["scenarios"] = totals.scenarios;
  if (!totals.against.empty()) head["against"] = totals.against;
  if (!totals.baseline.is_null()) head["baseline"] = totals.baseline;
  if (totals.inconclusive > 0) head["summary"]["inconclusive"] = totals.inconclusive;
  if (!totals.environment.empty()) head["environment"] = totals.environment;
  if (!totals.incomplete.empty()) head["incomplete"] = totals.incomplete;
  std::string text = to_text(head);
  text.pop_back();
  return text + ",\"cases\":[";
}

// A dump's report has no time, so that it is the same from run to run.
Json timed_case_json(const Outcome& outcome, const Detail& detail) {
  Json json = case_json(outcome, detail);
  json["seconds"] = std::round(outcome.seconds * 1e6) / 1e6;
  return json;
}

// JSON that cannot end the script element that holds it.
std::string inert(const std::string& json) {
  std::string text;
  for (const char c : json) {
    text += c == '<' || c == '>' || c == '&' ? fmt::format("\\u{:04x}", static_cast<int>(c))
                                             : std::string(1, c);
  }
  return text;
}

std::string junit_case(const Outcome& outcome) {
  std::string text = fmt::format(
      R"(    <testcase name="{}" classname="distop.{}" time="{:.3f}")",
      markup_escaped(outcome.entry.name),
      markup_escaped(outcome.op_name().empty() ? "scenario" : outcome.op_name()), outcome.seconds);
  const Words doubts = inconclusive_lines(outcome);
  if (outcome.status == Status::passed) {
    Words remarks = outcome.is_xpass ? failure_lines(outcome) : Words();
    remarks.insert(remarks.end(), doubts.begin(), doubts.end());
    if (remarks.empty()) return text + "/>\n";
    return text + fmt::format("><system-out>{}</system-out></testcase>\n",
                              markup_escaped(join(remarks, "; ")));
  }
  // JUnit has no word for it, so it is skipped, as in pytest.
  if (outcome.status == Status::xfailed) {
    return text + fmt::format("><skipped type=\"xfail\" message=\"xfail: {}\"/></testcase>\n",
                              markup_escaped(outcome.marks.xfail));
  }
  if (outcome.status == Status::skipped) {
    return text +
           fmt::format("><skipped message=\"{}\"/></testcase>\n", markup_escaped(outcome.skipped));
  }
  Words lines = outcome.error_lines();
  if (outcome.search && !outcome.error) lines.push_back(summary_text(outcome));
  std::ranges::move(failure_lines(outcome), std::back_inserter(lines));
  lines.insert(lines.end(), doubts.begin(), doubts.end());
  if (!outcome.repro.empty()) lines.push_back("rerun: " + outcome.repro);
  for (std::string& line : lines) line = markup_escaped(line);
  const Words kinds = outcome.failed_kinds();
  std::string type = join(kinds, ",");
  if (kinds.empty()) type = outcome.unmet.empty() ? "inconclusive" : "expect";
  if (outcome.is_xpass) type = "xpass";
  if (outcome.error) type = name_of(outcome.error->code());
  return text + fmt::format("><{0} type=\"{1}\" message=\"{2}\">{3}</{0}></testcase>\n",
                            outcome.status == Status::error ? "error" : "failure", type,
                            lines.at(0), join(lines, "\n"));
}

std::string trace_events(const Outcome& outcome, const Totals& before) {
  if (!outcome.verdict || !outcome.plan) return "";
  std::string text;
  for (const StageTime& time : outcome.verdict->trace) {
    const bool forward = time.direction == Direction::forward;
    // A process runs its ranks' shares of a stage together, so they all show that time.
    for (Index rank = time.process; rank < std::min<Index>(outcome.plan->world_size, 1024);
         rank += before.processes) {
      const auto event = [&](const std::string& name, const char* category, double start,
                             double stop) {
        text += ",\n" + to_text(Json{{"name", name},
                                     {"cat", category},
                                     {"ph", "X"},
                                     {"pid", time.process},
                                     {"tid", rank},
                                     {"ts", 1e6 * (before.seconds + start)},
                                     {"dur", 1e6 * (stop - start)},
                                     {"args", {{"case", outcome.entry.name}}}});
      };
      event(pass_of(*outcome.plan, time.direction)[time.stage].why,
            forward ? "forward" : "backward", time.start, time.stop);
      if (time.wait_stop > time.wait_start) event("wait", "wait", time.wait_start, time.wait_stop);
    }
  }
  return text;
}

}  // namespace

Format json_format(const Detail& detail, bool brief) {
  const auto piece = [=](const Outcome& outcome, const Totals&) {
    Detail own = detail;
    own.blocks = !brief || outcome.status != Status::passed;
    return "\n" + to_text(timed_case_json(outcome, own));
  };
  return {open_report, piece, [](const Totals&) { return "\n]}\n"; }, ","};
}

// A run that was cut short gets a test case of its own, so that CI cannot take it for green.
Format junit_format() {
  const auto head = [](const Totals& totals) {
    const Index extra = totals.incomplete.empty() ? 0 : 1;
    const std::string counts =
        fmt::format(R"(name="distop" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                    totals.cases() + extra, totals.count(Status::failed),
                    totals.count(Status::error) + extra, totals.seconds);
    // The schema of Jenkins's xUnit plugin allows `skipped` on the inner element alone.
    return fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
        "  <testsuite {0} skipped=\"{1}\" timestamp=\"{2}\">\n"
        "    <properties><property name=\"distop_version\" value=\"{3}\"/>"
        "<property name=\"seed\" value=\"{4}\"/></properties>\n",
        counts, totals.count(Status::skipped) + totals.count(Status::xfailed), totals.date,
        totals.program_version, totals.seed);
  };
  const auto tail = [](const Totals& totals) {
    const std::string unfinished = fmt::format(
        "    <testcase name=\"the run is incomplete\" classname=\"distop\"><error "
        "type=\"incomplete\" message=\"{}\"/></testcase>\n",
        markup_escaped(totals.incomplete));
    return (totals.incomplete.empty() ? "" : unfinished) + "  </testsuite>\n</testsuites>\n";
  };
  return {head, [](const Outcome& outcome, const Totals&) { return junit_case(outcome); }, tail};
}

Format html_format(const Detail& detail) {
  constexpr std::string_view mark = "@REPORT@";
  const std::size_t at = report_page.find(mark);
  const auto head = [=](const Totals& totals) {
    return std::string(report_page.substr(0, at)) + inert(open_report(totals));
  };
  const auto piece = [=](const Outcome& outcome, const Totals&) {
    Detail own = detail;
    own.pictures = true;
    own.most_ranks = 512;
    own.most_pieces = 4096;
    // The other ranks show where the chosen one lies, and who sends its halo.
    if (outcome.plan && outcome.plan->world_size <= own.most_ranks) own.only_rank.reset();
    Json json = timed_case_json(outcome, own);
    if (detail.only_rank) json["rank"] = *detail.only_rank;
    json["lines"] = failure_lines(outcome);
    if (outcome.search && !outcome.error)
      json["lines"].insert(json["lines"].begin(), summary_text(outcome));
    for (const std::string& line : inconclusive_lines(outcome)) json["lines"].push_back(line);
    if (outcome.entry.ranking) json["search"].erase("scenario");
    return "\n" + inert(to_text(json));
  };
  const auto tail = [=](const Totals&) {
    return "\n]}" + std::string(report_page.substr(at + mark.size()));
  };
  return {head, piece, tail, ","};
}

bool is_own_json(std::string_view start) {
  return start.starts_with(R"({"version":1,"command":")") || start.starts_with(trace_start);
}

Format trace_format() {
  const auto head = [](const Totals& totals) {
    Words names;
    for (int process = 0; process < totals.processes; ++process) {
      names.push_back(to_text(
          Json{{"name", "process_name"},
               {"ph", "M"},
               {"pid", process},
               {"tid", process},
               {"args", {{"name", fmt::format("process {}; its threads are ranks", process)}}}}));
    }
    return std::string(trace_start) + "\n" + join(names, ",\n");
  };
  return {head, trace_events, [](const Totals&) { return "\n]}\n"; }};
}

}  // namespace distop
