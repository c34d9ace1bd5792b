#pragma once

#include <functional>

#include "report/record.hpp"

namespace distop {

// Makes the records of `count` cases on `jobs` threads, each of which takes the next case when it
// is free. The calling thread is job 0. `report` gets the records in order, one at a time, until it
// returns false. Returns how many it got.
Index run_side_by_side(Index jobs, Index count,
                       const std::function<Record(Index job, Index number)>& run,
                       const std::function<bool(const Record&)>& report);

}  // namespace distop
