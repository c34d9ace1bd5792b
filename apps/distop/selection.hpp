#pragma once

#include <map>
#include <set>

#include "comm/world.hpp"
#include "settings.hpp"

namespace distop {

// Which cases --filter, --exclude, --case, --last-failed and --shard take.
class Selection {
 public:
  // All processes make it together.
  Selection(const Settings& settings, World& world);

  // Before any is taken. A name that a case has stands for no sweep, so that a rerun line is exact.
  void note_case(const std::string& name) { sweeps_.erase(name); }
  // Whatever the shard. A pattern also matches a hard case by the name that it was made from.
  bool takes(const std::string& name, const std::string& sweep = "", const std::string& file = "");
  bool is_in_shard(const std::string& name) const;
  bool has_names() const { return !names_.empty(); }
  // Of what takes() has not matched so far.
  void warn_of_unmatched() const;
  // Of what a search has made of a case that is taken.
  bool takes_found(const std::string& name, const std::string& searched) const;
  // Where the run of --last-failed took its cases from.
  const Words& earlier_scenarios() const { return earlier_scenarios_; }
  const std::string& earlier_against() const { return earlier_against_; }

 private:
  using Names = std::set<std::string, std::less<>>;

  std::string to_be_taken(const std::string& name);
  void read_last_failed(World& world);
  bool has_failed(const std::string& name, const std::string& sweep, const std::string& file);

  const Settings& settings_;
  Names names_;
  Names sweeps_;
  Names unmatched_names_;
  Words unmatched_filters_;
  Names failed_;  // if it is empty, all cases count as having failed
  Names unmatched_failures_;
  std::map<std::string, Names>
      found_;  // by the case that is searched, if any are asked for by name
  Words earlier_scenarios_;
  std::string earlier_against_;
};

}  // namespace distop
