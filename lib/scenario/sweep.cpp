#include "scenario/sweep.hpp"

namespace distop {
namespace {

// The end of a path, with as much before it as tells it from the sweep's other paths.
std::string short_label(const std::string& path, const Words& all) {
  const std::string last = path.substr(path.rfind('.') + 1);
  const auto same_end = [&](const std::string& other) {
    return other == last || other.ends_with("." + last);
  };
  return std::ranges::count_if(all, same_end) == 1 &&
                 last.find_first_not_of("0123456789") != std::string::npos
             ? last
             : path;
}

Words paths_in(const std::string& key) {
  Words paths = split(key, ',');
  for (std::string& path : paths) std::erase(path, ' ');
  return paths;
}

// One for each of `count` paths.
std::vector<Node> values_in(const Node& tuple, std::size_t count) {
  if (count == 1) return {tuple};
  if (!tuple.json().is_array() || tuple.json().size() != count)
    tuple.refuse(fmt::format("a list of {} values, one for each path", count));
  return tuple.elements();
}

bool is_same_value(const Json& a, const Json& b) {
  if (!a.is_string() || !b.is_string()) return a == b;
  return lower_case(a.get<std::string>()) == lower_case(b.get<std::string>());
}

}  // namespace

Sweep::Sweep(const Node& heading, Index room) {
  std::vector<Node> excluded;
  if (const auto beside = heading.find("exclude")) excluded = beside->elements();
  const auto stated = heading.find("sweep");
  if (!stated) return;
  for (const auto& [key, values] : stated->members()) {
    if (key == "exclude") {  // where CI systems have it
      std::ranges::copy(values.elements(), std::back_inserter(excluded));
      continue;
    }
    read_axis(key, values);
    combinations_ *= axes_.back().length;
    if (combinations_ > room)
      fail(Code::too_large, "sweep", "the sweeps make more than the limit of {} cases.",
           most_cases);
  }
  label_columns();
  if (!excluded.empty()) exclude(excluded);
}

void Sweep::read_axis(const std::string& key, const Node& values) {
  Axis& axis = axes_.emplace_back();
  for (const std::string& path : paths_in(key)) axis.columns.push_back({path, "", Json::array()});
  for (const Node& tuple : values.elements()) {
    const std::vector<Node> own = values_in(tuple, axis.columns.size());
    for (std::size_t i = 0; i < own.size(); ++i) axis.columns[i].values.push_back(own[i].json());
    ++axis.length;
  }
  if (axis.length == 0) values.refuse("a list of at least one value");
}

// A mark that goes with other values is no part of the name, which outlives it in baselines.
void Sweep::label_columns() {
  Words paths;
  for (const Axis& axis : axes_) {
    for (const Column& column : axis.columns) paths.push_back(column.path);
  }
  for (Axis& axis : axes_) {
    for (Column& column : axis.columns) {
      const bool is_mark =
          column.path == "xfail" || column.path == "skip" || column.path == "timeout";
      if (!is_mark || axis.columns.size() == 1) column.label = short_label(column.path, paths);
    }
  }
}

void Sweep::narrow(Pattern& pattern, const std::string& path, const Node& value) const {
  Words known;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    for (const Column& column : axes_[a].columns) {
      known.push_back(column.path);
      if (path != column.path && (path.empty() || path != column.label)) continue;
      for (Index i = 0; i < axes_[a].length; ++i)
        pattern[a][i] = pattern[a][i] && is_same_value(column.values[i], value.json());
      return;
    }
  }
  fail(Code::unknown_key, value.path(), "the sweep does not vary \"{}\". {}", path,
       suggestion(path, known));
}

Sweep::Pattern Sweep::read_pattern(const Node& entry) const {
  if (!entry.json().is_object() || entry.json().empty())
    entry.refuse(R"(some of the sweep's paths with a value each, such as {"params.stride": 2})");
  Pattern pattern;
  for (const Axis& axis : axes_) pattern.emplace_back(axis.length, true);
  // members() would pass over null, which a sweep may have as a value.
  for (const auto& member : entry.json().items()) {
    const Words paths = paths_in(member.key());
    const auto values = values_in(Node(member.value(), entry.path_of(member.key())), paths.size());
    for (std::size_t i = 0; i < paths.size(); ++i) narrow(pattern, paths[i], values[i]);
  }
  return pattern;
}

std::vector<Index> Sweep::places_of(Index combination) const {
  std::vector<Index> places(axes_.size());
  for (std::size_t a = axes_.size(); a-- > 0;) {
    places[a] = combination % axes_[a].length;
    combination /= axes_[a].length;
  }
  return places;
}

void Sweep::exclude(const std::vector<Node>& entries) {
  std::vector<Pattern> patterns;
  patterns.reserve(entries.size());
  for (const Node& entry : entries) {
    const Pattern& pattern = patterns.emplace_back(read_pattern(entry));
    const auto is_void = [](const std::vector<bool>& axis) {
      return std::ranges::count(axis, true) == 0;
    };
    if (std::ranges::any_of(pattern, is_void))
      warnings_.push_back(entry.path() +
                          " drops nothing: the sweep has no such values, as they are spelled.");
  }
  std::vector<Index>& kept = kept_.emplace();
  for (Index combination = 0; combination < combinations_; ++combination) {
    const std::vector<Index> places = places_of(combination);
    const auto matches = [&](const Pattern& pattern) {
      return std::ranges::equal(pattern, places,
                                [](const auto& axis, Index place) -> bool { return axis[place]; });
    };
    if (std::ranges::none_of(patterns, matches)) kept.push_back(combination);
  }
  if (kept.empty()) fail(Code::bad_value, "exclude", "it leaves no case of the sweep.");
}

void Sweep::for_each_value(Index index, const Visit& visit) const {
  const std::vector<Index> places = places_of(kept_ ? (*kept_)[index] : index);
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    for (const Column& column : axes_[a].columns) visit(column.path, column.values[places[a]]);
  }
}

std::string Sweep::suffix(Index index) const {
  const std::vector<Index> places = places_of(kept_ ? (*kept_)[index] : index);
  Words values;
  for (std::size_t a = 0; a < axes_.size(); ++a) {
    for (const Column& column : axes_[a].columns) {
      std::string text = to_text(column.values[places[a]]).substr(0, 200);
      std::erase(text, '"');
      if (!column.label.empty()) values.push_back(column.label + "=" + text);
    }
  }
  return values.empty() ? "" : fmt::format(" [{}]", join(values));
}

}  // namespace distop
