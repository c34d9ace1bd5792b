#include "workers/workers.hpp"

#include <filesystem>

namespace distop {

void Workers::turn_to(const std::string& file) {
  const std::string folder = std::filesystem::path(file).parent_path();
  if (std::exchange(folder_, folder) == folder) return;
  reference_.reset();
  pools_.clear();
}

WorkerPool& Workers::running(std::unique_ptr<WorkerPool>& pool, PoolKind kind) {
  if (pool && !pool->has_ended()) return *pool;
  kind.preload.insert(kind.preload.end(), preload_.begin(), preload_.end());
  pool = std::make_unique<WorkerPool>(launcher_, kind, ++started_);
  return *pool;
}

WorkerPool& Workers::ranks(const PoolKind& kind) {
  // With a large --ranks, a pool of every size would use up processes and descriptors.
  constexpr Index most_kept = 64;
  Index kept = kind.size;
  for (const auto& [other, pool] : pools_) kept += other.size;
  if (kept > most_kept && !pools_.contains(kind)) pools_.clear();
  return running(pools_[kind], kind);
}

Answer Workers::ask_reference(const Packet& request, double seconds, std::string_view what) {
  WorkerPool& pool = running(reference_, {});
  Answer answer = std::move(pool.ask({request}, {seconds})[0]);
  const Words printed = pool.take_output(0);
  if (answer.state != Answer::replied && !printed.empty()) {
    answer.lines.emplace_back("It printed:");
    for (const std::string& line : printed) answer.lines.push_back("  " + line);
  }
  if (answer.state == Answer::waiting)
    fail(Code::timeout, "",
         "{} has not returned after {:g} s. Raise --timeout if it is only slow.{}", what, seconds,
         indented(answer.lines));
  if (answer.state == Answer::ended)
    fail(Code::runtime, "", "{} has ended its process:{}", what, indented(answer.lines));
  return answer;
}

Packet Workers::call_reference(const Packet& request, double seconds, std::string_view what) {
  Answer answer = ask_reference(request, seconds, what);
  if (answer.state != Answer::replied)
    fail(Code::bad_value, "", "{} has raised:{}", what, indented(answer.lines));
  return std::move(answer.reply);
}

}  // namespace distop
