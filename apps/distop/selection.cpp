#include "selection.hpp"

#include <filesystem>

#include "comm/log.hpp"
#include "core/files.hpp"
#include "report/earlier_run.hpp"
#include "scenario/hard.hpp"
#include "scenario/partitions.hpp"

namespace distop {

Selection::Selection(const Settings& settings, World& world)
    : settings_(settings), unmatched_filters_(settings.filters) {
  for (const std::string& name : settings.names) names_.insert(to_be_taken(name));
  unmatched_names_ = sweeps_ = names_;
  sweeps_.erase("");
  if (!settings.last_failed.empty()) read_last_failed(world);
}

// A case that a search finds is reached through the one that is searched.
std::string Selection::to_be_taken(const std::string& name) {
  const std::size_t mark = name.rfind(partition_mark);
  if (!settings_.search || mark == std::string::npos) return name;
  found_[name.substr(0, mark)].insert(name);
  return name.substr(0, mark);
}

bool Selection::takes_found(const std::string& name, const std::string& searched) const {
  const auto asked_for = found_.find(searched);
  return asked_for == found_.end() || asked_for->second.contains(name);
}

void Selection::read_last_failed(World& world) {
  const std::string& path = settings_.last_failed;
  const EarlierRun earlier =
      read_earlier_run(path, world.from_root([&] { return load_report(path); }));
  for (const auto& [name, outcome] : earlier.cases) {
    if (is_bad(outcome.status)) failed_.insert(to_be_taken(name));
  }
  unmatched_failures_ = failed_;
  std::ranges::remove_copy_if(earlier.scenarios, std::back_inserter(earlier_scenarios_),
                              is_descriptor);
  earlier_against_ = earlier.against;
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
  // A dump's cases have only their names to tell their sweep by.
  const std::string family = sweep.empty() ? name.substr(0, name.find(" [")) : sweep;
  unmatched_names_.erase(family);
  std::erase_if(unmatched_filters_, matches);
  const bool is_asked_for = (settings_.filters.empty() && names_.empty()) ||
                            std::ranges::any_of(settings_.filters, matches) ||
                            names_.contains(name) || sweeps_.contains(family);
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
