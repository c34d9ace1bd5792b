#include "documents.hpp"

#include <filesystem>

#include "core/files.hpp"
#include "inline_case.hpp"
#include "options.hpp"
#include "report/dump.hpp"
#include "usage.hpp"

namespace distop {
namespace {

// A folder of scenarios may also hold what an earlier run wrote, and the config.
std::vector<Document> stated_documents(const Settings& settings) {
  std::vector<Document> documents = read_documents(settings.scenarios);
  std::erase_if(documents, [&](const Document& document) {
    if (std::ranges::count(settings.scenarios, document.file) > 0) return false;
    const bool is_too_large = document.failure == Code::too_large;
    return is_own_json(is_too_large ? read_start(document.file, 64) : document.bytes) ||
           belongs_to_dump(document.file) || is_same_file(document.file, settings.config) ||
           is_same_file(document.file, settings.baseline) ||
           is_same_file(document.file, settings.last_failed) ||
           (document.bytes.empty() && is_same_file(document.file, "/dev/stdout"));
  });
  return documents;
}

std::vector<Document> find_documents(const Settings& settings) {
  if (const std::string& word = settings.bare_word;
      is_identifier(word) && !std::filesystem::exists(word)) {
    fail(Code::bad_value, "", "unknown command \"{}\", and no file has that name. {}", word,
         suggestion(word, command_names()));
  }
  if (settings.op.empty() &&
      !(settings.shape + settings.partition + settings.placements + settings.to).empty())
    fail(Code::bad_value, "", "--shape, --partition, --placements and --to need --op.");
  if ((settings.command == "check") == settings.against.empty()) {
    fail(Code::bad_value, "", "`distop check` and --against DIR, a dump's folder, go together.");
  }
  const bool has_no_cases = settings.scenarios.empty() && settings.op.empty();
  if (has_no_cases && settings.command != "check") {
    fail(Code::bad_value, "",
         "nothing to do: give a FILE or --scenario FILE, or --op with --shape. See distop --help.");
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

}  // namespace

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

}  // namespace distop
