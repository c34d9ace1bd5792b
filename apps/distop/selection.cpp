#include "selection.hpp"

#include <filesystem>

#include "comm/log.hpp"
#include "core/files.hpp"
#include "report/earlier_run.hpp"
#include "scenario/hard.hpp"

namespace distop {

Selection::Selection(const Settings& settings, World& world)
    : settings_(settings),
      names_(settings.names.begin(), settings.names.end()),
      sweeps_(names_),
      unmatched_names_(names_),
      unmatched_filters_(settings.filters) {
  sweeps_.erase("");
  if (!settings.last_failed.empty()) read_last_failed(world);
}

void Selection::read_last_failed(World& world) {
  const std::string& path = settings_.last_failed;
  const EarlierRun earlier =
      read_earlier_run(path, world.from_root([&] { return load_report(path); }));
  for (const auto& [name, outcome] : earlier.cases) {
    if (is_bad(outcome.status)) failed_.insert(name);
  }
  unmatched_failures_ = failed_;
  std::ranges::remove_copy_if(earlier.files, std::back_inserter(earlier_files_), is_descriptor);
  if (!world.is_root()) return;
  if (failed_.empty()) {
    log_warning(fmt::format("warning: nothing failed in {}, so all cases run.", printable(path)));
  } else if (!earlier.is_complete) {
    log_warning(fmt::format(
        "warning: the run of {} was cut short. The cases that it never reached do not run now.",
        printable(path)));
  }
}

// A sweep or a file that could not be read was one case then, and stands for all of its own now.
bool Selection::has_failed(const std::string& name, const std::string& sweep,
                           const std::string& file) {
  if (failed_.empty()) return true;
  bool is_found = false;
  for (const std::string& key :
       {name, sweep, file, std::filesystem::path(file).filename().string()}) {
    is_found |= failed_.contains(key);
    unmatched_failures_.erase(key);
  }
  return is_found;
}

bool Selection::takes(const std::string& name, const std::string& sweep, const std::string& file) {
  const auto matches = [&](const std::string& glob) {
    return glob_matches(glob, name) || glob_matches(glob, plain_name(name));
  };
  unmatched_names_.erase(name);
  unmatched_names_.erase(sweep);
  std::erase_if(unmatched_filters_, matches);
  const bool is_asked_for = (settings_.filters.empty() && names_.empty()) ||
                            std::ranges::any_of(settings_.filters, matches) ||
                            names_.contains(name) || sweeps_.contains(sweep);
  return has_failed(name, sweep, file) && is_asked_for &&
         std::ranges::none_of(settings_.excludes, matches);
}

bool Selection::is_in_shard(const std::string& name) const {
  return static_cast<Index>(stable_hash(name) % settings_.shards) + 1 == settings_.shard;
}

void Selection::warn_of_unmatched() const {
  const auto warn = [](const char* flag, const std::string& word) {
    log_warning(fmt::format("warning: {} \"{}\" matches nothing. --list shows the names.", flag,
                            printable(word)));
  };
  for (const std::string& name : unmatched_names_) warn("--case", name);
  for (const std::string& glob : unmatched_filters_) warn("--filter", glob);
  if (unmatched_failures_.empty()) return;
  log_warning(
      fmt::format("warning: {} that failed in {} cannot be found, such as \"{}\". Give the same "
                  "files, --set and --hard.",
                  counted(std::ssize(unmatched_failures_), "case"),
                  printable(settings_.last_failed), printable(*unmatched_failures_.begin())));
}

}  // namespace distop
