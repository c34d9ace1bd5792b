#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dims.hpp"

namespace distop {

// One parameter of an op, as written in the scenario and checked for type and range.
struct Param {
  std::vector<double> numbers;  // one per entry; a flag is 0 or 1
  std::vector<double> after;    // for widths, each entry's far side
  std::string word;
  std::vector<std::string> words = {};  // for a list of them; of mesh axes, those given by name
  bool list = false;

  Index integer(Index entry = 0) const { return static_cast<Index>(real(entry)); }
  // A single number stands for every entry.
  double real(Index entry = 0) const { return numbers.at(list ? entry : 0); }
  Index integer_after(Index entry) const { return static_cast<Index>(after.at(list ? entry : 0)); }
  bool flag() const { return real() != 0; }
  const std::string& word_at(Index entry) const { return list ? words.at(entry) : word; }
  int count() const { return static_cast<int>(std::max(numbers.size(), words.size())); }
};

// The parameters of one op. Defaults are filled in, so only one without a default can be absent.
// To ask for a name that the op does not take is a mistake in the op's code, not in the case.
class Params {
 public:
  void declare(const std::string& name) { values_.try_emplace(name); }
  void set(const std::string& name, Param value) { values_.at(name) = std::move(value); }

  bool takes(std::string_view name) const { return values_.contains(name); }
  bool has(std::string_view name) const { return find(name).has_value(); }
  // Refuses the case if it is absent.
  const Param& operator[](std::string_view name) const;

 private:
  const std::optional<Param>& find(std::string_view name) const;

  std::map<std::string, std::optional<Param>, std::less<>> values_;
};

}  // namespace distop
