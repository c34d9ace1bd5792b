#include "session/dump_folder.hpp"

#include <filesystem>

namespace distop {

namespace fs = std::filesystem;

std::string dump_folder(const std::string& dumps, const std::string& case_name) {
  constexpr std::size_t longest = 80;
  std::string plain = with_underscores(case_name.substr(0, longest));
  if (plain != case_name) plain += fmt::format("-{:012x}", stable_hash(case_name) >> 16);
  return fs::path(dumps) / plain;
}

std::string results_folder(const std::string& dumps, const Entry& entry) {
  if (fs::path(entry.file).filename() == "case.json" && fs::exists(entry.folder() + "/results"))
    return entry.folder();
  const std::string named = dump_folder(dumps, entry.name);
  return !fs::exists(named) && fs::exists(dumps + "/case.json") ? dumps : named;
}

}  // namespace distop
