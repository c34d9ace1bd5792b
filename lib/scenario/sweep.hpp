#pragma once

#include <functional>

#include "scenario/json.hpp"

namespace distop {

// The combinations of values that a case's `sweep` and `exclude` leave. The last axis varies
// fastest. A case without a sweep has one, of no values.
class Sweep {
 public:
  Sweep() = default;
  // Refuses more than `room` combinations, counted before any is excluded.
  Sweep(const Node& heading, Index room);

  bool has_axes() const { return !axes_.empty(); }
  Index size() const { return kept_ ? std::ssize(*kept_) : combinations_; }

  const Words& warnings() const { return warnings_; }

  using Visit = std::function<void(const std::string& path, const Json& value)>;
  void for_each_value(Index index, const Visit& visit) const;
  // Such as " [stride=2, shape=[4,6]]".
  std::string suffix(Index index) const;

 private:
  // One of the paths that vary together.
  struct Column {
    std::string path;
    std::string label;  // empty if names leave it out
    Json values;
  };
  struct Axis {
    std::vector<Column> columns;
    Index length = 0;
  };
  // For each axis, which of its values an entry of `exclude` matches.
  using Pattern = std::vector<std::vector<bool>>;

  void read_axis(const std::string& key, const Node& values);
  void label_columns();
  Pattern read_pattern(const Node& entry) const;
  void narrow(Pattern& pattern, const std::string& path, const Node& value) const;
  std::vector<Index> places_of(Index combination) const;
  void exclude(const std::vector<Node>& entries);

  std::vector<Axis> axes_;
  Words warnings_;
  Index combinations_ = 1;
  std::optional<std::vector<Index>> kept_;  // if any may be excluded
};

constexpr Index most_cases = 1000000;

}  // namespace distop
