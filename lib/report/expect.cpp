#include "report/expect.hpp"

#include "report/case_json.hpp"
#include "scenario/marks.hpp"

namespace distop {
namespace {

constexpr std::string_view no_such_key = "but the report has no such key";

std::string brief(const Json& json) { return to_text(json).substr(0, 200); }

void match(const Json& wanted, const Json& got, const std::string& path, Words& unmet);

void match_blocks(const Json& wanted, const Json& got, const std::string& path, Words& unmet) {
  for (const Json& block : wanted) {
    const auto found = std::ranges::find_if(
        got, [&](const Json& other) { return other["rank"] == block["rank"]; });
    const std::string place = fmt::format("{}[rank {}]", path, brief(block["rank"]));
    if (found == got.end()) {
      unmet.push_back(place + ": that rank has no block");
    } else {
      match(block, *found, place, unmet);
    }
  }
}

void match(const Json& wanted, const Json& got, const std::string& path, Words& unmet) {
  const auto has_rank = [](const Json& block) {
    return block.is_object() && block.contains("rank");
  };
  if (wanted.is_object() && wanted.size() == 1 && wanted.contains("at_most")) {
    if (got.is_number() && wanted["at_most"].is_number() && got <= wanted["at_most"]) return;
    unmet.push_back(
        fmt::format("{}: expected at most {}, got {}", path, brief(wanted["at_most"]), brief(got)));
  } else if (wanted.is_object() && got.is_object()) {
    for (const auto& member : wanted.items()) {
      const std::string place = path.empty() ? member.key() : path + "." + member.key();
      if (got.contains(member.key())) {
        match(member.value(), got[member.key()], place, unmet);
      } else if (!member.value().is_null()) {
        unmet.push_back(
            fmt::format("{}: expected {}, {}", place, brief(member.value()), no_such_key));
      }
    }
  } else if (wanted.is_array() && got.is_array() && path.ends_with(".blocks") &&
             std::ranges::all_of(wanted, has_rank)) {
    match_blocks(wanted, got, path, unmet);
  } else if (wanted.is_array() && got.is_array() && wanted.size() == got.size() &&
             std::ranges::any_of(wanted, &Json::is_structured)) {
    for (std::size_t i = 0; i < wanted.size(); ++i)
      match(wanted[i], got[i], fmt::format("{}[{}]", path, i), unmet);
  } else if (wanted != got) {
    unmet.push_back(fmt::format("{}: expected {}, got {}", path, brief(wanted), brief(got)));
  }
}

// `expect` is judged on whatever blocks it names, however few the report shows.
Detail detail_for(const Json& expect) {
  Detail detail;
  std::vector<Index>& ranks = detail.also_ranks;
  const Json flat = expect.flatten();
  for (const auto& leaf : flat.items()) {
    if (leaf.key().ends_with("/rank") && leaf.value().is_number() &&
        std::abs(leaf.value().get<double>()) < 1e9) {
      ranks.push_back(leaf.value().get<Index>());
    }
  }
  detail.blocks = expect.contains("tensors");
  return detail;
}

// A result that was never written is no proof that a check can fail.
void require_results(Outcome& outcome) {
  if (!outcome.verdict) return;
  for (const Check& check : outcome.verdict->checks) {
    if (check.is_missing)
      outcome.unmet.push_back(
          fmt::format("failed: {} has files missing, so it was not judged", check.tensor));
  }
}

void hold_against_expect(Outcome& outcome) {
  if (outcome.verdict && !outcome.verdict->skipped.empty())
    outcome.skipped = outcome.verdict->skipped;
  const bool checks_pass = outcome.failed_kinds().empty();
  outcome.status = checks_pass ? Status::passed : Status::failed;
  if (outcome.error) outcome.status = Status::error;
  if (!outcome.skipped.empty()) outcome.status = Status::skipped;
  Json expect = outcome.entry.json.value("expect", Json());
  if (!expect.is_object() || outcome.status == Status::skipped) return;
  if (outcome.error && !expect.contains("error")) return;
  if (!outcome.error && !outcome.verdict) {
    // A plan has no checks, so what is expected of those is left to a run.
    for (const char* key :
         {"failed", "checks", "reference", "timing", "status", "inconclusive", "diagnosis"})
      expect.erase(key);
  }
  if (expect.contains("failed") && expect["failed"].is_array())
    std::sort(expect["failed"].begin(), expect["failed"].end());
  match(expect, case_json(outcome, detail_for(expect)), "", outcome.unmet);
  if (expect.contains("failed")) require_results(outcome);
  if (outcome.error && is_fault(outcome.error->code()) && !outcome.unmet.empty()) return;
  outcome.status = outcome.unmet.empty() && (checks_pass || expect.contains("failed"))
                       ? Status::passed
                       : Status::failed;
}

// No mark excuses a slip in the scenario, a fault of the machine, or a result that was never
// written. In a dump the mark is meant for the program that will read it, and not for distop's own
// op.
bool can_be_excused(const Outcome& outcome) {
  if (outcome.error) return is_invalid_combination(outcome.error->code());
  const auto is_slip = [](const std::string& unmet) {
    return unmet.ends_with(no_such_key) && !unmet.starts_with("error:");
  };
  return std::ranges::none_of(outcome.unmet, is_slip) && !outcome.lacks_results() &&
         (outcome.dump.empty() || outcome.failed_kinds().empty());
}

void hold_against_xfail(Outcome& outcome) {
  if (outcome.marks.xfail.empty()) return;
  if (is_bad(outcome.status) && can_be_excused(outcome)) outcome.status = Status::xfailed;
  // A plan has made no check.
  outcome.is_xpass = outcome.status == Status::passed && outcome.verdict && outcome.dump.empty();
}

}  // namespace

void conclude(Outcome& outcome, bool strict) {
  hold_against_expect(outcome);
  hold_against_xfail(outcome);
  if (strict && outcome.is_xpass) outcome.status = Status::failed;
  const bool is_foreseen = outcome.entry.json.contains(Json::json_pointer("/expect/inconclusive"));
  const bool has_passed = outcome.status == Status::passed && outcome.failed_kinds().empty();
  if (strict && has_passed && !is_foreseen && !outcome.caveats().empty())
    outcome.status = Status::failed;
}

}  // namespace distop
