#include "session/memory.hpp"

#include "check/subject/given.hpp"
#include "comm/launcher.hpp"
#include "plan/cost_model.hpp"
#include "plan/liveness.hpp"

namespace distop {
namespace {

// What the processes of this node pin, beside a GPU: a mailbox for the largest move, at both of its
// ends, and the slabs in which the checks reach the blocks.
double pinned_memory(const Plan& plan, const Backend& backend, const World& world) {
  if (backend.on_host()) return 0;
  const Index slab_bytes = slab_size(backend) * Index{sizeof(double)};
  const auto slabs = static_cast<double>(slab_bytes * world.processes_on_node());
  if (world.size() == 1 || world.takes_device_memory()) return slabs;
  double largest_move = 0;
  for (const auto* pass : {&plan.forward, &plan.backward}) {
    for (const Stage& stage : *pass)
      largest_move = std::max(largest_move, traffic_of(plan, stage).bytes);
  }
  return slabs + 2 * largest_move * world.processes_on_node() / world.size();
}

}  // namespace

double memory_needed(const Plan& plan, const Backend& backend, const World& world,
                     std::optional<Index> tile) {
  const std::vector<Range> lifetimes = lifetimes_of(plan);
  std::vector<Occupancy> buffers;
  double wholes = 0;
  for (std::size_t id = 0; id < plan.values.size(); ++id) {
    const Value& value = plan.values[id];
    if (value.view_of != no_value) continue;
    const double elements = total_elements(value);
    // Values in between mostly share the memory of a tensor or a gradient.
    const double weight = value.kept ? 1.25 : 0.5;
    buffers.push_back(
        {lifetimes[id], elements * static_cast<double>(size_of(value.dtype)) * weight});
    if (value.kept && !tile) wholes += elements;
  }
  for (const NamedValue& given : givens_of(plan)) {
    if (tile && !FillGenerator::can_make(given.tensor->fill))
      wholes += total_elements(plan.values[given.value]);
  }
  constexpr double bytes_per_whole_element = 48;
  constexpr double bytes_per_tile_element = 128;
  constexpr double bytes_per_block = 600;
  const double share = static_cast<double>(world.processes_on_node()) / world.size();
  const double overhead =
      bytes_per_block * static_cast<double>(plan.world_size * std::ssize(plan.values));
  return (backend.on_host() ? peak_of(buffers) * share : 0) + pinned_memory(plan, backend, world) +
         std::min(overhead * share, 1e9) +
         (world.is_root() ? wholes * bytes_per_whole_element : 0) +
         static_cast<double>(tile.value_or(0) * world.processes_on_node()) * bytes_per_tile_element;
}

void require_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile) {
  if (const double needed = memory_needed(plan, backend, world, tile); needed > machine_memory()) {
    fail(Code::too_large, "",
         "this case needs about {} of memory on this machine, which has {}. Use a smaller shape or "
         "more machines; `distop plan` shows its layouts without any data.{}",
         bytes_text(needed), bytes_text(machine_memory()),
         tile ? ""
              : " Without --dump, --print or a plugin's op, a run is checked in tiles and needs "
                "far less.");
  }
}

}  // namespace distop
