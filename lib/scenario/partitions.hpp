#pragma once

#include "plan/cost_model.hpp"
#include "scenario/catalogue.hpp"

// `--search`: the partitions of a case's first input, ranked by the cost model.
namespace distop {

struct PartitionSearch {
  Index ranks = 1;
  std::optional<double> memory;  // the most bytes that a rank may need
  Rates rates;
  double seconds = HUGE_VAL;  // that the search may take, unless the case has a timeout
};

// What follows the name of the case that was searched, in those that are found.
constexpr std::string_view partition_mark = " [partition=";

// Each way to cut `shape` into that many parts, none of them empty.
std::vector<Dims> partitions_of(const Dims& shape, Index ranks);

// The best ten as cases, best first. Where there is none, it gives one entry that is refused or
// skipped, and says why.
std::vector<Entry> best_partitions(const Entry& entry, const PartitionSearch& search);

// For other processes.
std::string pack_entries(const std::vector<Entry>& entries);
std::vector<Entry> unpack_entries(const std::string& bytes);

}  // namespace distop
