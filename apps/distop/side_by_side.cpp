#include "side_by_side.hpp"

#include <future>
#include <map>
#include <mutex>

namespace distop {

Index run_side_by_side(Index jobs, Index count,
                       const std::function<Record(Index job, Index number)>& run,
                       const std::function<bool(const Record&)>& report) {
  std::mutex mutex;
  std::map<Index, Record> waiting;  // for an earlier case
  Index taken = 0;
  Index reported = 0;
  bool goes_on = true;
  const auto work = [&](Index job) {
    std::unique_lock lock(mutex);
    while (goes_on && taken < count) {
      const Index number = taken++;
      lock.unlock();
      Record record = run(job, number);
      lock.lock();
      waiting.emplace(number, std::move(record));
      while (goes_on && waiting.contains(reported))
        goes_on = report(waiting.extract(reported++).mapped());
    }
  };
  std::vector<std::future<void>> others;
  for (Index job = 1; job < jobs; ++job)
    others.push_back(std::async(std::launch::async, work, job));
  work(0);
  for (std::future<void>& other : others) other.get();
  return reported;
}

}  // namespace distop
