#include "commands.hpp"
#include "core/files.hpp"
#include "options.hpp"
#include "report/dump.hpp"
#include "scenario/read.hpp"
#include "teams.hpp"

namespace distop {
namespace {

Json list_of(const char* flag, const std::string& text) {
  std::string numbers = text;
  std::erase_if(numbers,
                [](char c) { return c == '[' || c == ']' || c == '(' || c == ')' || c == ' '; });
  std::ranges::replace(numbers, 'x', ',');
  try {
    return parse_json("[" + numbers + "]");
  } catch (const Error&) {
    fail(Code::bad_value, "", "{} takes numbers with commas between them, not \"{}\".", flag, text);
  }
}

// The case that --op, --shape, --partition and --to describe.
Document inline_case(const Settings& settings) {
  Json json{{"name", settings.op}, {"op", settings.op}};
  Signature names{{"x"}};
  const char* shape_key = "shape";
  try {
    const OpInfo& op = read_op(Node(json["op"], ""));
    names = op.signature(read_params(op, {}), 1);
    if (op.is_collective()) shape_key = "local_shape";
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The case is refused with this same error once it is read.
  }
  Json& input = json["inputs"][names.inputs[0]];
  input = Json::object();
  if (!settings.shape.empty()) input[shape_key] = list_of("--shape", settings.shape);
  if (!settings.partition.empty()) input["partition"] = list_of("--partition", settings.partition);
  if (!settings.to.empty())
    json["outputs"][names.outputs[0]]["partition"] = list_of("--to", settings.to);
  return {"", to_text(json), {}};
}

std::vector<Document> find_documents(const Settings& settings) {
  if (settings.op.empty() && !(settings.shape + settings.partition + settings.to).empty()) {
    fail(Code::bad_value, "", "--shape, --partition and --to need --op.");
  }
  if ((settings.command == "check") == settings.against.empty()) {
    fail(Code::bad_value, "", "`distop check` and --against DIR go together.");
  }
  if (settings.scenarios.empty() && settings.op.empty()) {
    if (settings.command == "check") return dumped_cases(settings.against);
    fail(Code::bad_value, "",
         "nothing to do: give --scenario FILE, or --op with --shape. See distop --help.");
  }
  std::vector<Document> documents = read_documents(settings.scenarios);
  for (const std::string& report : {settings.json, settings.junit, settings.html, settings.trace}) {
    const auto is_report = [&](const Document& document) {
      return is_same_file(document.file, report);
    };
    if (report != "-" &&
        (std::ranges::any_of(documents, is_report) || is_same_file(settings.config, report))) {
      fail(Code::bad_value, "", "{} is read by this run, so a report cannot be written over it.",
           report);
    }
  }
  if (!settings.op.empty()) documents.push_back(inline_case(settings));
  return documents;
}

// Only the root needs to see the files.
std::vector<Document> shared_documents(const Settings& settings, World& world) {
  std::vector<Document> documents;
  world.together([&] {
    if (world.is_root()) documents = find_documents(settings);
  });
  std::string failures;  // one byte for each document
  for (const Document& document : documents)
    failures += static_cast<char>(document.failure ? 1 + static_cast<int>(*document.failure) : 0);
  world.broadcast(failures);
  documents.resize(failures.size());
  for (std::size_t i = 0; i < documents.size(); ++i) {
    world.broadcast(documents[i].file);
    world.broadcast(documents[i].bytes);
    if (failures[i] != 0) documents[i].failure = static_cast<Code>(failures[i] - 1);
  }
  return documents;
}

// The arguments that choose a case again. A name may depend on the other files, so all are given.
Words source_of(const Settings& settings, const Entry& entry) {
  Words words;
  if (entry.file.empty() || std::ranges::count(settings.scenarios, "-") > 0) return words;
  for (const std::string& path : settings.scenarios)
    words.insert(words.end(), {"--scenario", path});
  for (const std::string& set : settings.sets) words.insert(words.end(), {"--set", set});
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

void run_case_at(Index position, Index index, const Settings& settings, Catalogue& catalogue,
                 const World& team, ReportedBatch& batch) {
  Entry entry = catalogue.entry(index);
  const Words source = source_of(settings, entry);
  Outcome outcome = batch.attempt(std::move(entry), source);
  const bool expects_error = outcome.entry.json.contains(Json::json_pointer("/expect/error"));
  if (team.is_root() && outcome.error && !outcome.plan && !expects_error &&
      catalogue.may_skip(index, *outcome.error)) {
    outcome.skipped = fmt::format("{}: {}: {}", name_of(outcome.error->code()),
                                  outcome.error->path(), outcome.error->what());
    outcome.error.reset();
  }
  batch.record(position, outcome, source);
}

}  // namespace

int run_scenarios(const Settings& settings, World& world, const MakeBackend& make_backend) {
  // A dump has the hard cases that it was made with.
  const bool is_dump =
      settings.command == "check" && settings.scenarios.empty() && settings.op.empty();
  Catalogue catalogue(shared_documents(settings, world), read_overrides(settings),
                      settings.hard && !is_dump);
  std::vector<Index> chosen;
  bool any = false;
  for (const Index index : catalogue.in_order()) {
    const std::string& name = catalogue.name(index);
    // A file that cannot be read may hold the very case that a filter asks for.
    const bool taken =
        is_chosen(settings, name) || (settings.names.empty() && catalogue.is_unreadable(index));
    any |= taken;
    if (taken && is_in_shard(settings, name)) chosen.push_back(index);
  }
  if (!any)
    fail(Code::bad_value, "", "no case was selected, of {}. --list shows their names.",
         counted(catalogue.size(), "case"));
  if (settings.list) {
    std::string names;
    for (const Index index : chosen) {
      if (catalogue.is_unreadable(index)) {
        Outcome unreadable;
        unreadable.entry = catalogue.entry(index);
        unreadable.error = unreadable.entry.error;
        throw Error(Code::io, "", unreadable.error_text());
      }
      names += printable(catalogue.name(index)) + "\n";
    }
    if (world.is_root()) write_file("-", names);
    return 0;
  }

  const auto run_share = [&](int team, World& own, ReportedBatch& batch, const Teams& teams) {
    Catalogue cases = catalogue;  // it notes what it has found out, and teams may be threads
    for (Index position = 0; position < std::ssize(chosen) && !batch.must_stop(); ++position) {
      if (teams.of_case(position) == team)
        run_case_at(position, chosen[position], settings, cases, own, batch);
    }
  };
  return run_in_teams(settings, world, make_backend, std::ssize(chosen), run_share);
}

}  // namespace distop
