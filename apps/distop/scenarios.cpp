#include "comm/log.hpp"
#include "commands.hpp"
#include "core/files.hpp"
#include "documents.hpp"
#include "options.hpp"
#include "scenario/partitions.hpp"
#include "selection.hpp"
#include "teams.hpp"

namespace distop {
namespace {

// Which hard cases there are depends on shapes, and a shape may come from a file.
void require_same_cases(const Catalogue& catalogue, World& world) {
  const Index roots = world.broadcast_value(catalogue.size());
  world.together([&] {
    if (catalogue.size() == roots) return;
    fail(Code::io, "", "it cannot read a \"file\" that gives an input its shape. State the shape.");
  });
}

// The arguments that choose a case again. A name may depend on the other files, so all are given.
Words source_of(const Settings& settings, bool reads_stream, const Entry& entry) {
  Words words;
  const auto add_all = [&](const char* flag, const Words& values) {
    for (const std::string& value : values) words.insert(words.end(), {flag, value});
  };
  // A search gives its cases other layouts than their file has.
  if (entry.file.empty() || reads_stream || (settings.search && !entry.error)) {
    words = piped_source;
    // The case is piped in with its overrides, unless they are what failed.
    if (entry.error) add_all("--set", settings.sets);
    return words;
  }
  add_all("--scenario", settings.scenarios);
  add_all("--set", settings.sets);
  if (settings.hard && !settings.scenarios.empty()) words.emplace_back("--hard");
  // A control character would not survive being copied from a terminal, so `?` stands in for it.
  std::string name = entry.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  const std::string flag = name == entry.name ? "--case" : "--filter";
  if (name.starts_with('-')) {
    words.push_back(flag + "=" + name);
  } else {
    words.insert(words.end(), {flag, name});
  }
  return words;
}

// A case that is to run, and where the catalogue has it. `found` is what a search made of that.
struct Chosen {
  Index index;
  std::shared_ptr<const Entry> found = nullptr;
};

void run_case_at(Index position, const Chosen& chosen, const Settings& settings, bool reads_stream,
                 Catalogue& catalogue, const World& team, ReportedBatch& batch) {
  Entry entry = chosen.found ? *chosen.found : catalogue.entry(chosen.index);
  Words source = team.is_root() ? source_of(settings, reads_stream, entry) : Words();
  if (settings.search && entry.error) {
    source.insert(source.end(), {"--search", std::to_string(*settings.search)});
    if (settings.memory)
      source.insert(source.end(), {"--memory", fmt::format("{:.0f}", *settings.memory)});
  }
  Outcome outcome = batch.attempt(std::move(entry), source);
  const bool expects_error = outcome.entry.json.contains(Json::json_pointer("/expect/error"));
  if (team.is_root() && outcome.error && !outcome.plan && !expects_error &&
      catalogue.may_skip(chosen.index, *outcome.error)) {
    outcome.skipped = fmt::format("{}: {}: {}", name_of(outcome.error->code()),
                                  outcome.error->path(), outcome.error->what());
    outcome.error.reset();
  }
  batch.record(position, outcome, source);
}

std::vector<Chosen> choose(const Catalogue& catalogue, Selection& selection, const World& world) {
  for (Index index = 0; index < catalogue.size(); ++index)
    selection.note_case(catalogue.name(index));
  std::vector<Chosen> chosen;
  bool any = false;
  for (const Index index : catalogue.in_order()) {
    const std::string& name = catalogue.name(index);
    // A file that cannot be read may hold the very case that a filter asks for.
    const bool taken = selection.takes(name, catalogue.sweep_name(index), catalogue.file(index)) ||
                       (!selection.has_names() && catalogue.is_unreadable(index));
    any |= taken;
    if (taken && selection.is_in_shard(name)) chosen.push_back({index});
  }
  if (!any)
    fail(Code::bad_value, "", "no case was selected, of {}. --list shows their names.",
         counted(catalogue.size(), "case"));
  if (!world.is_root()) return chosen;
  selection.warn_of_unmatched();
  for (const std::string& warning : catalogue.warnings())
    log_warning("warning: " + printable(warning));
  return chosen;
}

// The root searches, since the others may not see a case's files, and their clocks differ.
std::vector<Chosen> search_each(const std::vector<Chosen>& cases, const Catalogue& catalogue,
                                const Selection& selection, const Settings& settings,
                                World& world) {
  const PartitionSearch search{.ranks = settings.search.value(),
                               .memory = settings.memory,
                               .rates = report_settings(settings).detail.rates,
                               .seconds = settings.timeout};
  std::vector<Chosen> all;
  for (const Chosen& chosen : cases) {
    const std::string packed = world.from_root(
        [&] { return pack_entries(best_partitions(catalogue.entry(chosen.index), search)); });
    for (Entry& entry : unpack_entries(packed)) {
      if (selection.takes_found(entry.name, entry.sweep))
        all.push_back({chosen.index, std::make_shared<const Entry>(std::move(entry))});
    }
  }
  if (all.empty() && !cases.empty())
    fail(Code::bad_value, "",
         "no case was selected of those that the search found. --list shows their names.");
  return all;
}

int list_cases(const std::vector<Chosen>& cases, const Catalogue& catalogue, const World& world) {
  std::string names;
  for (const auto& [index, found] : cases) {
    if (catalogue.is_unreadable(index) || (found && found->error)) {
      Outcome refused;
      refused.entry = found ? *found : catalogue.entry(index);
      refused.error = refused.entry.error;
      throw Error(Code::io, "", refused.error_text());
    }
    names += printable(found ? found->name : catalogue.name(index)) + "\n";
  }
  if (world.is_root()) write_file("-", names);
  return 0;
}

}  // namespace

int run_scenarios(Settings settings, World& world, const MakeBackend& make_backend) {
  Selection selection(settings, world);
  if (settings.scenarios.empty() && settings.op.empty() && settings.against.empty()) {
    settings.scenarios = selection.earlier_scenarios();
    if (settings.command == "check") settings.against = selection.earlier_against();
  }
  // A dump has the hard cases that it was made with.
  const bool is_dump =
      settings.command == "check" && settings.scenarios.empty() && settings.op.empty();
  Catalogue catalogue(shared_documents(settings, world), read_overrides(settings),
                      settings.hard && !is_dump);
  if (settings.hard) require_same_cases(catalogue, world);
  std::vector<Chosen> chosen = choose(catalogue, selection, world);
  if (settings.search) chosen = search_each(chosen, catalogue, selection, settings, world);
  if (settings.list) return list_cases(chosen, catalogue, world);

  const bool reads_stream = std::ranges::any_of(settings.scenarios, is_stream);
  const auto run_share = [&](int team, World& own, ReportedBatch& batch, const Teams& teams) {
    Catalogue cases = catalogue;  // it notes what it has found out, and teams may be threads
    for (Index position = 0; position < std::ssize(chosen) && !batch.must_stop(); ++position) {
      if (teams.of_case(position) == team)
        run_case_at(position, chosen[position], settings, reads_stream, cases, own, batch);
    }
  };
  return run_in_teams(settings, world, make_backend, std::ssize(chosen), run_share);
}

}  // namespace distop
