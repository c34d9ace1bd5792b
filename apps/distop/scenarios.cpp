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

// A folder of scenarios may also hold what an earlier run wrote, and the config.
std::vector<Document> stated_documents(const Settings& settings) {
  std::vector<Document> documents = read_documents(settings.scenarios);
  std::erase_if(documents, [&](const Document& document) {
    if (std::ranges::count(settings.scenarios, document.file) > 0) return false;
    const bool is_too_large = document.failure == Code::too_large;
    return is_own_json(is_too_large ? read_start(document.file, 64) : document.bytes) ||
           belongs_to_dump(document.file) || is_same_file(document.file, settings.config) ||
           (document.bytes.empty() && is_same_file(document.file, "/dev/stdout"));
  });
  return documents;
}

std::vector<Document> find_documents(const Settings& settings) {
  if (settings.op.empty() && !(settings.shape + settings.partition + settings.to).empty()) {
    fail(Code::bad_value, "", "--shape, --partition and --to need --op.");
  }
  if ((settings.command == "check") == settings.against.empty()) {
    fail(Code::bad_value, "", "`distop check` and --against DIR go together.");
  }
  const bool has_no_cases = settings.scenarios.empty() && settings.op.empty();
  if (has_no_cases && settings.command != "check") {
    fail(Code::bad_value, "",
         "nothing to do: give --scenario FILE, or --op with --shape. See distop --help.");
  }
  std::vector<Document> documents =
      has_no_cases ? dumped_cases(settings.against) : stated_documents(settings);
  Words files;
  for (const Document& document : documents)
    files.push_back(document.file == "-" ? "/dev/stdin" : document.file);
  require_outputs_elsewhere(settings, files);
  if (!settings.op.empty()) documents.push_back(inline_case(settings));
  return documents;
}

// Only the root needs to see the files.
std::vector<Document> shared_documents(const Settings& settings, World& world) {
  const std::string packed = world.from_root([&] {
    auto all = nlohmann::json::array();
    for (const auto& [file, bytes, failure] : find_documents(settings))
      all.push_back({file, bytes, failure ? nlohmann::json(*failure) : nlohmann::json()});
    std::string bytes;
    nlohmann::json::to_msgpack(all, bytes);
    return bytes;
  });
  std::vector<Document> documents;
  for (const nlohmann::json& fields : nlohmann::json::from_msgpack(packed)) {
    documents.push_back({fields[0], fields[1], {}});
    if (!fields[2].is_null()) documents.back().failure = fields[2].get<Code>();
  }
  return documents;
}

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
  if (entry.file.empty() || reads_stream) {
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

void run_case_at(Index position, Index index, const Settings& settings, bool reads_stream,
                 Catalogue& catalogue, const World& team, ReportedBatch& batch) {
  Entry entry = catalogue.entry(index);
  const Words source = team.is_root() ? source_of(settings, reads_stream, entry) : Words();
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
  if (settings.hard) require_same_cases(catalogue, world);
  std::vector<Index> chosen;
  Unmatched unmatched(settings);
  bool any = false;
  for (const Index index : catalogue.in_order()) {
    const std::string& name = catalogue.name(index);
    unmatched.cross_off(name);
    // A file that cannot be read may hold the very case that a filter asks for.
    const bool taken =
        is_chosen(settings, name) || (settings.names.empty() && catalogue.is_unreadable(index));
    any |= taken;
    if (taken && is_in_shard(settings, name)) chosen.push_back(index);
  }
  if (!any)
    fail(Code::bad_value, "", "no case was selected, of {}. --list shows their names.",
         counted(catalogue.size(), "case"));
  if (world.is_root()) unmatched.warn();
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
