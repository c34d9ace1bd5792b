#pragma once

#include <map>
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
  bool list = false;

  Index integer(Index entry = 0) const { return static_cast<Index>(real(entry)); }
  // A single number stands for every entry.
  double real(Index entry = 0) const { return numbers.at(list ? entry : 0); }
  Index integer_after(Index entry) const { return static_cast<Index>(after.at(list ? entry : 0)); }
  bool flag() const { return real() != 0; }
  int count() const { return static_cast<int>(numbers.size()); }
};

// Defaults are filled in, so only a parameter without one can be absent.
class Params {
 public:
  void set(const std::string& name, Param value) { values_[name] = std::move(value); }
  bool has(std::string_view name) const { return values_.find(name) != values_.end(); }
  // Refuses the case if it is absent.
  const Param& operator[](std::string_view name) const;

 private:
  std::map<std::string, Param, std::less<>> values_;
};

}  // namespace distop
